// Flight entries and dumps where it takes a GPU: events, graphs, and lanes that wait on different peers.
#include "support/kernel_test.hpp"

namespace warptape::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::SizeIs;

class GpuFlight : public KernelTest {
 protected:
  static std::vector<Entry> entries_after(const Session& session, const Collective& op) {
    std::vector<Entry> entries;
    while (const auto entry = session.entry(op.id() + 1 + entries.size())) entries.push_back(*entry);
    return entries;
  }
};

__global__ void plain_kernel(const u32* release, u64 ns) {
  wait_for(release, 1);
  spin(ns);
}

struct Replayed {
  const u32* release;

  __device__ void operator()(Probe probe) const {
    auto channel = probe.open();
    WARPTAPE_SCOPE(channel, "work");
    wait_for(release, 1);
    spin(50'000);
  }
};

TEST_F(GpuFlight, EventsTimeAKernelThatRecordsNothing) {
  TestSession session(settings_for(kBackend));
  const auto stream = gpu::make_stream();
  const auto release = shared_word();
  const Group group = session.group("world", {0}, 0);
  release[0] = 1;
  plain_kernel<<<1, 1>>>(release.get(), 0);
  wait_for_kernels();
  release[0] = 0;
  std::vector<Collective> ops;
  for (int round = 0; round < 20; ++round) {
    const Collective& op = ops.emplace_back(session.collective("all_reduce", group, {}, {}, stream.get()));
    op.enqueue_start();
    plain_kernel<<<1, 1, 0, stream.get()>>>(release.get(), 500'000);
    op.enqueue_end();
  }
  std::this_thread::sleep_for(50ms);
  session.flush();
  EXPECT_EQ(session.entry(ops[0].id()).value_or(Entry()).state, EntryState::started);
  EXPECT_EQ(session.entry(ops[1].id()).value_or(Entry()).state, EntryState::scheduled);
  release[0] = 1;
  wait_for_kernels();
  session.flush();
  EXPECT_THAT(session.entry(ops[19].id()).value_or(Entry()).duration.value_or(0ns),
              testing::AllOf(testing::Ge(500us), testing::Lt(5ms)));
  const std::vector<Event> drawn = session.finish().named("all_reduce");
  ASSERT_THAT(drawn, SizeIs(20));
  for (const Event& each : drawn) {
    EXPECT_GE(each.end - each.start, 500'000);
    EXPECT_EQ(each.args.at("times"), "latest");
  }
}

TEST_F(GpuFlight, StatesAreCurrentWhileCudaIsBlocked) {
  const TestSession session(settings_for(kBackend));
  const auto stream = gpu::make_stream();
  const auto first = shared_word();
  const auto second = shared_word();
  auto spare = gpu::allocate<char>(64 << 20);
  const Group group = session.group("world", {0}, 0);
  launch(Replayed{first.get()}, session.collective("ends", group, {}, {}, stream.get()).probe(), {}, 1, stream.get());
  launch(Replayed{second.get()}, session.collective("hangs", group, {}, {}, stream.get()).probe(), {}, 1, stream.get());
  session.collective("queued", group, {}, {}, stream.get()).enqueue_start();
  std::thread stuck([&] { spare.reset(); });
  std::this_thread::sleep_for(200ms);
  first[0] = 1;
  const std::string active = session.flight_dump({FlightDumpOptions::Format::json, true, false, true});
  second[0] = 1;
  stuck.join();
  using testing::HasSubstr;
  EXPECT_THAT(active, testing::AllOf(testing::Not(HasSubstr(":ends")), HasSubstr(R"("state":"started")")));
}

TEST_F(GpuFlight, EachReplayOfAGraphGetsAnEntry) {
  for (const bool is_instrumented : {true, false}) {
    TestSession session(settings_for(kBackend));
    const auto stream = gpu::make_stream();
    const auto release = shared_word();
    release[0] = 1;
    const Group group = session.group("world", {0}, 0);
    Collective op;
    const gpu::Graph graph = gpu::capture_graph(stream.get(), [&] {
      op = session.collective("all_reduce", group, {}, {}, stream.get());
      if (is_instrumented) return launch(Replayed{release.get()}, op.probe("kernel"), {40}, 2, stream.get());
      op.enqueue_start();
      plain_kernel<<<1, 1, 0, stream.get()>>>(release.get(), 50'000);
      op.enqueue_end();
    });
    EXPECT_THAT(session.flight_dump(), testing::Not(testing::HasSubstr("all_reduce")));
    for (int replay = 0; replay < 300; ++replay) graph.replay(stream.get());
    wait_for_kernels();
    release[0] = 0;
    graph.replay(stream.get());
    std::this_thread::sleep_for(50ms);
    session.flush();
    const std::vector<Entry> replays = entries_after(session, op);
    const std::vector<Event> drawn = session.dumped().named("all_reduce");
    release[0] = 1;
    wait_for_kernels();

    ASSERT_THAT(replays, SizeIs(301)) << is_instrumented;
    for (size_t replay = 0; replay < 300; ++replay) {
      ASSERT_EQ(replays[replay].state, EntryState::completed) << replay;
      ASSERT_GE(replays[replay].duration.value_or(0ns), 49us) << replay;
      ASSERT_LE(replays[replay].completed.value_or(0), replays[replay + 1].started.value_or(0) + 5000) << replay;
    }
    EXPECT_EQ(replays.back().state, EntryState::started);
    ASSERT_THAT(drawn, SizeIs(301));
    EXPECT_EQ(drawn[299].args.at("state"), "completed");
    EXPECT_EQ(drawn[300].args.at("state"), "started");
  }
}

/// Lanes 0 to 7 wait on peers 100 to 107. Lane 5's never answers, and the others' do after a while.
__device__ bool has_answered(const u32* release, u64 began) {
  const u32 lane = platform::lane_index();
  const u64 waited = platform::now() - began;
  return lane >= 8 || waited > (lane == 5 ? 20'000'000'000 : 100'000ULL * (8 - lane)) ||
         platform::load_acquire(release) != 0;
}

struct WaitsAsAWarp {
  const u32* release;

  __device__ void operator()(Probe probe) const {
    auto channel = probe.open();
    const u64 began = platform::now();
    WARPTAPE_WAIT(channel, has_answered(release, began), "wait", peer(100 + platform::lane_index()),
                  bytes(u64{platform::lane_index()} << 40));
  }
};

TEST_F(GpuFlight, ADumpNamesThePeerOfTheOneLaneThatHangs) {
  TestSession session(settings_for(kBackend));
  const auto release = shared_word();
  launch(WaitsAsAWarp{release.get()}, session.probe("kernel"));
  std::this_thread::sleep_for(200ms);
  const Trace trace = session.dumped();
  release[0] = 1;
  wait_for_kernels();
  EXPECT_THAT(trace.numbers("wait", "peer"), ElementsAre(100, 105));
  EXPECT_FALSE(trace.named("wait").at(0).unfinished());
  EXPECT_TRUE(trace.named("wait").at(1).unfinished());
  EXPECT_EQ(trace.named("wait").at(1).number("bytes"), 5LL << 40);
}

TEST_F(GpuFlight, ABlackBoxStreamsAndSwitchesLikeOrdinaryRings) {
  Settings settings = settings_for(kBackend);
  settings.black_box = true;
  TestSession session(settings);
  const auto stream = gpu::make_stream();
  const auto release = shared_word();
  release[0] = 1;
  const Probe probe = session.standing_probe("kernel");
  for (int round = 0; round < 6; ++round) {
    if (round % 2 == 0) session.stop(Stream(stream.get()));
    if (round % 2 == 1) session.start(Stream(stream.get()));
    launch(Replayed{release.get()}, probe, {1000}, 8, stream.get());
  }
  wait_for_kernels();
  const Trace trace = session.finish();
  EXPECT_THAT(trace.named("work"), SizeIs(3 * 8000));
  EXPECT_THAT(trace.problems, testing::IsEmpty());
}

}  // namespace
}  // namespace warptape::test
