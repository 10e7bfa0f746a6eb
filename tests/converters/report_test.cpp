// `warptape report`, and the rows of `stats` by role, SM and launch.
#include "analysis/report/report.hpp"

#include <fmt/format.h>

#include <set>

#include "readers/inputs.hpp"
#include "support/inputs.hpp"
#include "support/property.hpp"
#include "support/staged_capture.hpp"

namespace warptape::test {
namespace {

class Reports : public InputTest {
 protected:
  using Json = nlohmann::json;

  static Json report_of(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"report", "--json"});
    const Outcome outcome = run_warptape(std::move(arguments));
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return Json::parse(outcome.output);
  }

  static std::vector<std::string> findings_in(const Json& report, const std::string& kind) {
    std::vector<std::string> texts;
    for (const Json& finding : report.at("findings")) {
      if (finding.at("kind") == kind) texts.push_back(finding.at("text"));
    }
    return texts;
  }

  /// Four of five SMs have a block, and block 3 has a second tile. The producers mostly wait.
  static std::vector<StagedCapture::Channel> gemm() {
    std::vector<StagedCapture::Channel> channels;
    for (u32 block = 0; block < 4; ++block) {
      const u64 end = block == 3 ? 2000 : 1000;
      channels.push_back({block, 0, block, "producer", 0, end, {{"wait empty", 0, end * 8 / 10}}});
      channels.push_back({block, 1, block, "consumer", 0, end, {{"wait full", 0, 100}, {"tile", 100, 1000}}});
    }
    channels.back().scopes.push_back({"tile", 1000, 1900});
    return channels;
  }

  [[nodiscard]] std::string put_launches(const std::vector<std::vector<StagedCapture::Channel>>& launches,
                                         const std::string& file = "capture") const {
    StagedCapture capture(5);
    for (size_t index = 0; index < launches.size(); ++index) capture.launch("gemm", index * 1'000'000, launches[index]);
    return put(file, capture.bytes());
  }

  struct Kernel {
    std::string name;
    int64_t start_us;
    int64_t length_us;
    std::string args = {};  // NOLINT(readability-redundant-member-init)
  };
  std::string put_profile(const std::string& file, const std::vector<Kernel>& kernels) const {
    std::string events;
    int stream = 0;
    for (const Kernel& kernel : kernels) {
      events += fmt::format(
          R"({{"ph": "X", "cat": "{}", "name": "{}", "pid": 0, "tid": {}, "ts": {}, "dur": {}, "args": {{"correlation": 1{}}}}},)",
          kernel.name.starts_with("Memcpy") ? "gpu_memcpy" : "kernel", kernel.name, ++stream, 1000 + kernel.start_us,
          kernel.length_us, kernel.args);
    }
    return put(file, R"({"baseTimeNanoseconds": 1790000000000000000, "traceEvents": [)" + events + "]}");
  }
  static Kernel all_reduce(int sequence, int64_t start_us, int64_t end_us, int elements = 1024) {
    return {
        "ncclDevKernel_AllReduce", start_us, end_us - start_us,
        fmt::format(
            R"(, "Collective name": "allreduce", "Process Group Name": "0", "Group size": 3, "Seq": {}, "dtype": "Float", "In msg nelems": {})",
            sequence, elements)};
  }
};

TEST_F(Reports, AKernelHasItsRolesItsTailAndItsSlowestBlock) {
  const Json report = report_of({put_launches({gemm()})});
  const Json kernel = report.at("kernels").at(0);
  EXPECT_EQ(kernel.at("launches"), 1);
  EXPECT_DOUBLE_EQ(kernel.at("sm_busy_share"), 0.5);
  const Json consumer = kernel.at("roles").at(0);
  EXPECT_EQ(consumer.at("role"), "consumer");
  EXPECT_EQ(consumer.at("scopes").at(0).at("name"), "tile");
  EXPECT_DOUBLE_EQ(consumer.at("scopes").at(0).at("share"), 0.9);
  EXPECT_DOUBLE_EQ(consumer.at("waiting_share"), 0.08);
  EXPECT_DOUBLE_EQ(kernel.at("roles").at(1).at("waiting_share"), 0.8);
  EXPECT_EQ(kernel.at("block_lengths").at("p50_ns"), 1000);
  EXPECT_EQ(kernel.at("slowest_block").at("block"), Json({3, 0, 0}));
  EXPECT_THAT(findings_in(report, "tail"),
              testing::ElementsAre("gemm: 4 of 5 SMs are idle for the last 50% of the launch"));
  EXPECT_THAT(findings_in(report, "unused_sms"), testing::ElementsAre(testing::HasSubstr("1 of 5 SMs")));
  EXPECT_THAT(findings_in(report, "bottleneck"), testing::ElementsAre(testing::HasSubstr("consumer is the likely")));
  EXPECT_THAT(findings_in(report, "partial"), testing::IsEmpty());
}

TEST_F(Reports, TheSlowestBlockIsExplainedByTheScopeThatGrewMost) {
  std::vector<StagedCapture::Channel> channels = gemm();
  channels.back().end += 10;
  EXPECT_THAT(
      findings_in(report_of({put_launches({channels})}), "slow_block"),
      testing::ElementsAre(testing::EndsWith(
          "its consumer spends 675 ns more than the mean in 'tile', which it enters 2 times against a mean of 1.2")));
}

TEST_F(Reports, WhatIsMissingIsSaidAndNotTakenForIdleness) {
  std::vector<StagedCapture::Channel> sampled = gemm();
  std::erase_if(sampled, [](const auto& channel) { return channel.block % 2 == 0; });
  const Json of_sample = report_of({put_launches({sampled})});
  EXPECT_TRUE(of_sample.at("kernels").at(0).at("sm_busy_share").is_null());
  EXPECT_THAT(findings_in(of_sample, "unused_sms"), testing::IsEmpty());

  std::vector<StagedCapture::Channel> hung = gemm();
  hung[0].end = 0;
  const Json of_hang = report_of({put_launches({gemm(), hung})});
  EXPECT_EQ(of_hang.at("kernels").at(0).at("launches"), 1);
  EXPECT_DOUBLE_EQ(of_hang.at("kernels").at(0).at("sm_busy_share"), 0.5);
  EXPECT_THAT(findings_in(of_hang, "unfinished"), testing::SizeIs(1));
}

TEST_F(Reports, TheSmsOfADamagedCaptureAreNotCalledUnused) {
  const std::string whole = read_file(put_launches({gemm()}));
  const Json report = report_of({put("damaged", whole + whole.substr(capture::file_header().size(), 70))});
  EXPECT_EQ(report.at("kernels").at(0).at("partial"), true);
  EXPECT_TRUE(report.at("kernels").at(0).at("sm_busy_share").is_null());
  EXPECT_THAT(findings_in(report, "unused_sms"), testing::IsEmpty());
}

TEST_F(Reports, WaitsThatOverlapCountOnceInTheWaitingShare) {
  const std::string file = put_launches(
      {{{.end = 1000, .pairs = {{"wait load", 0, 500}, {"wait load", 100, 600}, {"wait load", 200, 700}}}}});
  const Json role = report_of({file}).at("kernels").at(0).at("roles").at(0);
  EXPECT_DOUBLE_EQ(role.at("scopes").at(0).at("share"), 1.5);
  EXPECT_DOUBLE_EQ(role.at("waiting_share"), 0.7);
}

TEST_F(Reports, AHungJobIsSentToTheDiagnosisBeforeAnyRankIsNamed) {
  const Json report = report_of({"samples/record/hang.tar.gz"});
  EXPECT_EQ(report.at("findings").at(0).at("kind"), "unfinished");
  EXPECT_THAT(report.at("findings").at(0).at("text").get<std::string>(), testing::HasSubstr("`warptape diagnose`"));
  EXPECT_EQ(report.at("collectives").at("partial"), true);
  for (const Json& rank : report.at("ranks")) EXPECT_EQ(rank.at("partial"), true);
  EXPECT_THAT(findings_in(report_of({"samples/record/ddp.tar.gz"}), "unfinished"), testing::IsEmpty());
}

TEST_F(Reports, AProfileThatIsCutShortIsPartial) {
  const std::string whole = read_file(put_profile("whole", {{"gemm", 0, 50}, {"relu", 60, 20}}));
  const std::string cut = put("cut", whole.substr(0, whole.find("relu")));
  EXPECT_EQ(report_of({cut}).at("ranks").at(0).at("partial"), true);
  EXPECT_EQ(row_of(stats_of({cut}), "gemm").at("partial"), true);
}

TEST_F(Reports, AConvertedTraceIsRefusedButKeepsItsStatistics) {
  const auto converted = [&](const std::string& input) {
    EXPECT_EQ(run_warptape({"convert", input, "-o", path("trace.json")}).status, 0);
    return path("trace.json");
  };
  const std::string profile = put_profile("rank0.json", {all_reduce(1, 0, 100)});
  EXPECT_EQ(run_warptape({"report", converted(profile)}).status, 2);
  for (const Json& row : stats_of({converted(profile)})["rows"].get<std::vector<Json>>()) EXPECT_EQ(row.at("count"), 1);

  const std::string lossy = put_launches({{{.end = 1000, .scopes = {{"tile", 600, 900}}, .lost_records = 50}}});
  EXPECT_EQ(row_of(stats_of({converted(lossy)}), "tile").at("partial"), true);
}

TEST_F(Reports, ATimeFilterTakesWholeLaunches) {
  const std::string file = put_launches({gemm(), gemm(), gemm()});
  const Json kernel = report_of({file, "--from", "2500ns"}).at("kernels").at(0);
  EXPECT_EQ(kernel.at("launches"), 2);
  EXPECT_DOUBLE_EQ(kernel.at("roles").at(0).at("waiting_share"), 0.08);
}

TEST_F(Reports, TotalsReadLikeSpans) {
  std::vector<StagedCapture::Channel> summed = gemm();
  for (StagedCapture::Channel& channel : summed) {
    for (const auto& scope : std::exchange(channel.scopes, {}))
      channel.totals.push_back({scope.name, 1, static_cast<u32>(scope.end - scope.start)});
  }
  const std::string totals = put_launches({summed}, "totals");
  const std::string spans = put_launches({gemm()}, "spans");
  EXPECT_EQ(report_of({totals}), report_of({spans}));
  const Json row = row_of(stats_of({totals}), "tile");
  for (const char* key : {"count", "total_ns", "self_ns", "mean_ns", "share"})
    EXPECT_EQ(row.at(key), row_of(stats_of({spans}), "tile").at(key)) << key;
  EXPECT_TRUE(row.at("p99_ns").is_null());
  const auto verdict_by = [&](const char* metric) {
    return row_of(Json::parse(run_warptape({"diff", "--json", "--metric", metric, spans, totals}).output), "tile")
        .at("verdict");
  };
  EXPECT_EQ(verdict_by("mean"), "same");
  EXPECT_EQ(verdict_by("p50"), "unmeasured");
}

TEST_F(Reports, TotalsThatMayHaveWrappedArePartial) {
  const std::string file = put_launches({{{.end = 5'000'000'000, .totals = {{"tile", 7, 1000}}}}});
  EXPECT_EQ(row_of(stats_of({file}), "tile").at("partial"), true);
  const Json report = report_of({file});
  EXPECT_EQ(report.at("problems").at("totals_in_doubt"), 1);
  EXPECT_THAT(findings_in(report, "partial"), testing::SizeIs(1));
}

TEST_F(Reports, StatsSplitsRowsByRoleSmAndLaunch) {
  const std::string file = put_launches({gemm(), {{.role = "other", .end = 9, .scopes = {{"tile", 0, 7}}}}});
  const auto tiles_by = [&](const std::string& key) {
    std::map<Json, int> totals;
    const Json stats = stats_of({file, "--by", key});
    for (const Json& row : stats.at("rows")) {
      if (row.at("name") == "tile") totals[row.at(key)] = row.at("total_ns");
    }
    return totals;
  };
  EXPECT_EQ(tiles_by("role"), (std::map<Json, int>{{"consumer", 4500}, {"other", 7}}));
  EXPECT_EQ(tiles_by("sm"), (std::map<Json, int>{{0, 907}, {1, 900}, {2, 900}, {3, 1800}}));
  EXPECT_EQ(tiles_by("launch"), (std::map<Json, int>{{0, 4500}, {1, 7}}));
  const Json diff = Json::parse(run_warptape({"diff", "--json", "--by", "role,launch", file, file}).output);
  EXPECT_EQ(row_of(diff, "wait empty").at("role"), "producer");
}

TEST_F(Reports, ARanksTimeIsSplitAndThePauseBetweenItsProfilesLeftOut) {
  put_profile(
      "a/rank0.json",
      {{"gemm", 0, 50}, {"relu", 10, 20}, {"ncclKernel_Send", 40, 30}, {"Memcpy HtoD", 60, 20}, {"gemm", 90, 10}});
  put_profile("b/rank0.json", {{"gemm", 5'000'000, 7}});
  EXPECT_EQ(report_of({path()}).at("ranks"),
            Json::parse(R"([{"rank": 0, "total_ns": 107000, "compute_ns": 67000, "communication_ns": 30000,
      "exposed_communication_ns": 20000, "memory_ns": 10000, "idle_ns": 10000, "partial": false}])"));
}

TEST_F(Reports, RanksWaitForTheLastToArrive) {
  put_profile("rank0.json", {all_reduce(1, 0, 100), all_reduce(2, 200, 300, 1 << 20)});
  put_profile("rank1.json", {all_reduce(1, 90, 100), all_reduce(2, 280, 300, 1 << 20)});
  EXPECT_THAT(findings_in(report_of({path()}), "partial"), testing::SizeIs(1));
  put_profile("rank2.json", {all_reduce(1, 30, 100), all_reduce(2, 290, 300, 1 << 20)});
  const Json report = report_of({path()});
  std::map<std::pair<int, int>, int> waits;
  for (const Json& pair : report.at("collectives").at("waits"))
    waits[{pair.at("rank"), pair.at("for_rank")}] = pair.at("waiting_ns");
  EXPECT_EQ(waits, (decltype(waits){{{0, 1}, 90'000}, {{2, 1}, 60'000}, {{0, 2}, 90'000}, {{1, 2}, 10'000}}));
  EXPECT_THAT(findings_in(report, "collective_waits"),
              testing::ElementsAre(testing::EndsWith("no single rank stands out")));
  EXPECT_THAT(findings_in(report, "partial"), testing::IsEmpty());
  const Json sizes = report.at("collectives").at("sizes");
  ASSERT_THAT(sizes, testing::SizeIs(2));
  EXPECT_EQ(sizes[1].at("min_bytes"), 4 << 20);
  EXPECT_DOUBLE_EQ(sizes[1].at("algorithm_bandwidth_gb_s"), 3.0 * (4 << 20) / 130'000);
}

TEST_F(Reports, WaitsInKernelsNameTheirPeers) {
  const std::string file = put_launches({{{.end = 900, .scopes = {{"wait flag", 0, 800, 2}, {"send", 800, 900, 1}}},
                                          {.warp = 1, .end = 900, .scopes = {{"wait flag", 0, 400, 2}}}}});
  EXPECT_EQ(report_of({file}).at("collectives").at("peer_waits"),
            Json::parse(R"([{"rank": 0, "for_rank": 2, "waiting_ns": 600}])"));
}

TEST_F(Reports, AChainOfWaitsLeadsToTheRankThatHardlyWaits) {
  for (int rank = 0; rank < 3; ++rank) {
    StagedCapture capture(1, rank);
    capture.launch("ring", 0, {{.end = 900, .scopes = {{"wait flag", 0, rank == 1 ? 10U : 800U, (rank + 1) % 3}}}});
    put(std::to_string(rank), capture.bytes());
  }
  EXPECT_THAT(findings_in(report_of({path()}), "peer_waits"),
              testing::ElementsAre("kernels wait 800 ns for rank 1, which itself waits only 10 ns"));
}

TEST_F(Reports, TimeWhoseRecordsWereLostIsNotTakenForWork) {
  const Json report = report_of({put_launches({{{.end = 1000, .scopes = {{"wait", 600, 900}}, .lost_records = 50}}})});
  EXPECT_DOUBLE_EQ(report.at("kernels").at(0).at("roles").at(0).at("waiting_share"), 0.75);
  EXPECT_THAT(findings_in(report, "partial"), testing::SizeIs(1));
}

TEST_F(Reports, NamesStayTextAndNoInputIsOverwritten) {
  const std::string name = "</title><script>\x1b[2J";
  StagedCapture capture(1);
  capture.launch(name, 0, {{.role = name, .end = 9, .scopes = {{"wait " + name, 0, 8}}}});
  const std::string file = put("capture.html", capture.bytes());
  const Outcome outcome = run_warptape({"report", file, "--html", path("page.html")});
  EXPECT_THAT(outcome.output, testing::HasSubstr("Kernel </title><script>?[2J\n"));
  EXPECT_EQ(outcome.output.find('\x1b'), std::string::npos);
  EXPECT_EQ(read_file(path("page.html")).find("<script"), std::string::npos);
  EXPECT_EQ(run_warptape({"report", file, "--html", file}).status, 2);
  EXPECT_EQ(read_file(file), capture.bytes());
}

TEST_F(Reports, TheSmsBusyShareIsThatOfACountOverEveryMoment) {
  EXPECT_TRUE(holds([&] {
    constexpr u32 kSms = 5;
    std::vector<std::vector<StagedCapture::Channel>> launches(any_between(1, 3));
    double busy = 0;
    double whole = 0;
    for (std::vector<StagedCapture::Channel>& channels : launches) {
      std::set<std::pair<u64, u32>> moments;
      for (u32 warp = any_between(1U, 3U); warp-- > 0;) {
        for (u32 block = any_between(1U, 6U); block-- > 0;) {
          const u64 start = any_between(0U, 50U);
          const auto& own = channels.emplace_back(
              StagedCapture::Channel{block, warp, any_between(0U, kSms - 1), "", start, start + any_between(1U, 30U)});
          for (u64 time = own.start; time < own.end; ++time) moments.emplace(time, own.sm);
        }
      }
      busy += static_cast<double>(moments.size());
      whole += kSms * static_cast<double>(moments.rbegin()->first + 1 - moments.begin()->first);
    }
    model::Texts texts;
    const timeline::Timeline timeline(readers::open_inputs({put_launches(launches)}, texts), texts);
    const analysis::SmUse use = analysis::compute_report(timeline).kernels.at(0).sm_use.value_or(analysis::SmUse());
    double curve = 0;
    for (const double share : use.busy_over_time) curve += share / static_cast<double>(use.busy_over_time.size());
    RC_ASSERT(std::abs(use.busy_share - busy / whole) < 1e-9);
    RC_ASSERT(std::abs(curve - busy / whole) < 1e-9);
  }));
}

}  // namespace
}  // namespace warptape::test
