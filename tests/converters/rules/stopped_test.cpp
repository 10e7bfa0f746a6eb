#include <csignal>

#include "converters/rules/staged_job.hpp"

namespace warptape::test {
namespace {

TEST(RuleStopped, AJobThatWasCancelledWhileMakingProgressIsHealthy) {
  StagedJob job(2, {.is_recorded = true});
  job.all().end(ends::terminated());
  EXPECT_EQ(job.outline(), "healthy: stopped");
  EXPECT_EQ(job.finding("stopped").summary,
            "the job was making progress when ranks 0-1 received SIGTERM from slurmstepd");
}

TEST(RuleStopped, OneThatHadLongBeenIdleIsNot) {
  StagedJob job(2, {.is_recorded = true});
  job.all().pause(30'000).end(ends::terminated());
  EXPECT_EQ(job.outline(), "inconclusive: stopped");
}

TEST(RuleStopped, NorIsOneWithARankThatLeftNothing) {
  StagedJob job(3, {.is_recorded = true});
  job.ranks({0, 2}).end(ends::terminated());
  job.rank(1).lose_dump();
  EXPECT_EQ(job.outline(), "inconclusive: stopped, missing_dumps");
  EXPECT_EQ(job.suspects(), std::set{1});
}

TEST(RuleStopped, NorIsOneThatBrokeOffJustAfterATimeoutsDump) {
  StagedJob job(2, {.dump_after_ms = 100, .is_recorded = true});
  EXPECT_EQ(job.outline(), "healthy");
  job.all().time_out();
  EXPECT_EQ(job.outline(), "inconclusive: stopped");
}

TEST(RuleStopped, ALongPauseBeforeANormalExitIsHealthy) {
  StagedJob job(2, {.is_recorded = true});
  job.all().pause(30'000).end(ends::exit(0));
  EXPECT_EQ(job.outline(), "healthy");
}

TEST(RuleStopped, ALostConnectionWithNoOtherFailureBlamesNobody) {
  StagedJob job(2);
  job.all().start().end(ends::lost_peer());
  EXPECT_EQ(job.outline(), "inconclusive: stopped");
}

}  // namespace
}  // namespace warptape::test
