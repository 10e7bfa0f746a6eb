// How PyTorch's flight entries are joined to NCCL's calls.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "collectors/nccl_plugin.hpp"
#include "support/collected_sample.hpp"

namespace warptape::test {
namespace {

class NcclJoins : public Nccl {
 protected:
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
};

TEST_F(NcclJoins, EachOfPyTorchsEntriesIsJoinedOnceToItsCallAndKernel) {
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

TEST_F(NcclJoins, EachGpuOfAProcessKeepsItsOwnKernels) {
  constexpr u64 kAt = 8 * CollectedSample::kMs;
  CollectedSample sample;
  sample.events.clear();
  // Both kernels are launched before either is reported. That of GPU 1 takes twice as long.
  for (const u32 gpu : {0, 1}) {
    sample.put(kAt + gpu, capture::ApiCall{kAt + gpu, kAt + 10, gpu + 1, sample.text("cuLaunchKernelEx"), 1});
    capture::NcclTask task{gpu + 1, gpu + 5, {capture::Wide::of(0xabc), 0, 8, gpu + 1}, 1, sample.text("AllReduce")};
    task.member = {gpu + 7, gpu + 1};
    task.flags = capture::NcclTask::kLacksChannels;
    sample.put(kAt + 100 + gpu, task);
    sample.put(kAt + 9000, capture::GpuWork{kAt + 1000, kAt + 2000 + u64{1000} * gpu, gpu + 1, 0,
                                            sample.text("ncclDevKernel_Generic"), gpu, 7, capture::GpuWork::kIsKernel});
  }
  Words described;
  for (const Event& each : trace_of({put("run/rank0.wtape", sample.capture())}).of("collective"))
    described.push_back(fmt::format("{}: {} of {} ns", each.process, each.name, each.end - each.start));
  EXPECT_THAT(described, testing::UnorderedElementsAre("rank 6: AllReduce of 1000 ns", "rank 7: AllReduce of 2000 ns"));
}

/// Adds a broadcast whose channel runs for 2 µs from `at`.
void put_broadcast(CollectedSample& sample, u32 id, u64 at) {
  using capture::Wide;
  sample.put(at - 100'000, capture::NcclTask{id, id, {Wide::of(0xabc), 0, 2, 1}, id, sample.text("Broadcast")});
  sample.put(at + 9000, capture::NcclChannelBegin{id, id, 0, Wide::of(CollectedSample::kGpuAhead + at)});
  sample.put(at + 9001, capture::NcclChannelEnd{id, Wide::of(CollectedSample::kGpuAhead + at + 2000)});
}

void put_short_kernel(CollectedSample& sample, u32 id, u64 at) {
  sample.put(at + 200'000, capture::GpuWork{at, at + 4000, id, 0, sample.text("ncclDevKernel_Generic"), 0, 7,
                                            capture::GpuWork::kIsKernel});
}

TEST_F(NcclJoins, AShortKernelFindsItsCallThoughTheirClocksDiffer) {
  for (const int64_t offset : {-40'000, -6000, -1000, 4000, 40'000}) {
    CollectedSample sample;
    sample.events.clear();
    for (u32 id = 1; id <= 3; ++id) {
      put_broadcast(sample, id, id * CollectedSample::kMs);
      put_short_kernel(sample, id, id * CollectedSample::kMs + offset);
    }
    const Trace trace = trace_of({put("run/rank0.wtape", sample.capture())});
    ASSERT_EQ(trace.of("collective").size(), 3) << offset;
    for (const Event& call : trace.of("collective"))
      EXPECT_EQ(linked_to(trace, call), (Counts{{"Broadcast", 1}, {"ncclDevKernel_Generic", 1}})) << offset;
  }
}

TEST_F(NcclJoins, AKernelWithNoCallDoesNotTakeItsNeighboursOrAFarOne) {
  constexpr u64 kMs = CollectedSample::kMs;
  CollectedSample sample;
  sample.events.clear();
  put_broadcast(sample, 1, kMs);
  put_short_kernel(sample, 1, kMs - 1000);
  put_short_kernel(sample, 2, kMs + 6000);
  put_broadcast(sample, 3, 3 * kMs);
  put_short_kernel(sample, 4, 4 * kMs);
  Words names;
  for (const Event& each : trace_of({put("run/rank0.wtape", sample.capture())}).of("collective"))
    names.push_back(each.name);
  EXPECT_EQ(names, (Words{"Broadcast", "ncclDevKernel_Generic", "Broadcast", "ncclDevKernel_Generic"}));
}

TEST_F(NcclJoins, OfTwoKernelsThatMissACallTheNearerGetsIt) {
  constexpr u64 kMs = CollectedSample::kMs;
  CollectedSample sample;
  sample.events.clear();
  put_broadcast(sample, 1, kMs);
  put_short_kernel(sample, 1, kMs - 30'000);
  put_short_kernel(sample, 2, kMs + 4000);
  const Trace trace = trace_of({put("run/rank0.wtape", sample.capture())});
  ASSERT_EQ(trace.of("collective").size(), 2);
  EXPECT_EQ(trace.of("collective")[0].name, "ncclDevKernel_Generic");
  EXPECT_EQ(trace.of("collective")[1].end - trace.of("collective")[1].start, 8000);
}

TEST_F(NcclJoins, ReplaysThatWereLaunchedAheadGetTheirOwnKernels) {
  using capture::NcclTask;
  constexpr u64 kMs = CollectedSample::kMs;
  for (const std::string function : {"AllReduce", "Send"}) {
    CollectedSample sample;
    sample.events.clear();
    const auto put_task = [&](u32 id, u64 at, const std::string& name, u32 flags) {
      NcclTask task{id, id, {capture::Wide::of(0xabc), 0, 2, 1}, 0, sample.text(name.c_str())};
      task.member = {1, 1};
      task.flags = flags | NcclTask::kLacksChannels;
      sample.put(at, task);
      sample.put(at + 300'000, capture::NcclCompleted{{id, task.communicator.hash, 1}});
    };
    put_task(1, kMs / 2, "Broadcast", NcclTask::kIsCall);
    // The graph is launched three times before the first replay runs. NCCL reports each replay just before its kernel.
    for (u32 id = 2; id <= 4; ++id)
      sample.put(kMs + id, capture::ApiCall{kMs + id, kMs + id, id, sample.text("cudaGraphLaunch"), 1});
    for (u32 id = 2; id <= 4; ++id) {
      put_task(id, id * kMs - 100'000, function, NcclTask::kIsReplay);
      put_short_kernel(sample, id, id * kMs);
    }
    const Trace trace = trace_of({put("run/rank0.wtape", sample.capture())});
    EXPECT_EQ(trace.of("collective").size(), 4) << function;
    for (const Event& replay : trace.named(function)) EXPECT_EQ(replay.end - replay.start, 4000) << function;
  }
}

TEST_F(NcclJoins, TheCollectorsOfAProcessTakePyTorchsRank) {
  capture::Notes notes;
  notes.processes = {{.writer = "test", .rank = 5, .host_time = 1, .wall_time = CollectedSample::kStart + 1}};
  notes.launches = {{1, capture::LaunchKind::collector, "PyTorch"}};
  notes.endings = {{2}};
  const Trace trace = trace_of({put("run/nccl.wtape", CollectedSample().capture()),
                                put("run/torch.wtape", capture::file_header() + seal(encode(notes, 1, 2))),
                                put("run/rank5.json", CollectedSample::flight_dump())});
  EXPECT_EQ(trace.of("collective").size(), 5);
  for (const Event& each : trace.events) EXPECT_EQ(each.process, "rank 5") << each.name;
}

TEST_F(NcclJoins, EntriesOfSeveralThreadsFindTheCallsOfTheirSizeAndGroup) {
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

TEST_F(NcclJoins, EqualCallsThatAreReportedLateKeepTheOrderOfTheirEntries) {
  NcclCalls calls;
  for (int count = 0; count < 3; ++count)
    calls.end_channel(calls.channel(calls.launch(nccl::kPointToPoint, {"Send ncclFloat32 8 1 1"}), 0));
  const std::array<std::string, 3> send = {"send 0->1", "0", "8"};
  const std::array<std::string, 3> closer = {"coalesced", "0", "0"};
  joined(calls.finalized(), {send, closer, send, closer, send, closer});
  const Trace trace = trace_of({captures(), path("rank0.json")});
  const std::vector<Event> sends = trace.named("nccl:send 0->1");
  const std::vector<Event> batches = trace.named("nccl:coalesced");
  ASSERT_EQ(sends.size(), 3);
  ASSERT_EQ(batches.size(), 3);
  for (size_t index = 0; index < 3; ++index) EXPECT_EQ(batches[index].start, sends[index].start);

  const std::array<std::string, 3> reduce = {"all_reduce", "0", "64"};
  std::filesystem::remove_all(captures());
  std::string script = "1 init 1 10 2 2 0 a\n";
  for (int group = 2; group < 8; group += 2) {
    script += fmt::format("1 start 1 {0} 1 0\n1 start 1 {1} 2 {0} AllReduce 64 0 ncclFloat32 1 RING LL\n1 stop {0}\n",
                          group, group + 1);
  }
  joined(script + "1 finalize 1\n", {reduce, reduce, reduce});
  EXPECT_THAT(trace_of({captures(), path("rank0.json")}).numbers("nccl:all_reduce", "sequence"),
              testing::ElementsAre(1, 2, 3));
}

TEST_F(NcclJoins, ALongQueueOfLateCallsFindsAllItsEntries) {
  constexpr size_t kCalls = 200;
  NcclCalls calls;
  for (size_t count = 0; count < kCalls; ++count)
    calls.end_channel(calls.channel(calls.launch(nccl::kPointToPoint, {"Send ncclFloat32 8 1 1"}), 0));
  EXPECT_EQ(joined(calls.finalized(), std::vector<std::array<std::string, 3>>(kCalls, {"send 0->1", "0", "8"})),
            Words(kCalls, "nccl:send 0->1 group=0 communicator=world 0000000000000abc count=8 peer=1 state=completed"));
}

TEST_F(NcclJoins, AnEntryThatHadEndedTakesNoCall) {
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

TEST_F(NcclJoins, EachMemberOfABatchGetsItsOwnCall) {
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
