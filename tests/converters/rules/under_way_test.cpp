#include "converters/rules/staged_job.hpp"

namespace warptape::test {
namespace {

TEST(RuleUnderWay, NamesTheWaitThatLacksAnIdleRank) {
  StagedJob job(4, {.dump_after_ms = 1000});
  job.ranks({0, 1}).start({.group = "01"});
  job.rank(2).pause(500).start({.group = "23"});
  EXPECT_EQ(job.outline(), "healthy: under_way");
  EXPECT_EQ(job.finding("under_way").summary,
            "all_reduce number 1 of group \"23\" was under way for 1 s, and rank 3 had yet to make it; a job that runs "
            "can look the same");
  EXPECT_TRUE(job.victims().empty());
}

TEST(RuleUnderWay, NamesAGlooCollectiveThatWasUnfinishedAtANormalExit) {
  StagedJob job(2, {.back_end = "gloo", .ranks_per_host = 2, .is_from_hook = true});
  job.rank(0).finish({.name = "broadcast"}).end(ends::exit(0));
  job.rank(1).queue({.name = "broadcast"}).pause(500).end(ends::exit(0));
  EXPECT_EQ(job.finding("under_way").summary, "rank 1 exited with broadcast number 4 of group \"world\" unfinished");
}

}  // namespace
}  // namespace warptape::test
