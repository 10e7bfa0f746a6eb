// Every release must read these captures whole. tests/samples/README.md says what made them.
#include <fmt/format.h>

#include "support/inputs.hpp"

namespace warptape::test {
namespace {

using testing::HasSubstr;

class ReleasedCaptures : public InputTest {
 protected:
  static Counts names_in(const Trace& trace, const std::string& category) {
    Counts counts;
    for (const Event& each : trace.of(category)) ++counts[each.name];
    return counts;
  }

  /// What shares an arrow with the collective, in its own rank.
  static Counts parts_of(const Trace& trace, const Event& collective) {
    Counts counts;
    for (const Event& part : trace.linked_to(collective)) {
      if (part.process == collective.process) ++counts[part.category];
      if (part.category != "kernel") continue;
      EXPECT_TRUE(collective.contains(part)) << collective.name;
      EXPECT_LT(collective.end - collective.start, part.end - part.start + 10'000) << collective.name;
    }
    return counts;
  }

  static int total(const Trace& trace, const std::string& category) {
    int count = 0;
    for (const Event& each : trace.of("collective")) count += parts_of(trace, each)[category];
    return count;
  }
};

TEST_F(ReleasedCaptures, ADump) {
  const Trace trace = trace_of({"samples/version1_dump.wtape"});
  EXPECT_EQ(trace.problems, (Problems{{"last_moments_only", 1}}));
  EXPECT_EQ(names_in(trace, "device"), (Counts{{"copy", 68},
                                               {"planted fault", 4},
                                               {"reduce", 32},
                                               {"signal data", 68},
                                               {"signal room", 64},
                                               {"still open", 8},
                                               {"wait for data", 68}}));
  EXPECT_THAT(run_warptape({"scopes", "samples/version1_dump.wtape"}).output,
              HasSubstr("rank 1, all_reduce: block 0 and 3 more\n    planted fault  value 1  for 3.15 s"));
}

TEST_F(ReleasedCaptures, AHangIsNotLookedForInItsConvertedTrace) {
  ASSERT_EQ(run_warptape({"convert", "samples/version1_dump.wtape", "-o", path("trace.json")}).status, 0);
  for (const char* command : {"scopes", "diagnose"}) {
    const Outcome outcome = run_warptape({command, path("trace.json")});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.errors, HasSubstr("give the captures"));
  }
}

TEST_F(ReleasedCaptures, LeanChannels) {
  const Trace trace = trace_of({"samples/version1_lean.wtape"});
  EXPECT_EQ(trace.problems, Problems());
  EXPECT_EQ(
      names_in(trace, "device"),
      (Counts{{"finish and store", 2}, {"load", 4}, {"multiply", 8}, {"wait for data", 8}, {"wait for room", 4}}));
  const Event store = trace.named("finish and store").at(0);
  EXPECT_NEAR(static_cast<double>(store.end - store.start), 1375, 25);
  EXPECT_TRUE(trace.only("gemm").contains(store));
}

TEST_F(ReleasedCaptures, NpkitsBuffers) {
  const Trace trace = trace_of({"samples/version1_npkit.wtape"});
  EXPECT_EQ(trace.problems, (Problems{{"events_lost", 1}}));
  EXPECT_EQ(names_in(trace, "device"), (Counts{{"RING", 4}, {"WAIT_PEER", 12}}));
  EXPECT_EQ(names_in(trace, "proxy"), (Counts{{"NET_SEND", 2}}));
}

TEST_F(ReleasedCaptures, EachCollectiveOfADdpJobIsJoinedOnceToItsKernelChannelsAndProxyOperations) {
  const Trace trace = trace_of({"samples/record/ddp.tar.gz"});
  EXPECT_EQ(trace.problems, Problems());
  std::map<std::string, std::string> by_rank;
  for (const Event& each : trace.of("collective")) {
    by_rank[each.process] += fmt::format("{} {}, ", each.number("sequence"), each.name.substr(5));
    Counts parts = parts_of(trace, each);
    EXPECT_EQ(parts["kernel"], 1);
    EXPECT_EQ(parts["device"], each.number("channels"));
    EXPECT_GE(parts["proxy"], parts["device"] * (each.name == "nccl:broadcast" ? 1 : 2));
    EXPECT_EQ(each.args.at("state"), "completed");
  }
  ASSERT_EQ(by_rank.size(), 4);
  for (const auto& [rank, calls] : by_rank) {
    EXPECT_EQ(calls,
              "1 all_gather, 2 broadcast, 3 broadcast, 4 all_reduce, 5 broadcast, 6 broadcast, 7 all_reduce, "
              "8 all_reduce, 9 all_reduce, 10 all_reduce, ");
  }
  EXPECT_EQ(total(trace, "device"), trace.of("device").size());
  EXPECT_EQ(total(trace, "proxy"), trace.named("proxy send").size() + trace.named("proxy receive").size());
  EXPECT_THAT(trace.named("nccl:all_gather").at(0).args.at("stack"), HasSubstr("nccl_job.py:20"));
  EXPECT_TRUE(std::ranges::none_of(trace.events, &Event::unfinished));
}

TEST_F(ReleasedCaptures, NcclsChannelsStateTheirClocksError) {
  ASSERT_EQ(run_warptape({"convert", "samples/record/ddp.tar.gz", "-o", path("trace.json")}).status, 0);
  const auto trace = nlohmann::json::parse(read_file(path("trace.json")));
  std::vector<int64_t> errors;
  for (const auto& source : trace.at("otherData").at("sources")) {
    for (const auto& device : source.at("devices")) {
      if (!device.at("uuid").get<std::string>().empty()) errors.push_back(device.at("clock_error_ns"));
    }
  }
  EXPECT_THAT(errors, testing::AllOf(testing::SizeIs(4), testing::Each(testing::Gt(500))));
}

TEST_F(ReleasedCaptures, ABarrierAfterAnAllToAllIsTimedByItsKernel) {
  const Trace trace = trace_of({"samples/record/kinds.tar.gz"});
  EXPECT_EQ(trace.problems, (Problems{{"channel_times_stale", 4}}));
  EXPECT_EQ(names_in(trace, "collective"), (Counts{{"nccl:_all_gather_base", 4},
                                                   {"nccl:all_reduce", 4},
                                                   {"nccl:all_reduce_barrier", 4},
                                                   {"nccl:all_to_all", 4},
                                                   {"nccl:broadcast", 4}}));
  for (const Event& each : trace.of("collective")) EXPECT_EQ(parts_of(trace, each)["kernel"], 1);
  for (const Event& each : trace.named("nccl:all_to_all")) EXPECT_EQ(parts_of(trace, each)["proxy"], 6);
  for (const Event& each : trace.named("nccl:all_reduce_barrier")) EXPECT_EQ(parts_of(trace, each)["device"], 0);
  EXPECT_EQ(total(trace, "proxy"), trace.named("proxy send").size() + trace.named("proxy receive").size());
}

TEST_F(ReleasedCaptures, AJobWhoseRankSkipsAnAllReduce) {
  const std::string job = "samples/record/hang.tar.gz";
  const Trace trace = trace_of({job});
  Counts waiting;
  for (const Event& each : trace.of("collective")) {
    if (each.unfinished()) waiting[each.process + " " + each.args.at("state")] = parts_of(trace, each)["proxy"];
  }
  EXPECT_EQ(waiting, (Counts{{"rank 0 started", 4}, {"rank 1 started", 4}, {"rank 3 started", 4}}));
  EXPECT_THAT(
      run_warptape({"scopes", job}).output,
      HasSubstr("rank 3, communicator 2980ecd66e8f15c0, operation 2, channel 1: from peer 2: receiving at step 0"));
  EXPECT_THAT(run_warptape({"diagnose", job}).output, HasSubstr("hang: rank 2 of 4\n\nrank 2 never arrived"));
}

}  // namespace
}  // namespace warptape::test
