#include "converters/rules/staged_job.hpp"

namespace warptape::test {
namespace {

TEST(RuleLeftBehind, BlamesTheRankThatNeverFinishedWhatItsPeersDid) {
  StagedJob job(3);
  job.ranks({0, 2}).finish().start();
  job.rank(1).start();
  EXPECT_EQ(job.outline(), "hang: left_behind[1]");
  EXPECT_EQ(job.finding("left_behind").summary,
            "rank 1 never finished all_reduce number 4 of group \"world\", which ranks 0, 2 finished");
}

TEST(RuleLeftBehind, AMajorityIsNotBlamed) {
  StagedJob job(3);
  job.rank(0).finish().start();
  job.ranks({1, 2}).start();
  EXPECT_EQ(job.outline(), "inconclusive: all_arrived");
}

TEST(RuleLeftBehind, ARankWhoseKernelWaitsIsNotBlamed) {
  StagedJob job(3);
  job.ranks({0, 2}).finish().start();
  job.rank(1).start().spin_in("peer flag");
  EXPECT_EQ(job.outline(), "inconclusive: all_arrived");
}

TEST(RuleLeftBehind, ARankThatAFrozenPeerLeftWithoutDataOnlyWaits) {
  for (const bool has_frozen_rank_finished : {false, true}) {
    StagedJob job(4, {.is_recorded = true});
    job.ranks({0, 3}).finish().start().time_out();
    job.rank(2).start().time_out();
    (has_frozen_rank_finished ? job.rank(1).finish() : job.rank(1).start()).freeze();
    EXPECT_EQ(job.outline(), "hang: frozen_rank[1]");
    EXPECT_EQ(job.victims(), (std::set{0, 2, 3}));
  }
}

TEST(RuleLeftBehind, AMemberWithNoDumpMayHaveStoppedFirst) {
  StagedJob job(4);
  job.ranks({0, 3}).finish().start();
  job.rank(2).start();
  job.rank(1).lose_dump();
  EXPECT_EQ(job.outline(), "inconclusive: left_behind, missing_dumps");
  EXPECT_EQ(job.suspects(), (std::set{1, 2}));
  EXPECT_EQ(job.victims(), (std::set{0, 3}));
}

TEST(RuleLeftBehind, SoMayOneWhoseLastDumpIsFromBeforeTheOperation) {
  StagedJob job(4);
  job.rank(3).dump_for_the_last_time();
  job.ranks({0, 2}).finish().start();
  job.rank(1).start();
  EXPECT_EQ(job.suspects(), (std::set{1, 3})) << job.outline();
}

TEST(RuleLeftBehind, ACulpritThatFinishedAndStillAnswersClearsNobody) {
  StagedJob job(4);
  job.ranks({0, 1, 2}).finish();
  job.rank(3).start();
  job.rank(0).queue({.group = "01"});
  job.rank(1).start({.group = "01"});
  EXPECT_EQ(job.outline(), "hang: stalled_gpu[0], left_behind[3], not_waiting");
}

TEST(RuleLeftBehind, ARankThatWentOnFromAGlooCollectiveHasFinishedIt) {
  StagedJob job(4, {.back_end = "gloo", .is_from_hook = true});
  job.ranks({0, 1}).queue({.group = "012"});
  job.rank(2).finish({.group = "012"});
  StagedJob one_stuck = job;
  one_stuck.rank(0).finish({.group = "03"});
  one_stuck.rank(3).finish({.group = "03"});
  EXPECT_EQ(one_stuck.finding("left_behind").culprits, std::set{1});

  StagedJob exited = job;
  exited.all().pause(60'000).end(ends::exit(0));
  EXPECT_EQ(exited.outline(), "healthy: blind_spots");
  job.all().finish();
  EXPECT_EQ(job.outline(), "healthy: blind_spots");
}

TEST(RuleLeftBehind, ARankThatWentOnMayHaveCaughtTheFailureOfAGlooCollective) {
  StagedJob timed_out(3, {.back_end = "gloo", .is_from_hook = true});
  StagedJob rooted = timed_out;
  timed_out.ranks({1, 2}).finish().end(ends::exit(0));
  timed_out.rank(0).queue().pause(4'000).time_out().end(ends::exit(0));
  EXPECT_EQ(timed_out.finding("left_behind").culprits, std::set{0});

  rooted.rank(1).finish({.name = "broadcast"}).end(ends::exit(0));
  rooted.ranks({0, 2}).queue({.name = "broadcast"}).pause(4'000).end(ends::exit(0));
  EXPECT_TRUE(rooted.outline().starts_with("inconclusive")) << rooted.outline();
}

}  // namespace
}  // namespace warptape::test
