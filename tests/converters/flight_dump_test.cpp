#include "support/inputs.hpp"

namespace warptape::test {
namespace {

using FlightDump = InputTest;
using namespace std::string_literals;

TEST_F(FlightDump, EntriesWithNoLengthShowNoTimeInTheTable) {
  EXPECT_THAT(run_warptape({"stats", "samples/flight/gloo_healthy/pickle"}).output,
              testing::AllOf(testing::HasSubstr("gloo:all_reduce"), testing::Not(testing::HasSubstr("0 ns"))));
}

TEST_F(FlightDump, PickleAndJsonGiveTheSameCollectives) {
  for (const std::string job : {"samples/flight/nccl_healthy", "samples/flight/gloo_healthy"}) {
    Trace pickled = trace_of({job + "/pickle"});
    const Trace plain = trace_of({job + "/json"});
    ASSERT_EQ(pickled.events.size(), plain.events.size());
    for (size_t index = 0; index < plain.events.size(); ++index) {
      Event& event = pickled.events[index];
      EXPECT_THAT(event.args.at("stack"), testing::HasSubstr(".py:"));
      event.args.erase("stack");
      const Event& other = plain.events[index];
      EXPECT_EQ(std::tie(event.name, event.process, event.start, event.end, event.args),
                std::tie(other.name, other.process, other.start, other.end, other.args));
      EXPECT_FALSE(event.unfinished());
      EXPECT_THAT(event.track, testing::HasSubstr("times are bounds"));
    }
    EXPECT_THAT(plain.problems, testing::IsEmpty());
  }
}

TEST_F(FlightDump, LinksRanksAndShowsWhatHangs) {
  const Trace trace = trace_of({"samples/flight/nccl_missing_rank"});
  std::vector<std::string> waiting;
  for (const Event& event : trace.events) {
    if (event.unfinished() && event.number("sequence") == 7 && event.end > event.start)
      waiting.push_back(event.process);
  }
  EXPECT_THAT(waiting, testing::UnorderedElementsAre("rank 0", "rank 1", "rank 3"));
  EXPECT_THAT(trace.flows, testing::SizeIs(6 * 3 + 2));
  for (const auto& [from, to] : trace.flows) EXPECT_EQ(from.args.at("sequence"), to.args.at("sequence"));
}

TEST_F(FlightDump, AKinetoKernelGivesItsEntryTrueTimes) {
  const Trace trace = trace_of({"samples/flight/nccl_ddp_with_kineto"});
  EXPECT_THAT(trace.of("collective"), testing::SizeIs(44));
  std::vector<int64_t> joined;
  for (const auto& [from, to] : trace.flows) {
    if (from.category != "collective" || to.category != "kernel") continue;
    EXPECT_EQ(std::tie(from.start, from.end, from.process), std::tie(to.start, to.end, to.process));
    EXPECT_EQ(from.args.count("times"), 0);
    if (from.process == "rank 2") joined.push_back(from.number("sequence"));
  }
  EXPECT_THAT(joined, testing::ElementsAre(9, 10, 11));
}

TEST_F(FlightDump, AKernelOfOtherWorkDoesNotEndAnEntryThatHangs) {
  put("dump_0",
      R"({"entries": [{"profiling_name": "nccl:broadcast", "process_group": ["0"], "collective_seq_id": 1, "state": "started", "time_created_ns": 1798192440000000000}]})");
  EXPECT_EQ(row_of(stats_of({path(), "samples/flight/nccl_ddp_with_kineto/kineto"}), "nccl:broadcast").at("unfinished"),
            1);
}

TEST_F(FlightDump, AnEarlierDumpOfARankAddsNothing) {
  nlohmann::json earlier = nlohmann::json::parse(read_file("samples/flight/nccl_healthy/json/rank_0.json"));
  earlier.at("entries") = {earlier.at("entries").at(0), earlier.at("entries").at(1)};
  earlier.at("entries").at(1).at("state") = "started";
  EXPECT_EQ(stats_of({put("earlier_0", earlier.dump()), "samples/flight/nccl_healthy/json"}),
            stats_of({"samples/flight/nccl_healthy/json"}));
  EXPECT_EQ(stats_of({"samples/flight/nccl_missing_rank", "samples/flight/nccl_healthy/json"})
                .at("problems")
                .at("several_runs"),
            1);
}

TEST_F(FlightDump, OldAndFutureSchemasAreRead) {
  const std::string entry =
      R"("profiling_name": "nccl:all_reduce", "time_created_ns": 1700000000000000000, "state": "completed", "time_discovered_completed_ns": 1700000000000000900)";
  put("node02_5", R"({"version": "1.4", "entries": [{"seq_id": 3, "pg_id": 2, )" + entry + "}]}");
  put("node02_6 (1).json",
      R"({"version": "9.0", "new": [{}], "entries": [{"collective_seq_id": 3, "process_group": ["2", "x"], "new": 1, )" +
          entry + "}]}");
  put("node02_7", R"({"pg_config": {}, "version": "2.10"})");
  const Trace trace = trace_of({path()});
  ASSERT_THAT(trace.flows, testing::SizeIs(1));
  EXPECT_EQ(trace.flows[0].first.process, "rank 5");
  EXPECT_EQ(trace.flows[0].second.process, "rank 6");
  EXPECT_EQ(trace.flows[0].first.args.at("times"), "bounds");
  EXPECT_THAT(trace.problems, testing::IsEmpty());
}

TEST_F(FlightDump, APickleThatIsNotPlainDataIsRefused) {
  const std::string start = "\x80\x02}U\x09pg_config"s;
  expect_refusal_of({put("calls_0", start + "cos\ngetcwd\n)Rs.")}, "only plain data");
  expect_refusal_of({put("holds_itself_0", start + "]q\x01h\x01" + "as.")}, "nested more than 64 deep");
  std::string doubles = start + "]q\x01";
  for (int level = 0; level < 60; ++level) doubles += "h\x01\x86q\x01";
  expect_refusal_of({put("doubles_0", doubles + "s.")}, "256 times its size");
}

TEST_F(FlightDump, OneBadRankDoesNotStopTheRest) {
  std::filesystem::copy("samples/flight/nccl_healthy/pickle", path());
  const std::string whole = read_file(path("nccl_trace_rank_1"));
  put("nccl_trace_rank_1", whole.substr(0, whole.size() / 2));
  put("nccl_trace_rank_2", whole.substr(0, 60));
  put("nccl_trace_rank_3", "");
  const nlohmann::json stats = stats_of({path()});
  EXPECT_EQ(stats.at("problems"), (nlohmann::json{{"damaged_inputs", 1}, {"unreadable_inputs", 2}}));
  EXPECT_GT(row_of(stats, "nccl:all_reduce").at("count"), 8);
}

}  // namespace
}  // namespace warptape::test
