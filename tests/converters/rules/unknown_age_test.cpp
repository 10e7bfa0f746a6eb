#include "converters/rules/staged_job.hpp"

namespace warptape::test {
namespace {

TEST(RuleUnknownAge, RanksThatAllStandInOneCollectiveAreNotHealthy) {
  StagedJob job(3, {.dump_after_ms = std::nullopt, .has_timing = false});
  job.all().queue().queue();
  EXPECT_EQ(job.outline(), "inconclusive: unknown_age");
  EXPECT_EQ(job.finding("unknown_age").subject.value_or(diagnosis::Subject()).sequence, 4);
}

TEST(RuleUnknownAge, NorAreThoseThatHaveJustBegunToWaitForARankWithNoDump) {
  StagedJob job(3, {.dump_after_ms = 100});
  job.ranks({0, 1}).start();
  job.rank(2).lose_dump();
  EXPECT_EQ(job.outline(), "inconclusive: unknown_age, missing_dumps");
  EXPECT_EQ(job.suspects(), std::set{2});
}

TEST(RuleUnknownAge, AJobThatMovedBetweenItsDumpsIs) {
  StagedJob job(3, {.dump_after_ms = std::nullopt, .has_timing = false});
  job.rank(0).finish().queue();
  job.rank(1).queue();
  EXPECT_EQ(job.outline(), "healthy: under_way, blind_spots");
}

}  // namespace
}  // namespace warptape::test
