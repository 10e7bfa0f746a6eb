// A collective cannot have finished if a member never called it, whatever its recorder says.
#include <csignal>
#include <fstream>

#include "converters/diagnose_fixture.hpp"
#include "converters/rules/staged_job.hpp"

namespace warptape::test {
namespace {

TEST(FalseEnds, RanksThatAnAbortReleasedAreStillVictims) {
  StagedJob job(3, {.is_recorded = true});
  job.ranks({0, 1}).finish({.duration_ms = 20'000}).finish().end(ends::crash(SIGABRT));
  job.rank(2).pause(21'000).end(ends::terminated());
  EXPECT_EQ(job.outline(), "hang: idle_rank[2]");
}

TEST(FalseEnds, RanksThatLostAPeerWhichHadExitedAreStillVictims) {
  StagedJob job(3, {.is_recorded = true});
  job.rank(2).end(ends::exit(0));
  job.ranks({0, 1}).finish().finish().end(ends::lost_peer());
  EXPECT_EQ(job.outline(), "hang: left_early[2]");
}

TEST(FalseEnds, RanksThatRaisedInABroadcastAreNotAbsentFromTheNextCall) {
  StagedJob job(4, {.has_timing = false, .back_end = "gloo", .is_recorded = true});
  model::ProcessEnd in_broadcast = ends::lost_peer();
  in_broadcast.stack = "broadcast (distributed_c10d.py:3151)";
  job.all().finish({.name = "broadcast"});
  job.ranks({0, 2}).pause(10'000).end(in_broadcast);
  job.ranks({1, 3}).queue().pause(10'000).end(ends::lost_peer());
  EXPECT_EQ(job.outline(), "inconclusive: all_arrived");
}

TEST(FalseEnds, AMismatchInWhichGlooGaveUpIsNotSaidToHaveCompleted) {
  StagedJob job(3, {.has_timing = false, .back_end = "gloo", .is_recorded = true});
  job.rank(0).finish({.elements = 8});
  job.ranks({1, 2}).finish();
  job.all().pause(10'000).end(ends::lost_peer());
  EXPECT_EQ(job.finding("call_mismatch").summary.find("completed"), std::string::npos);
}

TEST(FalseEnds, ABroadcastThatNeedsNoPeerDoesNotHideTheFailedCallAfterIt) {
  StagedJob job(3, {.has_timing = false, .back_end = "gloo", .is_recorded = true});
  job.rank(1).end(ends::exit(0));
  job.ranks({0, 2}).finish({.name = "broadcast"}).finish().end(ends::lost_peer());
  EXPECT_EQ(job.outline(), "hang: left_early[1]");
}

TEST(FalseEnds, ACallOfASignalHandlerDoesNotTurnAHangIntoAMismatch) {
  StagedJob job(3, {.has_timing = false, .back_end = "gloo", .is_recorded = true});
  job.ranks({0, 2}).finish().pause(600'000).end(ends::lost_peer());
  job.rank(1).pause(605'000).end(ends::terminated()).pause(10).finish({.name = "broadcast"});
  EXPECT_EQ(job.outline(), "hang: idle_rank[1]");
}

TEST(FalseEnds, ADumpFromAPauseThatHasEndedReopensNothing) {
  StagedJob job(3, {.is_recorded = true});
  job.rank(2).pause(10'000).freeze();
  job.ranks({0, 1}).finish({.duration_ms = 20'000}).finish();
  job.rank(0).end(ends::exception());
  job.rank(1).end(ends::terminated());
  EXPECT_EQ(job.outline(), "crash: first_to_fail[0]");
  EXPECT_EQ(job.victims(), std::set<int>());
}

/// These ranks' collective outlasts its timeout. The abort lets it and the next one end, and then kills the ranks.
void abort_at_timeout(StagedRanks ranks) {
  ranks.finish({.duration_ms = 605'000}).time_out().finish().end(ends::crash(SIGABRT));
}

TEST(FalseEnds, AnAbortAtTheTimeoutIsNoCrashThoughTheCulpritLeftNothing) {
  StagedJob job(3, {.is_recorded = true});
  abort_at_timeout(job.ranks({0, 1}));
  job.rank(2).lose_dump();
  EXPECT_EQ(job.outline(), "hang: no_dump[2]");
}

TEST(FalseEnds, NorIsItWhenEveryRankHadArrived) {
  StagedJob job(3, {.is_recorded = true});
  abort_at_timeout(job.all());
  EXPECT_EQ(job.outline(), "inconclusive: all_arrived");
}

TEST(FalseEnds, AnAbortLongAfterAWaitThatEndedIsACrash) {
  StagedJob job(3, {.is_recorded = true});
  job.all().finish({.duration_ms = 605'000}).time_out().pause(100'000).finish();
  job.rank(1).end(ends::crash(SIGABRT));
  job.ranks({0, 2}).pause(100).end(ends::terminated());
  EXPECT_EQ(job.outline(), "crash: first_to_fail[1]");
}

TEST(FalseEnds, SoIsOneJustAfterAWaitThatTheWatchdogSawEnd) {
  StagedJob job(3, {.is_recorded = true});
  job.all().finish({.duration_ms = 605'000}).time_out().finish().count_completed(5);
  job.rank(1).end(ends::crash(SIGABRT));
  job.ranks({0, 2}).pause(100).end(ends::terminated());
  EXPECT_EQ(job.outline(), "crash: first_to_fail[1]");
}

TEST_F(Diagnose, DumpsAloneShowAnAbortWhereTheWatchdogStoppedCounting) {
  for (const int counted_by_waiters : {3, 4}) {
    put_job({{{}}, {{}}, {}});
    for (const int rank : {0, 1}) {
      const std::string name = "job/rank_" + std::to_string(rank);
      json dump = json::parse(std::ifstream(path() + "/" + name));
      for (json& entry : dump["entries"]) entry.update({{"pg_id", 0}, {"timeout_ms", 20'000}});
      dump["entries"].back().update({{"retired", false}, {"time_discovered_completed_ns", kEpoch + 25 * kSecond}});
      dump["pg_status"]["0"] = {{"last_enqueued_collective", 4}, {"last_completed_collective", counted_by_waiters}};
      put(name, dump.dump());
    }
    expect_answer(counted_by_waiters == 3 ? "hang [2]" : "healthy []");
  }
}

}  // namespace
}  // namespace warptape::test
