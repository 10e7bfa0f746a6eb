#include <csignal>

#include "converters/rules/staged_job.hpp"

namespace warptape::test {
namespace {

TEST(RuleFirstToFail, AnExceptionIsNamedWithItsLine) {
  StagedJob job(3);
  job.rank(1).end(ends::exception());
  job.ranks({0, 2}).start().pause(50).end(ends::terminated());
  EXPECT_EQ(job.outline(), "crash: first_to_fail[1]");
  EXPECT_EQ(job.finding("first_to_fail").summary, "rank 1 raised ValueError in step (train.py:88): bad");
  EXPECT_FALSE(job.finding("first_to_fail").blames_node);
}

TEST(RuleFirstToFail, PeersThatFailBeforeAKilledRankIsSeenToHaveGoneAreNotBlamed) {
  StagedJob job(4);
  job.rank(0).start().end(ends::lost_peer());
  job.rank(1).start().end(ends::crash(SIGABRT));
  job.rank(2).start().end(ends::exit(1));
  job.rank(3).pause(1500).end(ends::killed());
  EXPECT_EQ(job.outline(), "crash: first_to_fail[3]");
}

TEST(RuleFirstToFail, AnAbortAtTheEndOfALongWaitLeavesAHang) {
  StagedJob job(2);
  job.rank(0).start().pause(30'000).end(ends::crash(SIGABRT));
  job.rank(1).pause(30'200).end(ends::terminated());
  EXPECT_EQ(job.outline(), "hang: idle_rank[1]");
}

TEST(RuleFirstToFail, AKillThatFollowsTheLaunchersRequestIsNoFault) {
  StagedJob job(2);
  job.rank(0).end(ends::terminated());
  job.rank(1).pause(30'000).end(ends::killed());
  EXPECT_TRUE(job.outline().starts_with("inconclusive")) << job.outline();
}

TEST(RuleFirstToFail, ABugOnEveryRankNamesThemAll) {
  StagedJob job(3);
  job.all().end(ends::exception());
  EXPECT_EQ(job.outline(), "crash: first_to_fail[0,1,2]");
}

TEST(RuleFirstToFail, AJobThatWasKilledWholeHasNoCulprit) {
  StagedJob job(3);
  job.all().end(ends::killed());
  EXPECT_EQ(job.outline(), "inconclusive: stopped");
}

TEST(RuleFirstToFail, KillingSomeRanksOfAJobThatHasTimedOutLeavesAHang) {
  StagedJob job(3);
  job.ranks({0, 2}).start().time_out();
  job.ranks({1, 2}).pause(700'000).end(ends::killed());
  job.rank(0).pause(700'100).end(ends::terminated());
  EXPECT_EQ(job.outline(), "hang: idle_rank[1], first_to_fail");
  EXPECT_EQ(job.finding("first_to_fail").summary, "ranks 1-2 died of SIGKILL, after the job had already timed out");
}

TEST(RuleFirstToFail, ACallThatReactsToSuchAKillIsNoProgress) {
  StagedJob job(3);
  job.ranks({0, 2}).start().time_out();
  job.rank(2).pause(700'000).end(ends::killed());
  job.rank(0).pause(700'000).queue({.name = "barrier"}).pause(90).end(ends::terminated());
  job.rank(1).pause(700'100).end(ends::terminated());
  EXPECT_EQ(job.outline(), "hang: idle_rank[1], first_to_fail");
}

TEST(RuleFirstToFail, ARankThatIsKilledWhileItWaitsForACheckpointHasCrashed) {
  StagedJob job(3);
  job.ranks({0, 2}).start();
  job.rank(2).pause(30'000).end(ends::killed());
  // A peer's timeout after the kill changes nothing.
  job.rank(0).time_out();
  job.ranks({0, 1}).pause(700'000).end(ends::terminated());
  EXPECT_EQ(job.outline(), "crash: first_to_fail[2]");
}

TEST(RuleFirstToFail, ADumpFromATimeoutThatTheJobSurvivedDoesNotHideAKill) {
  StagedJob job(3);
  job.rank(2).start().time_out().stand_in("save_checkpoint").pause(700'000).dump_for_the_last_time();
  job.ranks({0, 1}).pause(710'000).finish().finish().start().pause(100).end(ends::terminated());
  job.rank(2).pause(10'050).end(ends::killed());
  EXPECT_EQ(job.outline(), "crash: first_to_fail[2]");
  EXPECT_TRUE(job.ranks_with_stacks().empty());
}

TEST(RuleFirstToFail, AHardwareErrorIsEvidenceAgainstTheNode) {
  StagedJob job(2);
  job.rank(1).end(ends::exception(model::ProcessEnd::Fault::hardware));
  EXPECT_TRUE(job.finding("first_to_fail").blames_node);
}

TEST(RuleFirstToFail, IfEveryModelDiffersFromTheFirstRanksThatOneIsAtFault) {
  StagedJob one(3);
  one.rank(1).end(ends::exception(ends::End::Fault::unlike_rank_0));
  EXPECT_EQ(one.finding("first_to_fail").culprits, std::set({1}));

  StagedJob all(3);
  all.ranks({1, 2}).end(ends::exception(ends::End::Fault::unlike_rank_0));
  EXPECT_EQ(all.outline(), "mismatch: first_to_fail[0]");
}

}  // namespace
}  // namespace warptape::test
