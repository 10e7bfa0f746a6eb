// Rings that fill, run out or never close. It runs on the CPU and on the GPU.
#include "support/kernel_test.hpp"
#include "support/tally.hpp"

namespace warptape::test {
namespace {

using testing::IsEmpty;
using testing::SizeIs;

class Rings : public KernelTest {
 protected:
  static Settings small_rings() {
    Settings settings = settings_for(kBackend);
    settings.ring_bytes = 2048;
    return settings;
  }
};

template <Mode kMode>
struct Floods {
  u32 events;
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open<kMode>();
    for (u32 i = 0; i < events; ++i) {
      if (i % 3 == 0) {
        WARPTAPE_MARK(channel, "flood", step(i), value(i * Tally::kEcho));
      } else {
        WARPTAPE_MARK(channel, "flood", step(i));
      }
    }
  }
};
using KeepsNewest = Floods<Mode::keep_newest>;
using KeepsOldest = Floods<Mode::keep_oldest>;

TEST_F(Rings, AFullOneKeepsTheNewestAndCountsTheRest) {
  const Trace trace = trace_of(KeepsNewest{100'000}, {}, 1, small_rings());
  const std::vector<int64_t> steps = trace.numbers("flood", "step");
  ASSERT_GE(steps.size(), 90);
  EXPECT_EQ(steps.back(), 99'999);
  EXPECT_EQ(steps[steps.size() - 90], 99'910);
  EXPECT_EQ(steps.size() + trace.problem("events_lost"), 100'000);
  EXPECT_EQ(trace.named("records lost").empty(), trace.problem("events_lost") == 0);
}

TEST_F(Rings, OrBySettingTheOldest) {
  const Trace trace = trace_of(KeepsOldest{1000}, {}, 1, small_rings());
  const std::vector<int64_t> steps = trace.numbers("flood", "step");
  ASSERT_GE(steps.size(), 90);
  EXPECT_EQ(steps.front(), 0);
  EXPECT_EQ(steps.back(), steps.size() - 1);
  EXPECT_EQ(steps.size() + trace.problem("events_lost"), 1000);
  EXPECT_THAT(trace.named("records lost"), SizeIs(1));
}

TEST_F(Rings, ManyWritersTooFastForTheDrainAddUpExactly) {
  TestSession session(small_rings());
  const u32 blocks = kBackend == Backend::gpu ? 256 : 2;
  launch(KeepsNewest{200'000}, session.probe("kernel"), {blocks}, 2);
  wait_for_kernels();
  const Tally tally = tally_marks(session, "flood");
  EXPECT_EQ(tally.wrong, 0);
  EXPECT_EQ(tally.marks + tally.lost(), u64{blocks} * 2 * 200'000);
}

template <Mode kMode>
struct MarksOnce {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open<kMode>();
    WARPTAPE_MARK(channel, "block", peer(1), bytes(2));
  }
};

TEST_F(Rings, AHugeGridReusesThemAndAddsUpExactly) {
  const Dim3 blocks = {1000, kBackend == Backend::gpu ? 1000U : 20U};
  const auto expect_sum = [&](auto kernel) {
    TestSession session(settings_for(kBackend));
    launch(kernel, session.probe("kernel"), blocks);
    wait_for_kernels();
    Tally tally = tally_marks(session, "block");
    EXPECT_GT(tally.marks, 100);
    EXPECT_EQ(tally.marks + tally.lost() + tally.problems["channels_cut"], blocks.x * blocks.y);
  };
  expect_sum(MarksOnce<Mode::keep_newest>{});
  expect_sum(MarksOnce<Mode::keep_oldest>{});
}

struct TakesEveryRing {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    Channel channels[] = {probe.open(), probe.open(), probe.open(), probe.open(), probe.open()};
    for (Channel& channel : channels) WARPTAPE_MARK(channel, "mark", peer(1), step(2));
  }
};

TEST_F(Rings, ARefusedChannelCountsItsEvents) {
  Settings settings = settings_for(kBackend);
  settings.memory_bytes = 46 << 20;
  settings.ring_bytes = 8 << 20;
  const Trace trace = trace_of(TakesEveryRing{}, {}, 1, settings);
  EXPECT_THAT(trace.named("mark"), SizeIs(3));
  EXPECT_EQ(trace.problem("channels_refused"), 2);
  EXPECT_EQ(trace.problem("events_lost"), 2);
}

template <Mode kMode>
struct Hangs {
  u32* state;
  u32 events_before;
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open<kMode>();
    for (u32 i = 0; i < events_before; ++i) WARPTAPE_MARK(channel, "before", peer(1), step(i));
    WARPTAPE_SCOPE(channel, "step", step(7));
    WARPTAPE_SCOPE(channel, "wait peer", peer(3), bytes(64));
    platform::sync_warp();
    if (platform::lane_index() == 0) platform::store_release(state, 1);
    wait_for(state, 2);
  }
};

TEST_F(Rings, AFlushShowsTheOpenScopesOfAHungKernel) {
  for (const u32 events_before : {0, 10'000}) {
    const auto state = shared_word();
    TestSession session(small_rings());
    launch(Hangs<Mode::keep_newest>{state.get(), events_before}, session.probe("kernel"));
    wait_for(state.get(), 1);
    const Trace hung = session.flushed();
    platform::store_release(state.get(), 2);
    wait_for_kernels();
    EXPECT_TRUE(hung.only("kernel").unfinished());
    EXPECT_TRUE(hung.only("step").unfinished());
    EXPECT_TRUE(hung.only("wait peer").unfinished());
    EXPECT_EQ(hung.only("wait peer").number("bytes"), 64);
    EXPECT_EQ(hung.named("before").size() + hung.problem("events_lost"), events_before);
    EXPECT_FALSE(session.finish().only("wait peer").unfinished());
  }
}

TEST_F(Rings, AFlushSaysThatAnOpenOneHasStoppedAtItsOldest) {
  const auto state = shared_word();
  TestSession session(small_rings());
  launch(Hangs<Mode::keep_oldest>{state.get(), 1000}, session.probe("kernel"));
  wait_for(state.get(), 1);
  const Trace hung = session.flushed();
  platform::store_release(state.get(), 2);
  wait_for_kernels();
  EXPECT_EQ(hung.problems, (Problems{{"channels_full", 1}}));
  EXPECT_EQ(session.finish().problems, (Problems{{"events_lost", 1004 - hung.named("before").size()}}));
}

struct Persists {
  u32* allowed;
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open();
    WARPTAPE_SCOPE(channel, "whole");
    for (u32 i = 0; i < 2000; ++i) {
      if (i % 50 == 49 && platform::lane_index() == 0) {
        platform::store_release(allowed, 0);
        wait_for(allowed, 1);
      }
      WARPTAPE_MARK(channel, "tick", step(i));
    }
  }
};

TEST_F(Rings, OneThatIsReadInTimeLosesNothingOverManyLaps) {
  const auto allowed = shared_word();
  allowed[0] = 1;
  TestSession session(small_rings());
  launch(Persists{allowed.get()}, session.probe("kernel"));
  for (int pause = 0; pause < 40; ++pause) {
    wait_for(allowed.get(), 0);
    session.flush();
    platform::store_release(allowed.get(), 1);
  }
  wait_for_kernels();
  const Trace trace = session.finish();
  EXPECT_THAT(trace.named("tick"), SizeIs(2000));
  EXPECT_FALSE(trace.only("whole").unfinished());
  EXPECT_THAT(trace.problems, IsEmpty());
}

}  // namespace
}  // namespace warptape::test
