// Totals mode. It runs on the CPU and on the GPU.
#include "support/kernel_test.hpp"

namespace warptape::test {
namespace {

class TotalsMode : public KernelTest {
 protected:
  static int64_t inner_ns(const Event& total) { return total.number("total_ns") - total.number("self_ns"); }

  static int64_t sum_of(const Trace& trace, const std::string& name, const std::string& key) {
    int64_t sum = 0;
    for (const int64_t each : trace.numbers(name, key)) sum += each;
    return sum;
  }
};

struct SummedNest {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open<Mode::totals>();
    const u64 before = platform::now();
    for (u32 i = 0; i < 3; ++i) {
      WARPTAPE_SCOPE(channel, "outer", step(i), bytes(u64{3} << 31));
      spin(20'000);
      for (u32 part = 0; part < 3; ++part) {
        WARPTAPE_SCOPE(channel, names("even", "odd"), pick(part % 2), bytes(part));
        spin(50'000);
      }
    }
    WARPTAPE_MARK(channel, "took", value(platform::now() - before));
  }
};

TEST_F(TotalsMode, EachSiteHasItsCountItsTimeAndItsSelfTime) {
  const Trace trace = trace_of(SummedNest{});
  EXPECT_THAT(trace.problems, testing::IsEmpty());
  const Event outer = trace.only("outer");
  const Event even = trace.only("even");
  const Event odd = trace.only("odd");
  EXPECT_EQ(std::tuple(outer.number("count"), even.number("count"), odd.number("count")), std::tuple(3, 6, 3));
  EXPECT_EQ(std::pair(outer.number("bytes"), even.number("bytes")), std::pair(int64_t{9} << 31, int64_t{6}));
  EXPECT_GE(even.number("self_ns"), 6 * 49'500);
  EXPECT_GE(outer.number("self_ns"), 3 * 19'500);
  EXPECT_LE(std::abs(inner_ns(outer) - even.number("total_ns") - odd.number("total_ns")), 3);
  EXPECT_LE(outer.number("total_ns"), static_cast<double>(trace.only("took").number("value")) * 1.001);
}

struct SummedFlood {
  u32 scopes;
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open<Mode::totals>();
    for (u32 i = 0; i < scopes; ++i) {
      WARPTAPE_SCOPE(channel, "turn");
    }
  }
};

TEST_F(TotalsMode, AnyNumberOfScopesFitsInTheSmallestRing) {
  Settings settings = settings_for(kBackend);
  settings.ring_bytes = 2048;
  const Trace trace = trace_of(SummedFlood{100'000}, {3}, 2, settings);
  EXPECT_EQ(sum_of(trace, "turn", "count"), 600'000);
  EXPECT_THAT(trace.problems, testing::IsEmpty());
}

/// It fills most of the smallest ring, so that the drain falls behind.
struct Heavy {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open();
    for (u32 i = 0; i < 50; ++i) {
      WARPTAPE_SCOPE(channel, "heavy step");
    }
  }
};

struct SummedRoles {
  u32 marks;
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open<Mode::totals>(platform::warp_index() == 0 ? WARPTAPE_ROLE("first") : Role{});
    for (u32 i = 0; i < marks; ++i) WARPTAPE_MARK(channel, "rare");
    WARPTAPE_SCOPE(channel, "outer", bytes(10));
    for (u32 i = 0; i < 3; ++i) {
      WARPTAPE_SCOPE(channel, "inner");
      spin(1000);
    }
  }
};

class SkippedInTotalsMode : public TotalsMode {
 protected:
  static constexpr int64_t kLaunches = 300;
  static constexpr int64_t kChannels = 6 * kLaunches;
  static constexpr const char* kDrainKeptUp = "the drain kept up with every launch, so none was skipped";

  /// `launch_one` is called with the launch's number.
  template <class LaunchOne>
  static Trace while_behind(TestSession& session, const LaunchOne& launch_one) {
    for (int64_t number = 0; number < kLaunches; ++number) {
      launch_one(number);
      launch(Heavy{}, session.probe("heavy"), {3}, 2);
      if (kBackend == Backend::cpu) wait_for_kernels();
    }
    wait_for_kernels();
    return session.finish();
  }

  static Settings tight() {
    Settings settings = settings_for(kBackend);
    settings.ring_bytes = 2048;
    return settings;
  }

  static void expect_whole_sums(const Trace& trace) {
    EXPECT_EQ(sum_of(trace, "outer", "count"), kChannels);
    EXPECT_EQ(sum_of(trace, "outer", "bytes"), 10 * kChannels);
    EXPECT_EQ(sum_of(trace, "inner", "count"), 3 * kChannels);
    const int64_t inner = sum_of(trace, "inner", "total_ns");
    EXPECT_GE(inner, 3 * kChannels * 900);
    EXPECT_LE(std::abs(sum_of(trace, "outer", "total_ns") - sum_of(trace, "outer", "self_ns") - inner), inner / 100);
  }

  static void expect_summed(const Trace& trace) {
    expect_whole_sums(trace);
    const auto summed = static_cast<int64_t>(trace.named("launch summed").size());
    EXPECT_EQ(summed + static_cast<int64_t>(trace.named("kernel").size()), kLaunches);
    if (summed == 0) GTEST_SKIP() << kDrainKeptUp;
    EXPECT_EQ(trace.problems.at("launches_summed"), summed);
    EXPECT_EQ(Problems(trace.problems)["launches_skipped"],
              kLaunches - static_cast<int64_t>(trace.named("heavy").size()));
  }
};

// The second session finds the first one's entries in the table.
TEST_F(SkippedInTotalsMode, LaunchesStillCountInTheSums) {
  for (int round = 0; round < 2; ++round) {
    TestSession session(tight());
    expect_summed(while_behind(session, [&](int64_t) { launch(SummedRoles{0}, session.probe("kernel"), {3}, 2); }));
  }
}

TEST_F(SkippedInTotalsMode, SoDoReplays) {
  TestSession session(tight());
  const Replayer replayer(SummedRoles{0}, session.standing_probe("kernel"), {3}, 2);
  expect_summed(while_behind(session, [&](int64_t) { replayer.replay(); }));
}

TEST_F(SkippedInTotalsMode, ALaunchThatLosesAMarkIsNotCalledSummed) {
  TestSession session(tight());
  const Trace trace = while_behind(session, [&](int64_t number) {
    launch(SummedRoles{number % 50 == 49 ? 1U : 0U}, session.probe("kernel"), {3}, 2);
  });
  expect_whole_sums(trace);
  EXPECT_THAT(trace.named("launch summed"), testing::IsEmpty());
}

struct WaitsFor {
  u64 ns;
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open<Mode::totals>();
    const u64 start = platform::now();
    u32 turns = 0;
    WARPTAPE_WAIT(channel, ++turns > 1 && platform::now() - start > ns, "flag");
  }
};

TEST_F(SkippedInTotalsMode, LongWaitsCountLikeShortOnes) {
  TestSession session(tight());
  const Trace trace = while_behind(session, [&](int64_t number) {
    launch(WaitsFor{number % 20 == 19 ? 1'500'000U : 1000U}, session.probe("kernel"), {3}, 2);
  });
  int64_t waits = 0;
  for (const Event& each : trace.named("flag")) waits += each.args.count("count") != 0 ? each.number("count") : 1;
  EXPECT_EQ(waits, kChannels);
}

TEST_F(SkippedInTotalsMode, AProbeOfAnEarlierSessionAddsNothing) {
  const Probe stale = TestSession(tight()).probe("kernel");
  TestSession session(tight());
  expect_whole_sums(while_behind(session, [&](int64_t) {
    launch(SummedRoles{0}, stale, {3}, 2);
    launch(SummedRoles{0}, session.probe("kernel"), {3}, 2);
  }));
}

#define WARPTAPE_TEST_EIGHT_NAMES(p) p "0", p "1", p "2", p "3", p "4", p "5", p "6", p "7"

/// It has more names than a channel has slots.
struct SharedSlots {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open<Mode::totals>();
    for (u32 i = 0; i < 2 * 72; ++i) {
      WARPTAPE_SCOPE(
          channel,
          names(WARPTAPE_TEST_EIGHT_NAMES("a"), WARPTAPE_TEST_EIGHT_NAMES("b"), WARPTAPE_TEST_EIGHT_NAMES("c"),
                WARPTAPE_TEST_EIGHT_NAMES("d"), WARPTAPE_TEST_EIGHT_NAMES("e"), WARPTAPE_TEST_EIGHT_NAMES("f"),
                WARPTAPE_TEST_EIGHT_NAMES("g"), WARPTAPE_TEST_EIGHT_NAMES("h"), WARPTAPE_TEST_EIGHT_NAMES("i")),
          pick(i % 72));
    }
  }
};

TEST_F(TotalsMode, SitesThatShareASlotKeepTheirOwnSums) {
  const Trace trace = trace_of(SharedSlots{});
  for (const char* name : {"a0", "a7", "e3", "i0", "i7"}) EXPECT_EQ(sum_of(trace, name, "count"), 2) << name;
  EXPECT_THAT(trace.problems, testing::IsEmpty());
}

struct SummedAcrossParking {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    ParkedChannel spot{};
    auto channel = probe.open<Mode::totals>();
    {
      WARPTAPE_SCOPE(channel, "before");
    }
    {
      WARPTAPE_SCOPE(channel, "call");
      channel.park(spot);
      {
        auto resumed = resume<Mode::totals>(spot);
        WARPTAPE_SCOPE(resumed, "work");
        spin(50'000);
      }
      channel = resume<Mode::totals>(spot);
    }
    WARPTAPE_SCOPE(channel, "outlives");
    channel.close();
  }
};

TEST_F(TotalsMode, SumsSurviveParkingAndAScopeThatOutlivesItsChannelIsCounted) {
  const Trace trace = trace_of(SummedAcrossParking{});
  EXPECT_EQ(trace.only("before").number("count"), 1);
  const Event call = trace.only("call");
  EXPECT_LE(std::abs(inner_ns(call) - trace.only("work").number("total_ns")), 2);
  EXPECT_EQ(trace.problems, (Problems{{"scopes_outliving_channel", 1}}));
}

struct SummedWait {
  u32* state;
  u32* turns;

  /// Tells the test once the spin has had a few turns after the time at which it counts as long.
  [[nodiscard]] WARPTAPE_INLINE bool is_released(u64 start) const {
    const u64 waited = platform::now() - start;
    if (waited > 30'000'000 && platform::lane_index() == 0 && platform::load_acquire(state) == 0 && ++*turns > 2)
      platform::store_release(state, 1);
    return platform::load_acquire(state) == 2 || waited > 20'000'000'000;
  }

  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open<Mode::totals>();
    WARPTAPE_SCOPE(channel, "step");
    const u64 start = platform::now();
    WARPTAPE_WAIT(channel, is_released(start), "flag", peer(5));
  }
};

TEST_F(TotalsMode, ALongWaitBecomesASpanThatADumpShows) {
  TestSession session(settings_for(kBackend));
  const auto state = shared_word();
  const auto turns = shared_word();
  launch(SummedWait{state.get(), turns.get()}, session.probe("kernel"));
  wait_for(state.get(), 1);
  const Trace dump = session.dumped();
  platform::store_release(state.get(), 2);
  wait_for_kernels();
  EXPECT_TRUE(dump.only("flag").unfinished());
  EXPECT_EQ(dump.only("flag").number("peer"), 5);
  const Trace trace = session.finish();
  const Event step = trace.only("step");
  const auto waited = trace.only("flag").end - trace.only("flag").start;
  EXPECT_LE(std::abs(inner_ns(step) - waited), waited / 2);
  EXPECT_THAT(trace.problems, testing::IsEmpty());
}

}  // namespace
}  // namespace warptape::test
