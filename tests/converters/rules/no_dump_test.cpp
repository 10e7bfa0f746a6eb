#include <regex>

#include "converters/rules/logged_job.hpp"
#include "converters/rules/staged_job.hpp"

namespace warptape::test {
namespace {

TEST(RuleNoDump, BlamesTheOnlyRankThatACollectiveLacks) {
  StagedJob job(3);
  job.all().start();
  job.rank(2).lose_dump();
  EXPECT_EQ(job.outline(), "hang: no_dump[2]");
}

TEST(RuleNoDump, InAWaitOfUnknownAgeItTakesAnotherSignThatTheJobHasStopped) {
  StagedJob job(3, {.dump_after_ms = std::nullopt, .has_timing = false});
  job.all().queue();
  job.rank(2).lose_dump();
  EXPECT_EQ(job.outline(), "inconclusive: no_dump, missing_dumps");
  EXPECT_EQ(job.suspects(), std::set{2});

  StagedJob timed_out = job;
  timed_out.rank(0).time_out();
  EXPECT_EQ(timed_out.outline(), "hang: no_dump[2]");
  // A kernel may fault because its peer has died.
  job.rank(0).leave_core(model::WarpFault::illegal_address);
  EXPECT_EQ(job.outline(), "hang: no_dump[2]");
}

using RuleNoDumpWithLog = LoggedJob;

TEST_F(RuleNoDumpWithLog, ALoggedTimeoutIsSuchASign) {
  put_dumps("nccl_missing_rank");
  std::filesystem::remove(path("nccl_trace_rank_2"));
  EXPECT_EQ(verdict_on(path()), "inconclusive [] [2]");
  const std::string undated = std::regex_replace(lines::times_out(0), std::regex("E321 "), "");
  put("job.log", undated);
  EXPECT_EQ(verdict_on(path()), "inconclusive [] [2]") << "the log is of a collective in which no dump waits";
  const std::string of_wait = std::regex_replace(undated, std::regex("(SeqNum=|id: )10"), "$017");
  put("job.log", std::regex_replace(of_wait, std::regex(R"(0\(default_pg\))"), "3"));
  EXPECT_EQ(verdict_on(path()), "inconclusive [] [2]") << "the log is of another group";
  put("job.log", of_wait);
  EXPECT_EQ(verdict_on(path()), "hang [2]");
}

TEST_F(RuleNoDumpWithLog, APairsRankThatTheLogShowsAliveIsOnlyASuspect) {
  put("rank_0.json", R"({"version": "2.10", "pg_config": {"0": {"name": "0", "desc": "default_pg", "ranks": "[0, 1]"}},
      "entries": [{"process_group": ["0", "default_pg"], "collective_seq_id": 10, "profiling_name": "nccl:all_reduce",
                   "time_created_ns": 1800000000000000000, "state": "scheduled", "retired": false}]})");
  const auto put_log = [&](const std::string& log) {
    put("job.log", std::regex_replace(log, std::regex("E321 "), ""));
  };
  put_log(lines::times_out(0));
  EXPECT_EQ(verdict_on(path()), "hang [1]");
  put_log(lines::times_out(0) + lines::is_at(1, 10, 10));
  EXPECT_EQ(verdict_on(path()), "inconclusive [] [0,1]");
}

TEST(RuleNoDump, ARankThatCouldBeWaitingForTheCulpritIsNotBlamed) {
  StagedJob job(5);
  job.rank(0).start({.group = "01"});
  job.rank(3).start({.group = "13"}).lose_dump();
  job.ranks({2, 4}).start({.group = "234"});
  EXPECT_EQ(job.outline(), "hang: idle_rank[1], missing_dumps");
}

TEST(RuleNoDump, ARankThatCouldBeWaitingForAnIdlePeerIsOnlyASuspect) {
  StagedJob job(3);
  job.rank(2).start({.name = "recv 2<-1"});
  job.rank(1).lose_dump();
  EXPECT_EQ(job.outline(), "inconclusive: no_dump, missing_dumps");
  EXPECT_EQ(job.suspects(), (std::set{0, 1}));
}

TEST(RuleNoDump, TheRanksOfALostHostDoNotClearEachOther) {
  StagedJob job(8);
  job.rank(0).start({.group = "05"});
  job.ranks({5, 6, 7}).start({.group = "567"}).lose_dump();
  job.ranks({1, 2}).start({.group = "012"});
  job.ranks({3, 4}).start({.group = "034"});
  EXPECT_EQ(job.outline(), "hang: no_dump[5], missing_dumps");
}

TEST(RuleNoDump, ARankThatSharesNoGroupWithTheCulpritIsASecondCulprit) {
  StagedJob job(5);
  job.rank(0).start({.group = "01"});
  job.rank(3).lose_dump();
  job.ranks({2, 4}).start({.group = "234"});
  EXPECT_EQ(job.outline(), "hang: idle_rank[1], no_dump[3]");
}

TEST(RuleNoDump, InAPairItSaysThatTheWaitingRankIsAtFaultIfOnlyAFileIsLost) {
  StagedJob job(2);
  job.rank(0).start();
  job.rank(1).lose_dump();
  EXPECT_EQ(job.outline(), "hang: no_dump[1]");
  EXPECT_EQ(job.finding("no_dump").advice,
            "if rank 1 did not die and only the dump is lost, rank 0 may be at fault instead");
}

}  // namespace
}  // namespace warptape::test
