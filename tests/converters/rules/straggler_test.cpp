#include "converters/rules/staged_job.hpp"

namespace warptape::test {
namespace {

StagedJob job_with_late_rank(StagedJob::Settings settings = {}) {
  StagedJob job(3, std::move(settings));
  for (int step = 0; step < 10; ++step) {
    job.ranks({0, 2}).finish({.duration_ms = 21});
    job.rank(1).pause(20).finish();
  }
  return job;
}

TEST(RuleStraggler, BlamesARankThatIsLateAgainAndAgain) {
  const StagedJob job = job_with_late_rank();
  EXPECT_EQ(job.outline(), "straggler: straggler[1]");
  EXPECT_EQ(job.finding("straggler").figures.at("times"), 10);
  EXPECT_EQ(job.finding("straggler").figures.at("late_ns"), 20'000'000);
}

TEST(RuleStraggler, IsNotTheVerdictOfAJobThatThenStopped) {
  StagedJob idle = job_with_late_rank({.is_recorded = true});
  idle.all().pause(30'000).end(ends::terminated());
  EXPECT_EQ(idle.outline(), "inconclusive: stopped");

  StagedJob failed = job_with_late_rank({.is_recorded = true});
  failed.all().end(ends::lost_peer());
  EXPECT_EQ(failed.outline(), "inconclusive: stopped");
}

TEST(RuleStraggler, IsTheVerdictOfASlowJobThatWasCancelled) {
  StagedJob job = job_with_late_rank({.is_recorded = true});
  for (int step = 0; step < 200; ++step) {
    job.ranks({0, 2}).finish({.duration_ms = 101});
    job.rank(1).pause(100).finish();
  }
  job.all().end(ends::terminated());
  EXPECT_EQ(job.outline(), "straggler: straggler[1]");
}

/// It has no durations, and no times at which collectives ended. Its ranks call every 250 ms, and some 200 ms later.
std::string outline_with_shifted_calls(const std::vector<int>& shifted, int ranks_per_host) {
  StagedJob job(8, {.warm_up = 0, .has_timing = false, .back_end = "gloo", .ranks_per_host = ranks_per_host});
  job.ranks(shifted).pause(200);
  for (int step = 0; step < 20; ++step) job.all().pause(250).finish();
  return job.outline();
}

TEST(RuleStraggler, ARankThatIsAlwaysLateIsToldFromAClockThatIsAheadByItsHost) {
  for (const int ranks_per_host : {2, 4, 8}) {
    EXPECT_EQ(outline_with_shifted_calls({0}, ranks_per_host), "straggler: straggler[0]") << ranks_per_host;
    EXPECT_EQ(outline_with_shifted_calls({5}, ranks_per_host), "straggler: straggler[5]") << ranks_per_host;
  }
  EXPECT_EQ(outline_with_shifted_calls({0, 1}, 2), "healthy: blind_spots");
  EXPECT_EQ(outline_with_shifted_calls({4, 5, 6, 7}, 4), "healthy: blind_spots");
}

TEST(RuleStraggler, ARankIsNotLateBecauseOthersOnItsHostAreEarly) {
  EXPECT_EQ(outline_with_shifted_calls({0, 2, 3, 4, 5, 6, 7}, 2), "healthy: blind_spots");
  EXPECT_EQ(outline_with_shifted_calls({0, 4, 5, 6, 7}, 4), "healthy: blind_spots");
}

TEST(RuleStraggler, OneLongDelayMakesNoStraggler) {
  StagedJob job(3);
  job.ranks({0, 2}).finish({.duration_ms = 5001});
  job.rank(1).pause(5000).finish();
  EXPECT_EQ(job.outline(), "healthy");
}

TEST(RuleStraggler, ARankThatIsLateForHavingWaitedElsewhereIsAVictim) {
  StagedJob job(3);
  for (int step = 0; step < 10; ++step) {
    job.rank(0).pause(20).finish({.group = "01"});
    job.rank(1).finish({.group = "01", .duration_ms = 21}).finish({.group = "12"});
    job.rank(2).pause(11).finish({.group = "12", .duration_ms = 21});
  }
  EXPECT_EQ(job.outline(), "straggler: straggler[0]");
}

}  // namespace
}  // namespace warptape::test
