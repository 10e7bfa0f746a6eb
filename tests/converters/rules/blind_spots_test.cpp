#include <gmock/gmock.h>

#include "converters/rules/logged_job.hpp"
#include "converters/rules/staged_job.hpp"

namespace warptape::test {
namespace {

using testing::StartsWith;

TEST(RuleBlindSpots, WithoutDurationsASlowGpuCannotBeRuledOut) {
  EXPECT_EQ(StagedJob(3).outline(), "healthy");
  const StagedJob job(3, {.has_timing = false});
  EXPECT_EQ(job.outline(), "healthy: blind_spots");
  EXPECT_THAT(job.finding("blind_spots").summary, StartsWith("a slow GPU cannot be ruled out"));
}

TEST(RuleBlindSpots, ARankAloneHasNoPeerToBeSlowerThan) {
  EXPECT_EQ(StagedJob(1, {.has_timing = false}).outline(), "healthy");
}

TEST(RuleBlindSpots, WithoutEndsASteadyDelayShowsOnlyOnOneHost) {
  EXPECT_EQ(StagedJob(4, {.has_timing = false, .back_end = "gloo", .ranks_per_host = 4}).outline(), "healthy");
  const StagedJob job(4, {.has_timing = false, .back_end = "gloo", .ranks_per_host = 1});
  EXPECT_THAT(job.finding("blind_spots").summary, StartsWith("a rank that is late for every call"));
}

using RuleBlindSpotsInDumps = LoggedJob;

TEST_F(RuleBlindSpotsInDumps, GloosDumpsMayLackTheHighestRank) {
  put_dumps("gloo_healthy");
  std::filesystem::remove(path("trace_2"));
  EXPECT_THAT(run_warptape({"diagnose", path()}).output, testing::HasSubstr("a rank above 1 may be missing"));
}

TEST(RuleBlindSpots, AFaultNeedsNoSuchNote) {
  StagedJob job(3, {.has_timing = false});
  job.ranks({0, 1}).queue();
  EXPECT_EQ(job.outline(), "hang: idle_rank[2]");
}

}  // namespace
}  // namespace warptape::test
