// What only a GPU has: lanes, streams, graphs and separate compilation. This file is built with -rdc.
#include <set>

#include "support/kernel_test.hpp"

namespace warptape::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;
using testing::UnorderedElementsAre;

using Cuda = KernelTest;

__global__ void lanes(Probe probe) {
  const u32 lane = platform::lane_index();
  auto picked = probe.open(per_warp(31));
  WARPTAPE_MARK(picked, "picked", value(lane), peer(platform::processor()));
  if (lane == 5 || lane == 9) {
    auto own = probe.open(per_thread());
    WARPTAPE_SCOPE(own, "diverged", peer(lane));
    spin(u64{1000} * lane);
  }
}

TEST_F(Cuda, AnyLaneCanRecord) {
  TestSession session(settings_for(kBackend));
  lanes<<<1, dim3(4, 4, 4)>>>(session.probe("kernel"));
  wait_for_kernels();
  const Trace trace = session.finish();
  EXPECT_THAT(trace.numbers("picked", "value"), ElementsAre(31, 31));
  EXPECT_EQ(trace.numbers("picked", "sm"), trace.numbers("picked", "peer"));
  EXPECT_THAT(channels_of(trace.named("diverged")),
              UnorderedElementsAre("block 0 warp 0 lane 5", "block 0 warp 0 lane 9", "block 0 warp 1 lane 5",
                                   "block 0 warp 1 lane 9"));
}

// As in NCCL: the probe stands in a variable, the channel in shared memory, and the functions take no argument.
__device__ Probe standing;
__shared__ ParkedChannel parked[2];

template <int kNumber>
__device__ __noinline__ void table_function() {
  auto channel = resume(parked[platform::warp_index()]);
  WARPTAPE_SCOPE(channel, "called", value(kNumber));
}

__device__ void (*table[])() = {table_function<10>, table_function<11>};

__global__ void dispatch(int function) {
  standing.open().park(parked[platform::warp_index()]);
  table[function]();
  resume(parked[platform::warp_index()]).close();
}

TEST_F(Cuda, AFunctionTableReachesAParkedChannel) {
  TestSession session(settings_for(kBackend));
  const Probe probe = session.standing_probe("dispatch");
  gpu::check(cudaMemcpyToSymbol(standing, &probe, sizeof probe));
  for (const int function : {1, 0}) dispatch<<<1, 64>>>(function);
  wait_for_kernels();
  const Trace trace = session.finish();
  EXPECT_THAT(trace.numbers("called", "value"), ElementsAre(11, 11, 10, 10));
  EXPECT_THAT(trace.numbers("dispatch", "channels"), ElementsAre(2, 2));
}

struct Meets {
  u32* arrived;
  u32 expected;
  __device__ void operator()(Probe probe) const {
    auto channel = probe.open();
    WARPTAPE_SCOPE(channel, "meet");
    if (platform::lane_index() == 0) atomicAdd(arrived, 1);
    wait_for(arrived, expected);
  }
};

TEST_F(Cuda, LaunchesThatOverlapGetTracksOfTheirOwn) {
  TestSession session(settings_for(kBackend));
  const auto arrived = gpu::allocate<u32>(1);
  const std::array streams = {gpu::make_stream(), gpu::make_stream(), gpu::make_stream()};
  for (const auto& stream : streams)
    launch(Meets{arrived.get(), 3 * 100}, session.probe("same", stream.get()), {50}, 2, stream.get());
  wait_for_kernels();
  const Trace trace = session.finish();
  const std::vector<std::string> labels = channels_of(trace.named("meet"));
  EXPECT_THAT(std::set<std::string>(labels.begin(), labels.end()), SizeIs(300));
  EXPECT_THAT(trace.numbers("same", "channels"), ElementsAre(100, 100, 100));
}

struct ReadsIteration {
  const u32* iteration;
  __device__ void operator()(Probe probe) const {
    auto channel = probe.open();
    WARPTAPE_SCOPE(channel, "work", step(*iteration));
  }
};

__global__ void advance(u32* iteration) { ++*iteration; }

TEST_F(Cuda, EachReplayOfAGraphIsToldApartAndObeysTheSwitch) {
  Settings settings = settings_for(kBackend);
  settings.recording = Recording::stopped;
  TestSession session(settings);
  const auto iteration = gpu::allocate<u32>(1);
  const auto stream = gpu::make_stream();
  const Group group = session.group("world", {0}, 0);
  const gpu::Graph graph = gpu::capture_graph(stream.get(), [&] {
    const Collective op = session.collective("all_reduce", group, {}, {}, stream.get());
    launch(ReadsIteration{iteration.get()}, op.probe("node"), {40}, 4, stream.get());
    // The drain and the clock both work while the capture is open.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    session.flush();
    advance<<<1, 1, 0, stream.get()>>>(iteration.get());
  });
  EXPECT_EQ(graph.nodes, 2);
  for (int replay = 0; replay < 15; ++replay) {
    if (replay == 10) session.start(stream.get());
    graph.replay(stream.get());
    if (replay == 12) session.stop(stream.get());
  }
  wait_for_kernels();
  const Trace trace = session.finish();
  EXPECT_THAT(trace.numbers("node", "channels"), ElementsAre(160, 160, 160));
  EXPECT_THAT(trace.numbers("all_reduce", "replay"), ElementsAre(0, 1, 2));
  EXPECT_THAT(trace.flows, SizeIs(3));
  const std::vector<Event> replays = trace.named("node");
  for (const Event& work : trace.named("work")) EXPECT_TRUE(replays.at(work.number("step") - 10).contains(work));
  graph.replay(stream.get());
  wait_for_kernels();
}

TEST_F(Cuda, ReplaysBackToBackAreToldApart) {
  TestSession session(settings_for(kBackend));
  const auto iteration = gpu::allocate<u32>(1);
  const auto stream = gpu::make_stream();
  const gpu::Graph graph = gpu::capture_graph(stream.get(), [&] {
    launch(ReadsIteration{iteration.get()}, session.probe("node", stream.get()), {100}, 1, stream.get());
  });
  for (int replay = 0; replay < 200; ++replay) graph.replay(stream.get());
  wait_for_kernels();
  EXPECT_THAT(session.finish().numbers("node", "channels"), testing::AllOf(SizeIs(200), Each(100)));
}

__global__ void records_in_one_block(Probe probe, const u32* iteration) {
  if (blockIdx.x != *iteration) return;
  auto channel = probe.open();
  WARPTAPE_SCOPE(channel, "work");
}

TEST_F(Cuda, ReplaysThatCannotBeToldApartAreInDoubt) {
  TestSession session(settings_for(kBackend));
  const auto iteration = gpu::allocate<u32>(1);
  const auto stream = gpu::make_stream();
  const Probe for_one_launch = session.probe("same warps");
  const gpu::Graph graph = gpu::capture_graph(stream.get(), [&] {
    launch(ReadsIteration{iteration.get()}, for_one_launch, {100}, 1, stream.get());
    records_in_one_block<<<8, 32, 0, stream.get()>>>(session.probe("other warps", stream.get()), iteration.get());
    advance<<<1, 1, 0, stream.get()>>>(iteration.get());
  });
  for (int replay = 0; replay < 8; ++replay) graph.replay(stream.get());
  wait_for_kernels();
  const Trace trace = session.finish();
  EXPECT_THAT(trace.named("work"), SizeIs(8 * 101));
  EXPECT_THAT(trace.numbers("same warps", "may_be_several"), ElementsAre(1));
  EXPECT_THAT(trace.named("other warps"),
              testing::AnyOf(SizeIs(8), testing::Contains(testing::Field(
                                            &Event::args, testing::Contains(testing::Key("may_be_several"))))));
}

TEST_F(Cuda, AFlushPacksWhatManyClosedRingsHold) {
  TestSession session(settings_for(kBackend));
  const auto iteration = gpu::allocate<u32>(1);
  for (int round = 0; round < 6; ++round) {
    launch(ReadsIteration{iteration.get()}, session.probe("kernel"), {gpu::processors()}, round % 2 == 0 ? 16 : 4);
    wait_for_kernels();
    EXPECT_TRUE(session.flush());
  }
  const Trace trace = session.finish();
  EXPECT_THAT(trace.named("work"), SizeIs(60 * gpu::processors()));
  EXPECT_THAT(trace.problems, IsEmpty());
}

TEST_F(Cuda, AKernelLiesWithinItsStatedErrorOfTheHostCodeAroundIt) {
  TestSession session(settings_for(kBackend));
  const auto iteration = gpu::allocate<u32>(1);
  auto host = session.host_probe().open();
  for (int round = 0; round < 20; ++round) {
    WARPTAPE_SCOPE(host, "launch and wait");
    launch(ReadsIteration{iteration.get()}, session.probe("kernel"));
    wait_for_kernels();
  }
  host.close();
  const Trace trace = session.finish();
  const std::vector<Event> calls = trace.named("launch and wait");
  const std::vector<Event> kernels = trace.named("kernel");
  ASSERT_THAT(kernels, SizeIs(20));
  for (size_t round = 0; round < kernels.size(); ++round) {
    EXPECT_GE(kernels[round].start + kernels[round].number("clock_error_ns"), calls.at(round).start);
    EXPECT_LE(kernels[round].end - kernels[round].number("clock_error_ns"), calls.at(round).end);
  }
  EXPECT_THAT(trace.other_data, testing::HasSubstr(R"("uuid":"GPU-)"));
}

__global__ void __launch_bounds__(1024, 2) fills_the_gpu(Probe probe, u32* arrived, u32* state) {
  auto channel = probe.open();
  WARPTAPE_SCOPE(channel, "stuck", peer(1));
  __syncthreads();
  if (threadIdx.x == 0) {
    if (atomicAdd(arrived, 1) == gridDim.x - 1) platform::store_release(state, 1);
    wait_for(state, 2);
  }
  __syncthreads();
}

TEST_F(Cuda, AFlushWorksWhileEveryWarpSlotHangs) {
  int blocks_each = 0;
  gpu::check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_each, fills_the_gpu, 1024, 0));
  const u32 blocks = blocks_each * gpu::processors();
  const auto arrived = gpu::allocate<u32>(1);
  const auto state = shared_word();
  TestSession session(settings_for(kBackend));
  fills_the_gpu<<<blocks, 1024>>>(session.probe("kernel"), arrived.get(), state.get());
  wait_for(state.get(), 1);
  std::this_thread::sleep_for(std::chrono::milliseconds(600));
  const Trace trace = session.flushed();
  platform::store_release(state.get(), 2);
  wait_for_kernels();
  EXPECT_THAT(trace.named("stuck"),
              testing::AllOf(SizeIs(blocks * 32), Each(testing::Property(&Event::unfinished, true))));
  EXPECT_THAT(trace.problems, IsEmpty());
}

}  // namespace
}  // namespace warptape::test
