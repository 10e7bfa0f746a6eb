#include "converters/rules/staged_job.hpp"

namespace warptape::test {
namespace {

TEST(RuleLeftEarly, ARankThatExitsNormallyTooSoonIsAtFaultAndASlowerOneIsNot) {
  StagedJob job(3, {.dump_after_ms = 100});
  job.rank(2).end(ends::exit(0));
  job.rank(0).start().end(ends::lost_peer());
  job.rank(1).end(ends::terminated());
  EXPECT_EQ(job.outline(), "hang: left_early[2], not_waiting");
}

TEST(RuleLeftEarly, APeerWhoseGpuItHeldUpIsNotAtFault) {
  StagedJob job(4);
  job.rank(3).end(ends::exit(0));
  job.rank(0).queue();
  job.ranks({1, 2}).start();
  EXPECT_EQ(job.outline(), "hang: left_early[3], stalled_gpu");
}

TEST(RuleLeftEarly, WithoutAStatusTheLaunchersReactionShowsAFailure) {
  for (const int spread_ms : {0, 900}) {
    StagedJob job(3, {.is_recorded = true});
    job.rank(2).end({model::ProcessEnd::Kind::closed});
    job.rank(0).start().pause(3000).die();
    job.rank(1).start().pause(3000 + spread_ms).die();
    EXPECT_EQ(job.outline(), spread_ms == 0 ? "crash: left_early[2]" : "hang: left_early[2]");
  }
}

}  // namespace
}  // namespace warptape::test
