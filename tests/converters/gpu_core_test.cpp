// Reading GPU core dumps, through `scopes` and `diagnose`.
#include <fmt/format.h>

#include "capture/process_report.hpp"
#include "readers/gpu_core/function_name.hpp"
#include "support/inputs.hpp"
#include "support/packing.hpp"
#include "support/staged_core.hpp"

namespace warptape::test {
namespace {

using testing::HasSubstr;

class GpuCoreInput : public InputTest {
 protected:
  static constexpr uint32_t kNow = 1'800'000'000;

  std::string scopes_text(const StagedCore& core) const {
    return run_warptape({"scopes", put("core", core.bytes())}).output;
  }

  static nlohmann::json answer_of(const std::string& command, const std::string& input) {
    const Outcome outcome = run_warptape({command, "--json", input});
    EXPECT_LE(outcome.status, 1) << outcome.errors;
    return nlohmann::json::parse(outcome.output);
  }

  nlohmann::json groups_of(const std::string& bytes) const {
    return answer_of("scopes", put("core", bytes)).at("warp_groups");
  }

  void put_rank(int rank, const std::string& host, int pid, const std::string& events = "") const {
    put("rank" + std::to_string(rank) + ".jsonl",
        line_of(capture::ReportedProcess{
            .rank = rank, .host = host, .pid = pid, .start_ticks = 1, .time = kNow * 1'000'000'000L}) +
            events);
  }

  static StagedCore core_with_fault(uint64_t error_address = code::kStore) {
    StagedCore core = StagedCore::of_hang();
    core.seconds_since_1970 = kNow + 5;
    for (StagedWarp& warp : core.blocks[2].warps)
      warp = {{{~0U, code::kStoreReturns, {code::kAfterStore}, 14}}, error_address};
    return core;
  }

  static StagedCore nccl_core(uint64_t function, uint32_t polling) {
    StagedCore core{.has_lines = false};
    for (uint32_t channel = 0; channel < 2; ++channel) {
      core.blocks.push_back({code::kNcclKernel,
                             {channel},
                             {{{{polling, function + 0x20 + 16 * uint64_t{channel}, {code::kNcclKernel + 0x30}},
                                {~polling, function + 0x50, {code::kNcclKernel + 0x30}}}},
                              {{{~0U, code::kNcclKernel + 0x50}}}}});
    }
    return core;
  }
};

TEST_F(GpuCoreInput, TheRarestWarpComesFirstWithItsInlinedLines) {
  EXPECT_EQ(scopes_text(StagedCore::of_hang()),
            "core, exchange: block 7 warp 3\n"
            "    in load (/src/kernels.cu:3)\n"
            "    from wait_for (/src/kernels.cu:6)\n"
            "    from exchange (/src/kernels.cu:13)\n"
            "core, exchange: block 0 warp 0 and 62 more\n"
            "    in exchange (/src/kernels.cu:14)\n");
}

TEST_F(GpuCoreInput, WarpsOnOneLineAreOneGroupAndWithoutLinesTheirOffsetsTell) {
  StagedCore core = StagedCore::of_hang();
  core.blocks[7].warps[4] = {{{.address = code::kLoadInExchangeToo}}};
  EXPECT_THAT(scopes_text(core), HasSubstr("block 7 warp 3 and 1 more\n"));
  core.has_lines = false;
  EXPECT_THAT(scopes_text(core), HasSubstr("block 7 warp 4\n    in exchange+0xb0\n"));
}

TEST_F(GpuCoreInput, ShowsCallersDivergedLanesAndAllDimensions) {
  const std::string text = scopes_text(StagedCore::of_every_kind());
  EXPECT_THAT(text,
              HasSubstr("block 0 warp 1\n    in store (/src/kernels.cu:10)\n    from exchange (/src/kernels.cu:15)\n"));
  EXPECT_THAT(text, HasSubstr("core, app::relay: block 1 y 2 z 3 warp 0\n"
                              "    lanes 4-5:\n"
                              "        in load (/src/kernels.cu:3)\n"
                              "        from wait_for (/src/kernels.cu:6)\n"
                              "        from app::relay (/src/kernels.cu:21)\n"
                              "    lanes 0-3, 6-31:\n"
                              "        in app::relay (/src/kernels.cu:22)\n"));
}

TEST_F(GpuCoreInput, ARepeatedRowOfTheLineTableDoesNotShiftTheCallers) {
  EXPECT_THAT(
      scopes_text(StagedCore::of_every_kind()),
      HasSubstr("    lane 0:\n        in load (/src/kernels.cu:3)\n        from wait_for (/src/kernels.cu:6)\n"));
}

TEST(GpuCoreName, IsShortHoweverLongItsSymbolIs) {
  using readers::core::function_name_of;
  std::string arguments;
  for (int index = 0; index < 500; ++index) arguments += "5Shape";
  EXPECT_EQ(function_name_of("_ZN7cutlass4GemmI" + arguments + "EclEv"), "cutlass::Gemm::operator()");
  EXPECT_EQ(function_name_of("_ZN12_GLOBAL__N_13addEv"), "add");
  EXPECT_EQ(function_name_of("matmul_kernel"), "matmul_kernel");
  // Each level has the one before it twice.
  std::string doubling = "_Z1fI1PIiiE";
  for (const char level : std::string_view("123456789ABCDEFGHIJKLMNOPQRSTUVWXY"))
    doubling += fmt::format("S0_IS{0}_S{0}_E", level);
  EXPECT_THAT(function_name_of(doubling + "Evv"), testing::StartsWith("_Z1fI1P"));
}

TEST_F(GpuCoreInput, NamesNcclsCollectiveAndWhatARingWaitsFor) {
  const std::string ring = "NCCL AllReduce (RING, SIMPLE), channels 0-1 of the launch";
  EXPECT_THAT(scopes_text(nccl_core(code::kAllReduce, 1)), HasSubstr(ring + ": waits to receive\n"));
  EXPECT_THAT(scopes_text(nccl_core(code::kAllReduce, 2)), HasSubstr(ring + ": waits to send\n"));
  EXPECT_THAT(scopes_text(nccl_core(code::kAllReduce, 3)), HasSubstr(ring + ": waits to receive and to send\n"));
  EXPECT_THAT(scopes_text(nccl_core(code::kAllReduce, 4)), testing::Not(HasSubstr("waits to")));
  const std::string tree = scopes_text(nccl_core(code::kAllGather, 1));
  EXPECT_THAT(tree, HasSubstr("NCCL AllGather (NVLS_TREE, SIMPLE), channel 0 of the launch\n"));
  EXPECT_THAT(tree, testing::Not(HasSubstr("NCCL Broadcast")));
  EXPECT_THAT(scopes_text({{{code::kNcclKernel, {}, {{{{~0U, code::kNcclKernel + 0x10}}}}}}}),
              HasSubstr("NCCL Broadcast (RING, LL)"));
}

TEST_F(GpuCoreInput, AFaultIsACrashAtItsOwnInstruction) {
  const nlohmann::json answer = answer_of("diagnose", put("theirs", core_with_fault().bytes()));
  EXPECT_EQ(answer.at("verdict"), "crash");
  EXPECT_THAT(answer.at("culprits"), testing::IsEmpty());
  EXPECT_EQ(answer.at("findings").at(0).at("summary"),
            "theirs: block 2 warp 0 hit an illegal address in store (/src/kernels.cu:10)");
  EXPECT_THAT(scopes_text(core_with_fault(0)),
              HasSubstr("an illegal address, at or before this place\n    in store (/src/kernels.cu:11)"));
}

TEST_F(GpuCoreInput, ATrapAndAWarpThatHasEndedAreFaultsToo) {
  StagedCore core = StagedCore::of_hang();
  core.blocks[1].warps[5].is_at_breakpoint = true;
  core.exception_of_exited_warp = 6;
  const std::string text = scopes_text(core);
  EXPECT_THAT(text, HasSubstr("block 1 warp 5\n    a trap\n"));
  EXPECT_THAT(
      text,
      HasSubstr("a warp on SM 8 that has since ended\n    a misaligned address\n    in store (/src/kernels.cu:10)"));
}

TEST_F(GpuCoreInput, FindsItsRankByItsNameAndNeverGuesses) {
  put_rank(0, "node_a", 40);
  put_rank(1, "node_b", 40);
  put_rank(2, "node_b", 41);
  const auto culprits_with = [&](const std::string& name) {
    put(name, core_with_fault().bytes());
    const auto culprits = answer_of("diagnose", path()).at("culprits").get<std::vector<int>>();
    std::filesystem::remove(path(name));
    return culprits;
  };
  EXPECT_THAT(culprits_with("core_1800000005_node_b_40.nvcudmp"), testing::ElementsAre(1));
  EXPECT_THAT(culprits_with("rank2.core"), testing::ElementsAre(2));
  EXPECT_THAT(culprits_with("renamed"), testing::IsEmpty());
}

TEST_F(GpuCoreInput, TheFiltersChooseRanksAndKernels) {
  for (const char* name : {"rank0.core", "rank3.core"}) put(name, StagedCore::of_hang().bytes());
  EXPECT_THAT(run_warptape({"scopes", path()}).output, HasSubstr("and 1 more, in ranks 0, 3\n"));
  EXPECT_THAT(run_warptape({"scopes", path(), "--rank", "3"}).output,
              testing::StartsWith("rank 3, exchange: block 7 warp 3\n"));
  EXPECT_THAT(run_warptape({"scopes", path(), "--name", "other*"}).output, testing::Not(HasSubstr("exchange")));
}

TEST_F(GpuCoreInput, WarpsOfSeveralCoresWithNoRankAreNotCreditedToOne) {
  StagedCore core = StagedCore::of_hang();
  put("first", core.bytes());
  core.blocks.erase(core.blocks.begin());
  put("second", core.bytes());
  EXPECT_THAT(run_warptape({"scopes", path()}).output, HasSubstr("and 1 more, in 2 core dumps\n"));
}

TEST_F(GpuCoreInput, OneFromBeforeTheRunIsNoEvidence) {
  put_rank(0, "a", 40);
  StagedCore core = core_with_fault();
  core.seconds_since_1970 = kNow - 60;
  put("core_1_a_40.nvcudmp", core.bytes());
  core.is_of_old_driver = true;
  put("core_1799999000_a_40.nvcudmp", core.bytes());
  const nlohmann::json answer = answer_of("diagnose", path());
  EXPECT_NE(answer.at("verdict"), "crash");
  EXPECT_THAT(answer.at("warp_groups"), testing::IsEmpty());
}

TEST_F(GpuCoreInput, TheAbortThatFollowsARequestedOneIsNoCrash) {
  const auto verdict_with_abort_after = [&](int64_t seconds) {
    put_rank(0, "a", 40,
             line_of(capture::ProcessEvent{.event = capture::ProcessEvent::Kind::signal,
                                           .time = (kNow + seconds) * 1'000'000'000,
                                           .signal = SIGABRT}));
    return answer_of("diagnose", path()).at("verdict");
  };
  StagedCore core = StagedCore::of_hang();
  core.seconds_since_1970 = kNow + 5;
  put("core_1_a_40.nvcudmp", core.bytes());
  EXPECT_EQ(verdict_with_abort_after(8), "inconclusive");
  EXPECT_EQ(verdict_with_abort_after(3), "crash");
  EXPECT_EQ(verdict_with_abort_after(900), "crash");
}

TEST_F(GpuCoreInput, EveryWayToStoreItGivesTheSameWarps) {
  StagedCore core = StagedCore::of_every_kind();
  const nlohmann::json usual = groups_of(core.bytes());
  EXPECT_EQ(usual.size(), 6);
  EXPECT_EQ(groups_of(compressed(core.bytes())), usual);
  EXPECT_EQ(groups_of(compressed(core.bytes(), archive_write_add_filter_zstd)), usual);
  core.is_of_old_driver = core.lists_sections_first = true;
  EXPECT_EQ(groups_of(core.bytes()), usual);
}

TEST_F(GpuCoreInput, ItMayHaveMoreSectionsThanItsHeaderCanCount) {
  const nlohmann::json groups = groups_of(StagedCore::of_hang(132).bytes());
  EXPECT_EQ(groups.at(0).at("warps").size() + groups.at(1).at("warps").size(), 132 * 8);
}

TEST_F(GpuCoreInput, OneThatIsCutIsReadUpToTheCut) {
  StagedCore core = StagedCore::of_hang();
  for (const bool lists_sections_first : {false, true}) {
    core.lists_sections_first = lists_sections_first;
    const std::string bytes = core.bytes();
    const nlohmann::json answer = answer_of("scopes", put("core", bytes.substr(0, bytes.size() * 4 / 5)));
    EXPECT_EQ(answer.at("problems").at("damaged_inputs"), 1);
    EXPECT_EQ(answer.at("warp_groups").size(), 1);
    EXPECT_GE(answer.at("warp_groups").at(0).at("warps").size(), 16);
  }
  expect_refusal_of({put("core", StagedCore::of_hang().bytes().substr(0, 9000))}, "cut short, and no warp is found");
}

TEST_F(GpuCoreInput, TheDriversOwnCoresNameTheWarpAndItsLine) {
  EXPECT_THAT(run_warptape({"scopes", "samples/core/spin.nvcudmp.gz"}).output,
              testing::StartsWith("spin.nvcudmp.gz, exchange: block 1 warp 1\n"
                                  "    in wait_for (/src/faults.cu:8)\n"
                                  "    from exchange (/src/faults.cu:17)\n"));
  const nlohmann::json answer = answer_of("diagnose", "samples/core/illegal.nvcudmp.gz");
  EXPECT_EQ(answer.at("verdict"), "crash");
  EXPECT_THAT(answer.at("findings").at(0).at("summary"),
              HasSubstr("block 1 warp 1 hit an illegal address in exchange (/src/faults.cu:14)"));
}

TEST_F(GpuCoreInput, TheDriversOwnIsReadUpToAnyCut) {
  const std::string bytes = Program({"gzip", "-dc", "samples/core/spin.nvcudmp.gz"}).wait().output;
  const auto places_in = [&](size_t size) {
    const Outcome outcome = run_warptape({"scopes", "--json", put("core", bytes.substr(0, size))});
    std::map<nlohmann::json, nlohmann::json> places;
    if (outcome.status == 2) return places;
    const nlohmann::json answer = nlohmann::json::parse(outcome.output);
    EXPECT_EQ(answer.at("problems").contains("damaged_inputs"), size != bytes.size());
    for (const nlohmann::json& group : answer.at("warp_groups")) {
      for (const nlohmann::json& warp : group.at("warps"))
        places[{warp.at("block"), warp.at("warp")}] = group.at("places");
    }
    return places;
  };
  const auto whole = places_in(bytes.size());
  std::vector<size_t> counts;
  for (size_t size = bytes.size() / 2; size < bytes.size(); size += 3'001) {
    const auto places = places_in(size);
    EXPECT_TRUE(std::ranges::includes(whole, places)) << size;
    counts.push_back(places.size());
  }
  EXPECT_TRUE(std::ranges::is_sorted(counts));
  EXPECT_THAT(counts, testing::IsSupersetOf({0, 1, 2, 3, 4, 5, 6, 7, 8}));
}

TEST_F(GpuCoreInput, NoCutGivesAWarpAnotherPlace) {
  StagedCore core = StagedCore::of_every_kind();
  core.lists_sections_first = true;
  const std::string bytes = core.bytes();
  const nlohmann::json whole = groups_of(bytes);
  for (size_t lost = 200; lost < 20'000; lost += 1'111) {
    for (const nlohmann::json& group : groups_of(bytes.substr(0, bytes.size() - lost))) {
      const auto same = std::ranges::find_if(
          whole, [&](const nlohmann::json& each) { return each.at("places") == group.at("places"); });
      ASSERT_NE(same, whole.end()) << lost;
      for (const nlohmann::json& warp : group.at("warps"))
        EXPECT_EQ(std::ranges::count(same->at("warps"), warp), 1) << lost;
    }
  }
}

}  // namespace
}  // namespace warptape::test
