// What a running session knows of its flight entries from their kernels' records.
#include "support/kernel_test.hpp"

namespace warptape::test {
namespace {

class Progress : public KernelTest {
 protected:
  /// Once the kernels have shown it.
  static Entry entry_when(TestSession& session, const Collective& op, EntryState state) {
    for (int tries = 0; tries < 2000 && session.entry(op.id()).value_or(Entry()).state != state; ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    return session.entry(op.id()).value_or(Entry());
  }
};

/// Its first warp is done at once.
struct HeldOpen {
  const u32* release;

  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open();
    if (platform::warp_index() == 0) return;
    WARPTAPE_WAIT(channel, platform::load_acquire(release) != 0, "wait", peer(9));
    spin(200'000);
  }
};

TEST_F(Progress, FollowsAKernelFromScheduledToCompleted) {
  for (const Keep keep : {Keep::all, Keep::last}) {
    Settings settings = settings_for(kBackend);
    settings.keep = keep;
    TestSession session(settings);
    const auto release = shared_word();
    const Collective op = session.collective("all_reduce", session.group("world", {0}, 0), {}, {});
    const Probe probe = op.probe();
    session.flush();
    EXPECT_EQ(session.entry(op.id()).value_or(Entry()).state, EntryState::scheduled);
    launch(HeldOpen{release.get()}, probe, {2}, 2);
    EXPECT_EQ(entry_when(session, op, EntryState::started).state, EntryState::started);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    session.flush();
    EXPECT_EQ(session.entry(op.id()).value_or(Entry()).state, EntryState::started);
    platform::store_release(release.get(), 1);
    wait_for_kernels();

    const Entry entry = entry_when(session, op, EntryState::completed);
    const Trace trace = session.dumped();
    EXPECT_THAT(trace.numbers("wait", "peer"), testing::ElementsAre(9, 9));
    const Event drawn = trace.of("collective").at(0);
    EXPECT_TRUE(entry.retired);
    EXPECT_LT(std::abs(entry.started.value_or(0) - drawn.start), 20'000);
    EXPECT_LT(std::abs(entry.duration.value_or(std::chrono::seconds(0)).count() - (drawn.end - drawn.start)), 20'000);
  }
}

TEST_F(Progress, WaitsForEveryKernelOfAnEntry) {
  TestSession session(settings_for(kBackend));
  const auto release = shared_word();
  release[0] = 1;
  const Collective op = session.collective("all_reduce", session.group("world", {0}, 0), {}, {});
  const Probe first = op.probe("first");
  const Probe second = op.probe("second");
  launch(HeldOpen{release.get()}, first);
  wait_for_kernels();
  session.flush();
  EXPECT_EQ(session.entry(op.id()).value_or(Entry()).state, EntryState::started);
  launch(HeldOpen{release.get()}, second);
  wait_for_kernels();
  session.flush();
  EXPECT_EQ(session.entry(op.id()).value_or(Entry()).state, EntryState::completed);
  static_cast<void>(op.probe("never starts"));
  EXPECT_EQ(session.entry(op.id()).value_or(Entry()).state, EntryState::started);
  EXPECT_THAT(session.flight_dump({FlightDumpOptions::Format::json}),
              testing::HasSubstr(R"("last_completed_collective":"-1")"));
}

struct RunsTwoCollectives {
  GroupId group;
  const u32* release;

  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open();
    channel.on_collective(group, 1);
    spin(100'000);
    channel.on_collective(group, 2);
    wait_for(release, 1);
  }
};

TEST_F(Progress, FollowsTheCollectivesThatAKernelNames) {
  TestSession session(settings_for(kBackend));
  const auto release = shared_word();
  const Group group = session.group("world", {0}, 0);
  const std::array<Collective, 3> ops = {session.collective("a", group, {}, {}), session.collective("b", group, {}, {}),
                                         session.collective("c", group, {}, {})};
  launch(RunsTwoCollectives{group.id(), release.get()}, session.standing_probe("kernel"), {2}, 2);
  EXPECT_GE(entry_when(session, ops[0], EntryState::completed).duration, std::chrono::microseconds(99));
  EXPECT_EQ(entry_when(session, ops[1], EntryState::started).state, EntryState::started);
  platform::store_release(release.get(), 1);
  wait_for_kernels();
  EXPECT_EQ(entry_when(session, ops[1], EntryState::completed).state, EntryState::completed);
  EXPECT_EQ(session.entry(ops[2].id()).value_or(Entry()).state, EntryState::scheduled);
}

struct FloodsItsRing {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open();
    for (int i = 0; i < 140; ++i) WARPTAPE_MARK(channel, "flood");
  }
};

struct NamesAndFloods {
  GroupId group;

  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open();
    for (u32 sequence = 1; sequence <= 50; ++sequence) {
      for (int i = 0; i < 140; ++i) WARPTAPE_MARK(channel, "flood");
      channel.on_collective(group, sequence);
    }
  }
};

TEST_F(Progress, CompletesEntriesWhoseRecordsWereAllLost) {
  Settings settings = settings_for(kBackend);
  settings.ring_bytes = 2048;
  settings.memory_bytes =
      sizeof(detail::Gate) + sizeof(detail::Pool) + (size_t{64} << 10) + (kBackend == Backend::gpu ? 2 << 20 : 0);
  TestSession session(settings);
  for (int round = 0; round < 50; ++round) {
    launch(FloodsItsRing{}, session.collective("probed", session.group(std::to_string(round), {0}, 0), {}, {}).probe());
    for (int more = 0; more < 3; ++more) launch(FloodsItsRing{}, session.probe("other"));
  }
  const Group group = session.group("world", {0}, 0);
  for (int round = 0; round < 50; ++round) session.collective("named", group, {}, {});
  launch(NamesAndFloods{group.id()}, session.probe("persistent"));
  wait_for_kernels();
  EXPECT_THAT(session.flight_dump({FlightDumpOptions::Format::json, true, true, true}),
              testing::Not(testing::HasSubstr("entries")));
  for (const Event& entry : session.finish().named("probed")) EXPECT_FALSE(entry.unfinished());
}

}  // namespace
}  // namespace warptape::test
