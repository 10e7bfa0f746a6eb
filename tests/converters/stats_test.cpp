// `stats`, `diff` and the filters.
#include "analysis/distribution.hpp"
#include "support/inputs.hpp"
#include "support/property.hpp"
#include "support/sample.hpp"

namespace warptape::test {
namespace {

class Stats : public InputTest {
 protected:
  /// 100 inner spans, of 1 to 100 times `unit` ns, each 10 ns shorter than its outer one. They start 1 ms apart.
  std::string put_run(const std::string& name, uint64_t unit) const {
    std::vector<NpkitEvent> events = {{kCpuSync, kNpkitStart}};
    for (uint64_t index = 0; index < 100; ++index) {
      const uint64_t start = index * 1'000'000;
      const uint64_t end = start + (index + 1) * unit;
      events.insert(
          events.end(),
          {{kOuterEntry, start}, {kInnerEntry, start}, {kInnerExit, end, 2 * (end - start)}, {kOuterExit, end + 10}});
    }
    return put_npkit(name, events);
  }
};

TEST_F(Stats, GiveEachFigure) {
  const nlohmann::json stats = stats_of({put_run("run", 100)});
  const nlohmann::json expected = {{"count", 100},     {"total_ns", 505'000}, {"self_ns", 505'000},
                                   {"mean_ns", 5050},  {"p50_ns", 5000},      {"p99_ns", 9900},
                                   {"max_ns", 10'000}, {"bandwidth_gb_s", 2}};
  for (const auto& [key, value] : expected.items()) EXPECT_EQ(row_of(stats, "INNER").at(key), value) << key;
  EXPECT_EQ(row_of(stats, "OUTER").at("self_ns"), 1000);
  EXPECT_DOUBLE_EQ(row_of(stats, "OUTER").at("share"), 1000.0 / 506'000);
}

TEST_F(Stats, SubtractTheCostOfRecording) {
  const nlohmann::json stats = stats_of({put_run("run", 100), "--event-cost", "3ns"});
  EXPECT_EQ(row_of(stats, "INNER").at("total_ns"), 505'000 - 100 * 3);
  EXPECT_EQ(row_of(stats, "OUTER").at("total_ns"), 506'000 - 100 * 9);
  EXPECT_EQ(row_of(stats, "OUTER").at("self_ns"), 1000 - 100 * 6);

  const auto total = [](const std::vector<std::string>& arguments) {
    return row_of(stats_of(arguments), "load").at("total_ns").get<int64_t>();
  };
  EXPECT_THAT(total({sample_path()}) - total({sample_path(), "--subtract-cost"}),
              testing::AllOf(testing::Gt(8), testing::Lt(8 * 100)));
}

TEST_F(Stats, WarnWhereThereIsNoCostToSubtract) {
  const std::string run = put_run("run", 100);
  const auto warning = testing::HasSubstr("no measured cost");
  EXPECT_THAT(run_warptape({"stats", run, "--subtract-cost"}).errors,
              testing::HasSubstr("no measured cost to subtract: 200;"));
  EXPECT_THAT(run_warptape({"diff", run, run, "--subtract-cost"}).errors, warning);
  EXPECT_THAT(run_warptape({"stats", run}).errors, testing::Not(warning));
  EXPECT_THAT(run_warptape({"stats", run, "--event-cost", "0ns"}).errors, testing::Not(warning));
  EXPECT_THAT(run_warptape({"stats", sample_path(), "--subtract-cost"}).errors, testing::Not(warning));
}

TEST_F(Stats, GiveACollectivesBandwidths) {
  const nlohmann::json row =
      row_of(stats_of({"samples/flight/nccl_healthy/json", "--collective", "0:2"}), "nccl:all_reduce");
  EXPECT_EQ(row.at("bytes"), 4 * 262'144 * 4);
  EXPECT_DOUBLE_EQ(row.at("algorithm_bandwidth_gb_s"),
                   row.at("bytes").get<double>() / row.at("total_ns").get<double>());
  EXPECT_DOUBLE_EQ(row.at("bus_bandwidth_gb_s"), 1.5 * row.at("algorithm_bandwidth_gb_s").get<double>());
}

TEST_F(Stats, SplitByRankKernelOrChannel) {
  EXPECT_EQ(row_of(stats_of({sample_path(), "--by", "rank,kernel"}), "load").at("kernel"), "gather");
  const nlohmann::json rows = stats_of({"--by", "channel", "--name", "lo*", sample_path()}).at("rows");
  ASSERT_EQ(rows.size(), 4);
  EXPECT_EQ(rows[0].at("count"), 2);
  EXPECT_EQ(rows[0].at("rank"), 3);
}

TEST_F(Stats, KeepUsersTextAsText) {
  const std::string file =
      put("trace.json", R"({"traceEvents": [{"ph": "X", "name": "=a,\"b\"\u001b[2J\u009b", "ts": 1, "dur": 1}]})");
  EXPECT_THAT(run_warptape({"stats", "--csv", file}).output,
              testing::HasSubstr("\n\"'=a,\"\"b\"\"\x1b[2J\xc2\x9b\",\"host\",1,0,0,1000,"));
  EXPECT_THAT(run_warptape({"stats", file}).output, testing::HasSubstr("=a,\"b\"?[2J?  host"));
}

TEST_F(Stats, CoverOnlyWhatTheFiltersLetThrough) {
  EXPECT_EQ(row_of(stats_of({put_run("run", 100), "--from", "9.5ms", "--to", "0.02s"}), "INNER").at("count"), 11);
  EXPECT_EQ(row_of(stats_of({"samples/flight/nccl_healthy/json", "--rank", "0,2-3"}), "nccl:broadcast").at("count"), 9);
  const Trace slice = trace_of({"samples/flight/nccl_ddp_with_kineto/pickle",
                                "samples/flight/nccl_ddp_with_kineto/kineto", "--collective", "10", "--rank", "1"});
  ASSERT_THAT(slice.of("collective"), testing::SizeIs(1));
  EXPECT_THAT(slice.of("kernel"), testing::Not(testing::IsEmpty()));
  for (const Event& event : slice.events)
    EXPECT_TRUE(event.end >= slice.of("collective")[0].start && event.start <= slice.of("collective")[0].end);
  expect_refusal_of({path("run"), "--from", "5"}, "not a time");
  expect_refusal_of({path("run"), "--rank", "3-1"}, "not a number or a range");
}

TEST_F(Stats, DiffSetsTheExitStatusByItsThreshold) {
  const std::string before = put_run("before", 100);
  const std::string after = put_run("after", 110);
  EXPECT_EQ(run_warptape({"diff", before, after}).status, 0);
  EXPECT_EQ(run_warptape({"diff", before, after, "--threshold", "11"}).status, 0);
  EXPECT_EQ(run_warptape({"diff", after, before, "--threshold", "5"}).status, 0);
  EXPECT_EQ(run_warptape({"diff", before, after, "--threshold", "5", "--min-change", "1us"}).status, 0);
  EXPECT_EQ(run_warptape({"diff", before, "samples/rocprofv3.json", "--threshold", "5"}).status, 2);
  const Outcome outcome = run_warptape({"diff", before, after, "--threshold", "5%", "--metric", "p99", "--json"});
  EXPECT_EQ(outcome.status, 1);
  const nlohmann::json row = row_of(nlohmann::json::parse(outcome.output), "INNER");
  EXPECT_EQ(row.at("verdict"), "slower");
  EXPECT_EQ(row.at("after_ns"), 10'890);
  EXPECT_DOUBLE_EQ(row.at("change_percent"), 10);
}

TEST_F(Stats, DiffFailsARunThatHangs) {
  const Outcome outcome = run_warptape({"diff", "samples/flight/nccl_healthy/json", "samples/flight/nccl_missing_rank",
                                        "--threshold", "1000", "--json"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(row_of(nlohmann::json::parse(outcome.output), "nccl:all_reduce").at("verdict"), "hangs");
  EXPECT_EQ(nlohmann::json::parse(outcome.output).at("rows").at(0).at("verdict"), "hangs");
}

TEST_F(Stats, GiveNoLengthForARowThatOnlyHangs) {
  const nlohmann::json row = row_of(stats_of({"samples/version1_dump.wtape"}), "planted fault");
  for (const char* key : {"mean_ns", "p50_ns", "p99_ns", "max_ns"}) EXPECT_TRUE(row.at(key).is_null()) << key;
}

TEST_F(Stats, ShowTheEndOfALongPath) {
  EXPECT_THAT(run_warptape({"stats", "--by", "path", "samples/flight/nccl_ddp_with_kineto/kineto"}).output,
              testing::HasSubstr("\n... / AddmmBackward0 / aten::mm "));
  EXPECT_THAT(run_warptape({"stats", "--by", "path", "samples/version1_lean.wtape"}).errors,
              testing::HasSubstr("--by path needs"));
}

TEST_F(Stats, MarkTheRowsThatLossHasTouchedAndDoNotCompareThem) {
  const auto kernel_row = [](const nlohmann::json& table) {
    return *std::ranges::find_if(table.at("rows"), [](const nlohmann::json& row) {
      return row.at("name") == "executor" && row.at("category") == "kernel";
    });
  };
  for (const char* input : {"samples/version1.wtape", "samples/version2.wtape"}) {
    const nlohmann::json stats = stats_of({input});
    EXPECT_EQ(kernel_row(stats).at("partial"), true);
    EXPECT_EQ(row_of(stats, "send").at("partial"), false);
    EXPECT_THAT(run_warptape({"stats", input}).output, testing::ContainsRegex("\nexecutor [^\n]* partial\n"));
    const nlohmann::json changes = nlohmann::json::parse(run_warptape({"diff", input, input, "--json"}).output);
    EXPECT_EQ(kernel_row(changes).at("verdict"), "unmeasured");
    EXPECT_EQ(row_of(changes, "send").at("verdict"), "same");
  }
}

TEST_F(Stats, RefuseNumbersThatMeanNothing) {
  const std::string input = "samples/version1.wtape";
  for (const char* cost : {"--event-cost=-5ns", "--event-cost=1m"}) expect_refusal_of({input, cost}, "from 0 to 1ms");
  EXPECT_EQ(run_warptape({"diff", input, input, "--threshold", "nan"}).status, 2);
}

TEST_F(Stats, LeaveSpansOfUnknownLengthOutOfTheMean) {
  const nlohmann::json row = row_of(stats_of({"samples/flight/nccl_healthy/json"}), "nccl:send 0->1");
  EXPECT_EQ(row.at("unmeasured"), 3);
  EXPECT_DOUBLE_EQ(row.at("mean_ns"), row.at("total_ns").get<double>() / 3);
}

TEST(Distribution, CoarsePercentilesStayClose) {
  EXPECT_TRUE(holds([] {
    analysis::Distribution exact;
    analysis::Distribution coarse;
    const auto count = any_between<uint64_t>(1, 200);
    for (uint64_t index = 0; index < count; ++index) {
      const auto ns = any_between<int64_t>(0, int64_t{1} << any_between(0, 60));
      exact.add(ns);
      coarse.add(ns);
      if (index == count / 2) coarse.coarsen();
    }
    for (const uint64_t share : {50, 99})
      RC_ASSERT(std::abs(coarse.percentile(share, count) - exact.percentile(share, count)) <=
                exact.percentile(share, count) / 250);
  }));
}

using SpanColumns = InputTest;

TEST_F(SpanColumns, HaveARowForEachSpanAndNullForAMissingArgument) {
  const std::string dump = put_npkit(
      "dump", {{kCpuSync, kNpkitStart}, {kGpuSync, 0}, {kOuterEntry, 10}, {kInnerEntry, 20}, {kInnerExit, 50, 8}});
  const Outcome outcome = run_warptape({"spans", "--arg", "size", "--arg", "rank", "--arg", "a\"b", dump});
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  const auto pair = [](const nlohmann::json& first, const nlohmann::json& second) {
    return nlohmann::json::array({first, second});
  };
  EXPECT_EQ(nlohmann::json::parse(outcome.output).at("columns"),
            (nlohmann::json{{"rank", pair(0, 0)},
                            {"track", pair("GPU / buffer 0", "GPU / buffer 0")},
                            {"category", pair("device", "device")},
                            {"name", pair("INNER", "OUTER")},
                            {"start_ns", pair(kNpkitStart + 20, kNpkitStart + 10)},
                            {"duration_ns", pair(30, 40)},
                            {"unfinished", pair(false, true)},
                            {"size", pair(8, nullptr)},
                            {"a\"b", pair(nullptr, nullptr)}}));
}

}  // namespace
}  // namespace warptape::test
