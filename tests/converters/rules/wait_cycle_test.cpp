#include "converters/rules/staged_job.hpp"

namespace warptape::test {
namespace {

TEST(RuleWaitCycle, BlamesTheCycleAndNotTheRanksThatWaitForIt) {
  StagedJob job(4);
  job.rank(0).start({.group = "01"});
  job.rank(1).start({.group = "12"});
  job.rank(2).start({.group = "02"});
  job.rank(3).start();
  EXPECT_EQ(job.outline(), "hang: wait_cycle[0,1,2]");
  EXPECT_EQ(job.finding("wait_cycle").cycle.size(), 3);
}

TEST(RuleWaitCycle, AMinorityThatWentToAnotherCollectiveIsAMismatchInOrder) {
  StagedJob job(3);
  job.ranks({0, 1}).start();
  job.rank(2).start({.group = "012"});
  EXPECT_EQ(job.outline(), "mismatch: wait_cycle[2]");
  EXPECT_EQ(job.finding("wait_cycle").differs_in, diagnosis::Difference::order);
}

StagedJob job_that_swaps_groups_after(int steps) {
  StagedJob job(4, {.warm_up = 0});
  for (int step = 0; step < steps; ++step) {
    job.all().finish({.elements = 1024});
    job.ranks({0, 1}).finish({.group = "01"});
    job.all().finish();
  }
  job.all().finish({.elements = 1024});
  job.rank(0).start({.group = "01"});
  job.ranks({1, 2, 3}).start();
  return job;
}

TEST(RuleWaitCycle, OfTwoRanksTheOneThatBrokeItsHabitIsTheCulprit) {
  EXPECT_EQ(job_that_swaps_groups_after(3).outline(), "mismatch: wait_cycle[1]");
  EXPECT_EQ(job_that_swaps_groups_after(1).outline(), "hang: wait_cycle[0,1]");
}

std::string outline_if_the_last_rank_skips_the_first_barrier(const std::string& group) {
  const auto ranks = static_cast<int>(group.size());
  StagedJob job(ranks, {.warm_up = 0});
  for (int step = 0; step < 4; ++step) job.all().finish({.group = group});
  for (int rank = 0; rank < ranks - 1; ++rank) job.rank(rank).start({.name = "barrier"});
  job.rank(ranks - 1).start({.group = group});
  return job.outline();
}

TEST(RuleWaitCycle, RanksThatMakeANewCallAreNotBlamedForThat) {
  EXPECT_EQ(outline_if_the_last_rank_skips_the_first_barrier("012"), "mismatch: wait_cycle[2]");
  EXPECT_EQ(outline_if_the_last_rank_skips_the_first_barrier("01"), "hang: wait_cycle[0,1]");
}

TEST(RuleWaitCycle, ARankThatHasGoneOnPastItsWaitIsIdle) {
  StagedJob job(3);
  job.rank(0).start({.name = "recv 0<-1"}).finish({.group = "02"});
  job.rank(2).finish({.group = "02"}).start();
  job.rank(1).start({.group = "01"});
  EXPECT_EQ(job.outline(), "hang: wait_cycle[0]");
  EXPECT_EQ(job.finding("wait_cycle").kind, diagnosis::Finding::Kind::never_arrived);
}

}  // namespace
}  // namespace warptape::test
