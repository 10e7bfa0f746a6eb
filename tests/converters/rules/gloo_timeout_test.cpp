#include "converters/rules/staged_job.hpp"

namespace warptape::test {
namespace {

TEST(RuleGlooTimeout, AFinishedCollectiveThatAMemberNeverCalledIsSuspect) {
  StagedJob job(3, {.dump_after_ms = std::nullopt, .has_timing = false, .back_end = "gloo"});
  job.ranks({0, 2}).finish();
  EXPECT_EQ(job.outline(), "inconclusive: gloo_timeout");
  EXPECT_EQ(job.finding("gloo_timeout").waiting, std::set({0, 2}));
}

TEST(RuleGlooTimeout, DumpsThatSayTheirTimeNameTheRank) {
  StagedJob job(3, {.has_timing = false, .back_end = "gloo"});
  job.ranks({0, 2}).finish();
  EXPECT_EQ(job.outline(), "hang: idle_rank[1]");
}

TEST(RuleGlooTimeout, ABroadcastCanFinishBeforeAllHaveCalledIt) {
  StagedJob job(3, {.dump_after_ms = std::nullopt, .has_timing = false, .back_end = "gloo"});
  job.ranks({0, 2}).finish({.name = "broadcast"});
  EXPECT_EQ(job.outline(), "healthy: blind_spots");
}

TEST(RuleGlooTimeout, DoesNotApplyToNccl) {
  StagedJob job(3, {.dump_after_ms = std::nullopt});
  job.ranks({0, 2}).finish();
  EXPECT_EQ(job.outline(), "healthy");
}

}  // namespace
}  // namespace warptape::test
