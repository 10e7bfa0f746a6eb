#include "converters/rules/staged_job.hpp"

namespace warptape::test {
namespace {

StagedJob gloo_job() { return {3, {.has_timing = false, .back_end = "gloo", .is_recorded = true}}; }

TEST(RuleClosedEarly, TheRankThatNeverMadeTheCallIsAtFaultThoughItsVictimsExitFirst) {
  StagedJob job = gloo_job();
  job.ranks({0, 2}).finish().pause(500).end(ends::exit(1));
  job.rank(1).pause(700).end(ends::terminated());
  EXPECT_EQ(job.outline(), "crash: closed_early[1]");
}

TEST(RuleClosedEarly, TheNewerRecorderLeavesTheFailedCallUnfinished) {
  StagedJob job(3, {.has_timing = false, .back_end = "gloo", .is_recorded = true, .is_from_hook = true});
  job.rank(0).queue().pause(500).end(ends::exit(1));
  job.rank(2).queue().pause(600).end(ends::exit(1));
  job.rank(1).pause(700).end(ends::terminated());
  EXPECT_EQ(job.outline(), "crash: first_to_fail[0]") << "its call was asynchronous, and rank 1 was only slow";
  job.rank(1).destroy_group();
  EXPECT_EQ(job.outline(), "crash: closed_early[1]");
}

TEST(RuleClosedEarly, ItsOwnStatusCountsIfItExitsToo) {
  StagedJob job = gloo_job();
  job.ranks({0, 2}).finish().pause(500).end(ends::exit(1));
  job.rank(1).pause(700).end(ends::exit(1));
  EXPECT_EQ(job.outline(), "crash: first_to_fail[1]");
}

TEST(RuleClosedEarly, VictimsAreNotBlamedForWhatTheyRaiseAfterwards) {
  StagedJob job = gloo_job();
  job.ranks({0, 2}).finish().pause(500).end(ends::exception());
  job.rank(1).pause(700).end(ends::exception());
  EXPECT_EQ(job.outline(), "crash: first_to_fail[1]");
}

TEST(RuleClosedEarly, AJobThatFailsWhileItHandlesItsCancellationIsHealthy) {
  StagedJob job = gloo_job();
  job.all().end(ends::terminated());
  job.rank(0).pause(10).finish();
  EXPECT_EQ(job.outline(), "healthy: stopped, blind_spots");
}

TEST(RuleClosedEarly, ARankThatWasToldToEndFirstIsNotBlamed) {
  StagedJob job = gloo_job();
  job.rank(1).end(ends::terminated());
  job.ranks({0, 2}).finish().pause(500).end(ends::lost_peer());
  EXPECT_EQ(job.outline(), "inconclusive: gloo_timeout");
  EXPECT_TRUE(job.finding("gloo_timeout").summary.ends_with("rank 1 received SIGTERM from slurmstepd"));
}

TEST(RuleClosedEarly, ARankThatLostAPeerElsewhereIsNotBlamed) {
  StagedJob job = gloo_job();
  job.rank(1).end(ends::lost_peer());
  job.ranks({0, 2}).finish().pause(500).end(ends::lost_peer());
  EXPECT_EQ(job.outline(), "inconclusive: stopped");
}

TEST(RuleClosedEarly, OfTwoMissingRanksEitherMayOnlyBeSlow) {
  StagedJob job = gloo_job();
  job.rank(0).finish().pause(500).end(ends::exit(1));
  job.ranks({1, 2}).pause(700).end(ends::terminated());
  EXPECT_EQ(job.outline(), "inconclusive: stopped");
  EXPECT_EQ(job.suspects(), std::set({1, 2}));
}

TEST(RuleClosedEarly, AfterTheTimeoutItIsAHang) {
  StagedJob job = gloo_job();
  job.ranks({0, 2}).finish().pause(600'000).end(ends::exit(1));
  job.rank(1).pause(601'000).end(ends::terminated());
  EXPECT_EQ(job.outline(), "hang: idle_rank[1]");
}

TEST(RuleClosedEarly, AVictimIsNotBlamedIfItsPeerLeftTheGroupAndCalledInAnother) {
  StagedJob job(2, {.has_timing = false, .back_end = "gloo", .is_recorded = true, .is_from_hook = true});
  job.all().finish({.group = "01"});
  job.rank(0).queue({.group = "01"}).pause(500).end(ends::exit(1));
  job.rank(1).destroy_group().queue().pause(700).end(ends::terminated());
  EXPECT_TRUE(job.outline().starts_with("inconclusive")) << job.outline();
}

}  // namespace
}  // namespace warptape::test
