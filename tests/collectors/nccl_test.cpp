// The built NCCL plugin, loaded by warptape-nccl-player.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <set>

#include "collectors/nccl_calls.hpp"
#include "support/collected_sample.hpp"
#include "support/inputs.hpp"

namespace warptape::test {
namespace {

using testing::HasSubstr;

class Nccl : public InputTest {
 protected:
  using Words = std::vector<std::string>;

  static std::string plugin() { return programs() / "libwarptape-nccl.so"; }
  static std::string scribe() { return programs() / "libwarptape_nccl_scribe.so"; }
  std::string captures() const { return path("run" + std::to_string(runs_)); }

  /// `words` are the player's, less the script.
  Program start(const std::string& script, Words variables = {}, Words words = {plugin(), "5"}) {
    ++runs_;
    words.insert(words.begin() + 2, put("script", script));
    words.insert(words.begin(), programs() / "warptape-nccl-player");
    variables.insert(variables.end(), {"WARPTAPE_DIR=" + captures(), "WARPTAPE_BLACK_BOX=off", "RANK=0",
                                       "NCCL_SCRIPT=" + path("chained")});
    // ThreadSanitizer would sleep for a second at the exit.
    variables.emplace_back("TSAN_OPTIONS=atexit_sleep_ms=0");
    return Program(words, variables);
  }

  /// Returns its messages.
  std::string run(const std::string& script, Words variables = {}, Words words = {plugin(), "5"}) {
    const Outcome outcome = start(script, std::move(variables), std::move(words)).wait();
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return outcome.errors;
  }

  Trace play(const NcclCalls& calls, Words variables = {}, int version = 5) {
    EXPECT_EQ(run(calls.finalized(), std::move(variables), {plugin(), std::to_string(version)}), "");
    return convert({captures()});
  }

  /// The names of the spans that share an arrow with it.
  static Counts linked_to(const Trace& trace, const Event& span) {
    Counts counts;
    for (const Event& other : trace.linked_to(span)) ++counts[other.name];
    return counts;
  }

  /// Those of the arguments that it has, in one text.
  static std::string args_of(const Event& span, const Words& keys) {
    std::string text = span.name;
    for (const std::string& key : keys) text += span.args.contains(key) ? " " + key + "=" + span.args.at(key) : "";
    return text;
  }

  static void expect_stalls(const std::string& scopes) {
    for (const char* stall :
         {"0: to peer 1: posting", "1: to peer 1: waiting for the GPU", "2: to peer 1: sending",
          "3: from peer 3: receiving", "4: from peer 3: flushing", "5: from peer 3: waiting for the GPU"}) {
      EXPECT_THAT(scopes,
                  HasSubstr(fmt::format(
                      "rank 0, communicator world 0000000000000abc, operation 2, channel {} at step 1 of 8", stall)));
    }
    EXPECT_EQ(scopes.find("operation 1,"), std::string::npos) << scopes;
  }

  /// Plays the script, and reads it with PyTorch's entries, which were all made just before its first call.
  /// Each is a name, a group and a count of floats.
  Words joined(const std::string& script, const std::vector<std::array<std::string, 3>>& entries) {
    run(script);
    int64_t time = convert({captures()}).named("NCCL group").at(0).start - 1'000'000;
    Words items;
    for (const auto& [name, group, count] : entries) {
      items.push_back(
          fmt::format(R"({{"profiling_name": "nccl:{}", "process_group": ["{}", ""], "state": "scheduled", )"
                      R"("collective_seq_id": {}, "time_created_ns": {}, "input_sizes": [[{}]], )"
                      R"("input_dtypes": ["Float"]}})",
                      name, group, items.size() + 1, ++time, count));
    }
    const std::string dump =
        put("rank0.json", fmt::format(R"({{"pg_config": {{}}, "entries": [{}]}})", fmt::join(items, ",")));
    Words described;
    for (const Event& each : trace_of({captures(), dump}).of("collective"))
      described.push_back(args_of(each, {"group", "communicator", "count", "peer", "state"}));
    std::ranges::sort(described);
    return described;
  }

 private:
  int runs_ = 0;
};

TEST_F(Nccl, JoinsEachCollectiveToItsChannelsAndProxyOperations) {
  const Trace trace = play(NcclCalls().run_some_of_each());
  EXPECT_EQ(trace.problems, Problems());
  const std::vector<Event> calls = trace.of("collective");
  Words described;
  for (const Event& each : calls) {
    described.push_back(args_of(each, {"sequence", "bytes", "protocol", "root", "peer"}));
    EXPECT_EQ(args_of(each, {"group", "group_size", "state"}),
              each.name + " group=world 0000000000000abc group_size=4 state=completed");
  }
  ASSERT_EQ(described, (Words{"AllReduce sequence=1 bytes=4096 protocol=SIMPLE",
                              "Broadcast sequence=2 bytes=64 protocol=LL root=2", "Send bytes=512 peer=1",
                              "Recv bytes=512 peer=3"}));
  EXPECT_EQ(linked_to(trace, calls[0]), (Counts{{"AllReduce", 2}, {"proxy receive", 2}, {"proxy send", 2}}));
  EXPECT_EQ(linked_to(trace, calls[1]), (Counts{{"Broadcast", 1}}));
  EXPECT_EQ(linked_to(trace, calls[2]), (Counts{{"Send", 1}, {"proxy send", 1}}));
  EXPECT_EQ(linked_to(trace, calls[3]), (Counts{{"proxy receive", 1}}));

  const Event send = trace.named("proxy send").at(1);
  EXPECT_EQ(send.track, "proxy / world 0000000000000abc / channel 1 to 1");
  EXPECT_EQ(args_of(send, {"operation", "steps", "bytes", "status"}),
            "proxy send operation=1 steps=2 bytes=1024 status=done");
  Words steps;
  for (const Event& each : trace.of("proxy")) {
    if (each.track.find("channel 1") != std::string::npos && each.args.contains("step") && each.number("step") == 1)
      steps.push_back(args_of(each, {"bytes"}));
  }
  EXPECT_EQ(steps, (Words{"wait for the GPU", "wait for the peer", "send bytes=512", "receive bytes=512", "flush",
                          "wait for the GPU"}));
}

TEST_F(Nccl, TheCallbacksOfRealNcclGiveEveryCallChannelAndStep) {
  EXPECT_EQ(run(read_file("samples/record/kinds_rank2.script")), "");
  const Trace trace = convert({captures()});
  EXPECT_EQ(trace.problems, Problems());
  Words described;
  Counts parts;
  for (const Event& each : trace.of("collective")) {
    if (each.args.contains("sequence")) described.push_back(args_of(each, {"sequence", "bytes", "algorithm"}));
    for (const Event& part : trace.linked_to(each)) ++parts[part.category];
  }
  std::ranges::sort(described);
  EXPECT_EQ(
      described,
      (Words{"AllGather sequence=3 bytes=16384 algorithm=RING", "AllReduce sequence=1 bytes=4194304 algorithm=RING",
             "AllReduce sequence=4 bytes=4 algorithm=TREE", "Broadcast sequence=2 bytes=4096 algorithm=RING"}));
  EXPECT_EQ(trace.of("collective").size(), 4 + 8) << "an all-to-all sends to four ranks, and receives from them";
  EXPECT_EQ(parts, (Counts{{"device", 11}, {"proxy", 20}}));
  EXPECT_EQ(trace.named("send").size() + trace.named("receive").size(), 68);
  EXPECT_TRUE(std::ranges::none_of(trace.events, &Event::unfinished));
}

TEST_F(Nccl, OperationsThatQueueOnAConnectionShareOneTrack) {
  NcclCalls calls;
  std::vector<int> queued(3);
  for (int& send : queued) send = calls.operation(calls.all_reduce(), 0, true, 1);
  for (const int send : queued) {
    calls.step(send, 0, true);
    calls.stop(send);
  }
  const std::vector<Event> sends = play(calls).named("proxy send");
  ASSERT_EQ(sends.size(), 3);
  EXPECT_EQ(sends[2].track, sends[0].track);
  EXPECT_EQ(sends[2].start, sends[1].end);
  EXPECT_GT(sends[2].number("queued_ns"), 0);
}

TEST_F(Nccl, VersionsFourToSevenGiveTheSameTrace) {
  const auto without_times = [&](int version) {
    const Trace trace = play(NcclCalls().run_some_of_each(), {}, version);
    std::multiset<std::string> lines;
    for (const Event& each : trace.events) {
      std::string line = each.name + (each.category == "host" ? "" : each.track);
      for (const auto& [key, value] : each.args) line += fmt::format(" {}={}", key, value);
      lines.insert(line);
    }
    for (const auto& [from, to] : trace.flows) lines.insert(from.name + " to " + to.name);
    return Words(lines.begin(), lines.end());
  };
  const Words oldest = without_times(4);
  EXPECT_EQ(oldest.size(), 47 + 10);
  for (const int version : {5, 6, 7}) EXPECT_EQ(without_times(version), oldest) << version;
}

TEST_F(Nccl, TwoThousandInARowGiveTwoThousand) {
  NcclCalls calls;
  for (int count = 0; count < 2000; ++count) calls.end_channel(calls.channel(calls.all_reduce(), 0));
  run(calls.finalized());
  const nlohmann::json stats = stats_of({captures()});
  EXPECT_TRUE(stats.at("problems").empty());
  // The groups, the collectives and their channels.
  ASSERT_EQ(stats.at("rows").size(), 3);
  for (const nlohmann::json& row : stats.at("rows")) {
    EXPECT_EQ(row.at("count").get<int>(), 2000) << row.dump();
    EXPECT_EQ(row.at("unfinished").get<int>(), 0);
  }
}

TEST_F(Nccl, EachLevelLeavesOutWhatIsBelowIt) {
  const NcclCalls calls = NcclCalls().run_some_of_each();
  const Trace proxy = play(calls, {"WARPTAPE_NCCL=proxy"});
  EXPECT_EQ(proxy.of("proxy").size(), 6);
  EXPECT_EQ(proxy.numbers("proxy receive", "bytes"), (std::vector<int64_t>{1024, 1024, 512}));
  const Trace collectives = play(calls, {"WARPTAPE_NCCL=collectives"});
  EXPECT_EQ(collectives.of("proxy").size(), 0);
  EXPECT_EQ(collectives.of("collective").size(), 4);
  EXPECT_EQ(collectives.of("device").size(), 4);
}

TEST_F(Nccl, ABadLevelAndAPluginThatCannotBeChainedCostOneMessageEach) {
  EXPECT_THAT(run(NcclCalls().run_some_of_each().finalized(),
                  {"WARPTAPE_NCCL=all", "WARPTAPE_NCCL_CHAIN=" + path("absent.so")}),
              testing::MatchesRegex("[^\n]*collectives, proxy, steps\n[^\n]*gets no events[^\n]*absent.so\n"));
  EXPECT_EQ(convert({captures()}).of("proxy").size(), 36);
}

// After every script, the player also tries stale and damaged forms of its first hundred handles.
TEST_F(Nccl, StaleAndForeignHandlesChangeNoOtherOperation) {
  NcclCalls calls;
  const int task = calls.all_reduce();
  const int stale = calls.transfer(task, 0, true, 1);
  const int active = calls.operation(task, 1, true, 1);
  calls.step(stale, 1, true);
  calls.stop(stale);
  calls.step(-active, 0, true);
  calls.stop(-active);
  calls.transfer(-task, 2, true, 1);
  const Trace trace = play(calls);
  Words operations;
  for (const Event& each : trace.named("proxy send"))
    operations.push_back(args_of(each, {"operation", "bytes", "status"}));
  ASSERT_EQ(operations,
            (Words{"proxy send operation=1 bytes=512 status=done", "proxy send operation=1 bytes=0 status=posting",
                   "proxy send operation=0 bytes=512 status=done"}));
  EXPECT_EQ(trace.named("proxy send")[2].number("for_pid"), getpid());
  EXPECT_EQ(trace.named("send").size(), 2);
  EXPECT_EQ(linked_to(trace, trace.only("AllReduce")), (Counts{{"proxy send", 2}}));
}

TEST_F(Nccl, WhatRepeatsIsDrawnOnceAndWhatNeverStopsIsLeftOut) {
  NcclCalls calls;
  const int task = calls.all_reduce();
  calls.collnet_operation(task);
  // While the network refuses, NCCL starts a receive anew, and repeats a send's state.
  const int receive = calls.operation(task, 0, false, 1);
  for (const size_t stages : {0, 0, 4}) calls.step(receive, 0, false, stages);
  calls.stop(receive);
  const int send = calls.operation(task, 0, true, 1);
  const int step = calls.step(send, 0, true, 2);
  for (const int state : {nccl::kSendPeerWait, nccl::kSendWait, nccl::kSendWait}) calls.state(step, state, "512");
  calls.stop(send);
  calls.end_channel(calls.channel(task, 0));
  const Trace trace = play(calls);
  Words spans;
  for (const Event& each : trace.of("proxy")) spans.push_back(args_of(each, {"bytes", "unfinished"}));
  EXPECT_EQ(spans, (Words{"proxy receive bytes=512", "receive bytes=512", "flush", "wait for the GPU",
                          "proxy send bytes=512", "wait for the GPU", "wait for the peer"}));
  EXPECT_EQ(trace.problems, (Problems{{"span_ends_lost", 1}}));
}

TEST_F(Nccl, StepsKeepTheirNumbersPastTheBitsOfAHandle) {
  NcclCalls calls;
  const int send = calls.operation(calls.all_reduce(), 0, true, 2000);
  for (const int number : {0, 500, 1000, 1500, 1999}) calls.step(send, number, true);
  calls.stop(send);
  EXPECT_EQ(play(calls).numbers("send", "step"), (std::vector<int64_t>{0, 500, 1000, 1500, 1999}));
}

TEST_F(Nccl, OperationsPastItsTableAreCounted) {
  NcclCalls calls;
  const int task = calls.all_reduce();
  for (int count = 0; count < 4096 + 3; ++count) calls.operation(task, 0, true, 1);
  run(calls.finalized());
  EXPECT_EQ(stats_of({captures(), "--name", "AllReduce"}).at("problems").dump(), R"({"proxy_operations_lost":3})");
}

TEST_F(Nccl, ADumpInAHangShowsWhereEachProxyOperationStands) {
  const Program job = start(NcclCalls().hang().left_open());
  ASSERT_TRUE(job.says("played"));
  const Outcome dump = run_warptape({"dump", captures()});
  EXPECT_EQ(dump.status, 0) << dump.errors;
  EXPECT_THAT(dump.output, HasSubstr(R"(AllReduce number 2 of group "world 0000000000000abc" is started)"));
  expect_stalls(dump.output);
  const auto stalled =
      nlohmann::json::parse(run_warptape({"scopes", "--json", captures()}).output).at("proxy_operations");
  ASSERT_EQ(stalled.size(), 6);
  std::string counters;
  for (const char* key : {"direction", "bytes", "posted", "ready", "transmitted", "received", "flushed", "done"})
    counters += stalled.at(2).at(key).dump() + " ";
  EXPECT_EQ(counters, R"("send" 512 2 2 1 0 0 1 )");
}

// These are the settings of `record --flight`.
TEST_F(Nccl, AStallDumpsByItself) {
  const Program job =
      start(NcclCalls().hang().left_open(), {"WARPTAPE_KEEP=last", "WARPTAPE_NCCL=proxy", "WARPTAPE_TIMEOUT_MS=300"});
  ASSERT_TRUE(job.says("NCCL's communicator abc has made no progress in 300 ms"));
  expect_stalls(run_warptape({"scopes", captures()}).output);
}

TEST_F(Nccl, ACollectiveWhoseKernelNeverStartsIsAStall) {
  NcclCalls calls;
  calls.end_channel(calls.channel(calls.all_reduce(), 0));
  calls.all_reduce();
  EXPECT_TRUE(start(calls.left_open(), {"WARPTAPE_TIMEOUT_MS=300"}).says("has made no progress in 300 ms"));
}

TEST_F(Nccl, AnOldNcclCostsOneMessage) {
  EXPECT_THAT(run(NcclCalls().run_some_of_each().finalized(), {}, {plugin(), "1"}),
              testing::MatchesRegex("[^\n]*older than 2.27[^\n]*\n"));
}

// PyTorch aborts a communicator when it times out, and the dump may come only after that.
TEST_F(Nccl, TheOperationsOfAnAbortedCommunicatorStayAsTheyStood) {
  const Program job = start(NcclCalls().hang().finalized() + "1 init 1000 5 4 4 0 other\n",
                            {"WARPTAPE_KEEP=last", "WARPTAPE_NCCL=proxy"});
  ASSERT_TRUE(job.says("played"));
  expect_stalls(run_warptape({"dump", captures()}).output);
}

TEST_F(Nccl, AChainedPluginGetsEveryCallbackWithItsOwnHandles) {
  // A script of one thread has one order. The scribe writes down what it gets, and each line starts with a thread.
  std::string script = NcclCalls().run_some_of_each().finalized();
  for (size_t at = 0; (at = script.find("\n2 ", at)) != std::string::npos;) script[++at] = '1';
  const auto without_threads = [](const std::string& text) {
    Words lines;
    std::istringstream words(text);
    for (std::string thread, line; words >> thread && std::getline(words, line);)
      lines.push_back(line.substr(0, line.find_last_not_of(' ') + 1));
    return lines;
  };
  // What only the other plugin asks for stays out of the trace.
  EXPECT_EQ(run(script, {"WARPTAPE_NCCL_CHAIN=" + scribe(), "WARPTAPE_NCCL=collectives"}, {plugin(), "7"}), "");
  EXPECT_EQ(convert({captures()}).events.size(), 3 + 4 + 4) << "groups, collectives and channels";
  Words given = without_threads(read_file(path("chained0")));
  // The player's stale handles come last.
  const Words wanted = without_threads(script);
  given.resize(wanted.size());
  EXPECT_EQ(given, wanted);
}

TEST_F(Nccl, AChainKeepsTheHandlesOfWhatIsStillOpen) {
  NcclCalls calls;
  const int task = calls.all_reduce();
  const int slow = calls.operation(task, 0, true, 1);
  // These are more than it has room for, and never stop.
  const int busy = calls.operation(task, 1, true, 1);
  for (int count = 0; count < 1 << 18; ++count) calls.step(busy, 0, true, 0);
  calls.stop(slow);
  run(calls.finalized(), {"WARPTAPE_NCCL_CHAIN=" + scribe()});
  EXPECT_FALSE(convert({captures()}).named("proxy send").at(0).unfinished());
}

// The plugin knows RCCL by the name of the library that its logger is in.
TEST_F(Nccl, RcclsCountersReplaceThoseOfTheSteps) {
  NcclCalls calls;
  const int send = calls.operation(calls.all_reduce(), 1, true, 4, "2748 41 8");
  calls.step(send, 0, true);
  // Each is a counter, flags and a value. Flag 2 leaves the counter as it is.
  for (const char* update : {"0 1 6", "1 0 4", "5 1 4", "7 1 2", "7 3 8", "3 1 9"})
    calls.state(send, nccl::kRcclProxyDiagUpdate, update);
  std::filesystem::copy_file(scribe(), path("librccl.so.1"));
  Program job = start(calls.left_open(), {"WARPTAPE_NCCL_CHAIN=" + scribe()}, {plugin(), "6", path("librccl.so.1")});
  ASSERT_TRUE(job.says("played"));
  EXPECT_THAT(run_warptape({"dump", captures()}).output,
              HasSubstr("operation 41, channel 1: to peer 1: sending at step 2 of 8"));
  EXPECT_THAT(job.kill().output,
              HasSubstr("communicator abc operation 41 channel 1 send to peer 1: sending; of 8 steps: "
                        "posted 6 ready 4 transmitted 4 received 0 flushed 0 done 2; 512 bytes"));
  // The chained plugin did not ask for the counters, but has a dump function of its own.
  const std::string chained = read_file(path("chained0"));
  EXPECT_EQ(chained.find(" state 4 31 "), std::string::npos);
  EXPECT_THAT(chained, HasSubstr(" dump 1\n"));

  // To NVIDIA's library those numbers mean something else.
  const Program other = start(calls.left_open(), {}, {plugin(), "6", scribe()});
  EXPECT_TRUE(other.says("operation 1 channel 1 send to peer 1: posting; of 4 steps: posted 1 ready 1"));
}

TEST_F(Nccl, TorchrunsAgentWritesNoCapture) {
  // The player's first argument stands where Python has its script.
  std::filesystem::create_symlink(plugin(), path("torchrun"));
  run(NcclCalls().finalized(), {}, {path("torchrun"), "5"});
  EXPECT_FALSE(std::filesystem::exists(captures()));
  run(NcclCalls().finalized(), {"TORCHELASTIC_RUN_ID=forked"}, {path("torchrun"), "5"});
  EXPECT_EQ(files_in(captures(), ".wtape").size(), 1);
}

TEST_F(Nccl, EachOfPyTorchsEntriesIsJoinedOnceToItsCallAndKernel) {
  const Trace trace = trace_of(
      {put("run/rank0.wtape", CollectedSample().capture()), put("run/rank0.json", CollectedSample::flight_dump())});
  EXPECT_EQ(trace.problems, Problems());
  const std::vector<Event> calls = trace.of("collective");
  Words described;
  for (const Event& each : calls) {
    described.push_back(fmt::format("{} at {} us: {}", args_of(each, {"sequence", "state", "algorithm", "times"}),
                                    (each.start - CollectedSample::kStart) / 1000, each.track));
  }
  ASSERT_EQ(described,
            (Words{"nccl:all_reduce sequence=1 state=completed algorithm=RING at 1100 us: collectives",
                   "nccl:all_reduce sequence=2 state=completed algorithm=RING at 2100 us: collectives",
                   "AllReduce sequence=3 state=completed algorithm=RING at 3100 us: collectives",
                   "nccl:all_to_all sequence=3 state=completed algorithm=RING at 4100 us: collectives",
                   "nccl:all_reduce_barrier sequence=4 state=started algorithm=RING at 5110 us: collectives"}));
  for (size_t index = 0; index < 3; ++index)
    EXPECT_EQ(linked_to(trace, calls[index]),
              (Counts{{"AllReduce", 1}, {"ncclDevKernel_Generic", 1}, {"proxy send", 1}}));
  EXPECT_EQ(linked_to(trace, calls[3]), (Counts{{"Send", 1}, {"ncclDevKernel_Generic", 1}, {"proxy send", 1}}));
  EXPECT_EQ(linked_to(trace, calls[4]), (Counts{{"AllReduce", 1}, {"proxy send", 1}}));
  const Event channel = trace.of("device").at(0);
  EXPECT_EQ(channel.track, "GPU 0 / NCCL 0000000000000abc / channel 0");
  EXPECT_EQ(channel.start, CollectedSample::kStart + 1'110'000);
  EXPECT_EQ(channel.end - channel.start, 180'000);
}

TEST_F(Nccl, EntriesOfSeveralThreadsFindTheCallsOfTheirSizeAndGroup) {
  std::string script = "1 init 1 10 2 2 0 a\n1 init 2 11 2 2 0 b\n";
  int handle = 2;
  for (const auto& [context, count] : {std::pair(1, 100), {2, 8}, {1, 200}, {2, 9}, {1, 64}, {2, 64}}) {
    script +=
        fmt::format("1 start {0} {1} 1 0\n1 start {0} {2} 2 {1} AllReduce {3} 0 ncclFloat32 1 RING LL\n1 stop {1}\n",
                    context, handle + 1, handle + 2, count);
    handle += 2;
  }
  std::vector<std::array<std::string, 3>> entries;
  Words wanted;
  for (const auto& [group, count] :
       {std::pair("a", "100"), {"a", "200"}, {"a", "64"}, {"b", "64"}, {"b", "8"}, {"b", "9"}}) {
    entries.push_back({"all_reduce", group, count});
    wanted.push_back(fmt::format(
        "nccl:all_reduce group={0} communicator={0} 000000000000000{0} count={1} state=scheduled", group, count));
  }
  EXPECT_EQ(joined(script + "1 finalize 1\n1 finalize 2\n", entries), wanted);
}

TEST_F(Nccl, AnEntryThatHadEndedTakesNoCall) {
  NcclCalls calls;
  calls.all_reduce();
  run(calls.finalized());
  const int64_t before = convert({captures()}).only("NCCL group").start - 2'000'000'000;
  const std::string dump = put(
      "rank0.json",
      fmt::format(
          R"({{"pg_config": {{}}, "entries": [{{"profiling_name": "nccl:all_reduce", "process_group": ["0", ""], )"
          R"("state": "completed", "collective_seq_id": 1, "time_created_ns": {}, "time_discovered_completed_ns": {}}}]}})",
          before, before + 1000));
  EXPECT_FALSE(trace_of({captures(), dump}).only("nccl:all_reduce").args.contains("communicator"));
}

TEST_F(Nccl, EachMemberOfABatchGetsItsOwnCall) {
  NcclCalls calls;
  calls.end_channel(calls.channel(
      calls.launch(nccl::kPointToPoint, {"Send ncclFloat32 8 1 1", "Send ncclFloat32 8 2 1", "Recv ncclFloat32 8 1 1"}),
      0));
  const std::string of_world = " group=0 communicator=world 0000000000000abc count=8 peer=";
  EXPECT_EQ(
      joined(calls.finalized(),
             {{"send 0->1", "0", "8"}, {"recv 0<-1", "0", "8"}, {"send 0->2", "0", "8"}, {"coalesced", "0", "0"}}),
      (Words{"nccl:coalesced group=0 state=completed", "nccl:recv 0<-1" + of_world + "1 state=completed",
             "nccl:send 0->1" + of_world + "1 state=completed", "nccl:send 0->2" + of_world + "2 state=completed"}));
}

}  // namespace
}  // namespace warptape::test
