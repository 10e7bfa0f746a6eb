// Lean mode, and arrows between channels. It runs on the CPU and on the GPU.
#include "support/kernel_test.hpp"

namespace warptape::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

using Lean = KernelTest;

/// Each "inner" lies between two readings of true time, which a mark then carries.
struct LeanNest {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open<Mode::lean>();
    WARPTAPE_BEGIN(channel, "pair", peer(4), bytes(u64{5} << 32));
    for (int i = 0; i < 3; ++i) {
      const u64 before = platform::now();
      {
        WARPTAPE_SCOPE(channel, "outer", step(i));
        for (int part = 0; part < 2; ++part) {
          WARPTAPE_SCOPE(channel, names("first", "second"), pick(part));
          spin(50'000);
        }
      }
      WARPTAPE_MARK(channel, "took", step(i), value(platform::now() - before));
    }
    WARPTAPE_COUNTER(channel, "depth", 7);
    WARPTAPE_END(channel, "pair");
    WARPTAPE_SCOPE(channel, "last");
  }
};

TEST_F(Lean, TheSameMacrosGiveTheSameShapeInTrueTime) {
  const Trace trace = trace_of(LeanNest{});
  EXPECT_THAT(trace.problems, IsEmpty());
  EXPECT_THAT(trace.numbers("took", "step"), ElementsAre(0, 1, 2));
  ASSERT_THAT(trace.named("outer"), SizeIs(3));
  for (size_t i = 0; i < 3; ++i) {
    const Event outer = trace.named("outer")[i];
    const Event first = trace.named("first").at(i);
    const Event second = trace.named("second").at(i);
    EXPECT_TRUE(outer.contains(first) && outer.contains(second) && first.end <= second.start);
    EXPECT_GE(first.end - first.start, 49'500);
    EXPECT_LE(outer.end - outer.start, static_cast<double>(trace.numbers("took", "value")[i]) * 1.01);
    EXPECT_EQ(outer.args.count("step"), 0);
    EXPECT_TRUE(trace.only("pair").contains(outer));
  }
  EXPECT_EQ(trace.only("pair").number("bytes"), int64_t{5} << 32);
  EXPECT_THAT(trace.of(""), SizeIs(1));
  EXPECT_FALSE(trace.only("last").unfinished());
}

struct LeanFlood {
  u32* state;
  u32 scopes;
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open<Mode::lean>();
    for (u32 i = 0; i < scopes; ++i) {
      WARPTAPE_SCOPE(channel, "turn");
      if (i % 40 == 0) channel.anchor();
    }
    WARPTAPE_SCOPE(channel, "stuck");
    platform::sync_warp();
    if (platform::lane_index() == 0) platform::store_release(state, 1);
    wait_for(state, 2);
  }
};

TEST_F(Lean, AHungKernelShowsItsOpenScopeEvenAfterItsRingHasWrapped) {
  Settings settings = settings_for(kBackend);
  settings.ring_bytes = 4096;
  for (const u32 scopes : {100, 1'000'000}) {
    const auto state = shared_word();
    TestSession session(settings);
    launch(LeanFlood{state.get(), scopes}, session.probe("kernel"));
    wait_for(state.get(), 1);
    const Trace hung = session.flushed();
    platform::store_release(state.get(), 2);
    wait_for_kernels();
    EXPECT_TRUE(hung.only("stuck").unfinished());
    EXPECT_FALSE(hung.named("turn").back().unfinished());
    EXPECT_GE(hung.named("turn").size() + hung.problem("events_lost"), scopes);
    EXPECT_FALSE(session.finish().only("stuck").unfinished());
  }
}

struct ResumedInAnotherMode {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    ParkedChannel spot{};
    auto lean = probe.open<Mode::lean>();
    {
      WARPTAPE_SCOPE(lean, "part");
      spin(50'000);
    }
    lean.park(spot);
    auto ordinary = resume<Mode::keep_newest>(spot);
    {
      WARPTAPE_SCOPE(ordinary, "part");
      spin(50'000);
    }
    ordinary.close();
  }
};

TEST_F(Lean, AChannelThatIsResumedInAnotherModeKeepsItsTimes) {
  const Trace trace = trace_of(ResumedInAnotherMode{});
  EXPECT_THAT(trace.problems, IsEmpty());
  EXPECT_THAT(trace.named("part"), SizeIs(2));
  for (const Event& part : trace.named("part")) EXPECT_GE(part.end - part.start, 49'500);
}

struct Handshake {
  u32* flag;
  WARPTAPE_INLINE void operator()(Probe probe) const {
    constexpr u64 kToken = u64{9} << 40;
    auto channel = probe.open();
    if (platform::block_index().x == 0) {
      wait_for(flag, 1);
      {
        WARPTAPE_SCOPE(channel, "unheard", signals(1));
      }
      WARPTAPE_SCOPE(channel, "signal", peer(1), signals(kToken));
      spin(2000);
      platform::store_release(flag, 2);
    } else {
      WARPTAPE_SCOPE(channel, "wait", awaits(kToken));
      platform::sync_warp();
      if (platform::lane_index() == 0) platform::store_release(flag, 1);
      wait_for(flag, 2);
    }
  }
};

using Arrows = KernelTest;

TEST_F(Arrows, RunFromASignalToTheWaitThatBeganBeforeIt) {
  const auto flag = shared_word();
  const Trace trace = trace_of(Handshake{flag.get()}, {2});
  ASSERT_THAT(trace.flows, SizeIs(1));
  EXPECT_EQ(trace.flows[0].first.name, "signal");
  EXPECT_EQ(trace.flows[0].second.name, "wait");
  EXPECT_EQ(trace.only("signal").number("peer"), 1);
}

}  // namespace
}  // namespace warptape::test
