// Who records, and under which launch. It runs on the CPU and on the GPU.
#include <set>

#include "support/kernel_test.hpp"

namespace warptape::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;
using testing::UnorderedElementsAre;

using Channels = KernelTest;

struct Numbered {
  int number = 0;
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open();
    const Dim3 block = platform::block_index();
    WARPTAPE_SCOPE(channel, "work", step(number),
                   value(((block.z * 10 + block.y) * 10 + block.x) * 10 + platform::warp_index()));
  }
};

TEST_F(Channels, EachWarpOfAThreeDimensionalGridHasItsTrack) {
  const Trace trace = trace_of(Numbered{}, {3, 2, 4}, 2);
  const std::vector<Event> spans = trace.named("work");
  const std::vector<std::string> labels = channels_of(spans);
  ASSERT_THAT(std::set<std::string>(labels.begin(), labels.end()), SizeIs(48));
  for (size_t i = 0; i < spans.size(); ++i) {
    const std::string digits = std::to_string(10'000 + spans[i].number("value"));
    const std::string y_and_z = digits.substr(1, 2) == "00" ? "" : std::string{',', digits[2], ',', digits[1]};
    EXPECT_EQ(labels[i], "block " + digits.substr(3, 1) + y_and_z + " warp " + digits.substr(4));
  }
  EXPECT_EQ(trace.only("kernel").number("channels"), 48);
}

struct Roles {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    const bool produces = platform::warp_index() == 0;
    auto channel = probe.expecting(4).open(per_warp().only_if(platform::block_index().x == 1),
                                           produces ? WARPTAPE_ROLE("producer") : WARPTAPE_ROLE("consumer"));
    WARPTAPE_MARK(channel, "by warp");
    auto whole = probe.open(per_block());
    WARPTAPE_MARK(whole, "by block");
  }
};

TEST_F(Channels, TheUserPicksWarpsAndNamesThem) {
  const Trace trace = trace_of(Roles{}, {2}, 2);
  EXPECT_THAT(channels_of(trace.named("by warp")),
              UnorderedElementsAre("block 1 warp 0 producer", "block 1 warp 1 consumer"));
  EXPECT_THAT(channels_of(trace.named("by block")), UnorderedElementsAre("block 0", "block 1"));
}

struct TwoAtOnce {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto first = probe.open();
    WARPTAPE_BEGIN(first, "first");
    auto second = probe.open();
    spin(2000);
    WARPTAPE_BEGIN(second, "second");
    spin(2000);
    WARPTAPE_END(first, "first");
    spin(2000);
    WARPTAPE_END(second, "second");
  }
};

TEST_F(Channels, TwoOfOneWarpGetTwoTracks) {
  const Trace trace = trace_of(TwoAtOnce{});
  EXPECT_NE(trace.only("first").track, trace.only("second").track);
  EXPECT_EQ(trace.only("second").number("warp"), 0);
}

struct Parks {
  WARPTAPE_INLINE static void elsewhere(ParkedChannel& spot) {
    auto channel = resume(spot);
    WARPTAPE_SCOPE(channel, "resumed");
  }
  WARPTAPE_INLINE void operator()(Probe probe) const {
    ParkedChannel spot{};
    auto channel = probe.open();
    WARPTAPE_SCOPE(channel, "across");
    channel.park(spot);
    WARPTAPE_MARK(channel, "while parked");
    for (int i = 0; i < 2; ++i) elsewhere(spot);
    channel = resume(spot);
  }
};

TEST_F(Channels, OneCanBeParkedAndResumed) {
  static_assert(!std::is_copy_constructible_v<Channel>);
  const Trace trace = trace_of(Parks{});
  ASSERT_THAT(trace.of("device"), SizeIs(3));
  const std::vector<Event> calls = trace.named("resumed");
  EXPECT_LE(calls.at(0).end, calls.at(1).start);
  EXPECT_TRUE(trace.only("across").contains(calls.at(1)));
  EXPECT_FALSE(trace.only("kernel").unfinished());
  EXPECT_THAT(trace.problems, IsEmpty());
}

TEST_F(Channels, OnlyLaunchesBetweenStartAndStopAreTraced) {
  Settings settings = settings_for(kBackend);
  settings.recording = Recording::stopped;
  TestSession session(settings);
  const Probe standing = session.standing_probe("standing");
  for (int iteration = 0; iteration < 15; ++iteration) {
    if (iteration == 10) session.start();
    launch(Numbered{iteration}, session.probe("single"));
    launch(Numbered{-iteration}, standing);
    wait_for_kernels();
    if (iteration == 12) session.stop();
  }
  const Trace trace = session.finish();
  EXPECT_THAT(trace.numbers("work", "step"), ElementsAre(10, -10, 11, -11, 12, -12));
  EXPECT_THAT(trace.named("standing"), SizeIs(3));
}

TEST_F(Channels, AProbeOutlivesItsSessionHarmlessly) {
  Probe single;
  Probe standing;
  {
    const TestSession ended(settings_for(kBackend));
    single = ended.probe("ended");
    standing = ended.standing_probe("ended");
  }
  launch(Numbered{1}, single);
  TestSession session(settings_for(kBackend));
  for (const Probe& probe : {single, standing, Probe{}}) launch(Numbered{2}, probe);
  launch(Numbered{3}, session.probe("live"));
  wait_for_kernels();
  const Trace trace = session.finish();
  EXPECT_THAT(trace.numbers("work", "step"), ElementsAre(3));
  EXPECT_THAT(trace.problems, IsEmpty());
}

TEST_F(Channels, TwoSessionsKeepTheirEventsApart) {
  TestSession first(settings_for(kBackend));
  TestSession second(settings_for(kBackend));
  launch(Numbered{1}, first.probe("kernel"));
  launch(Numbered{2}, second.probe("kernel", {}, 7));
  wait_for_kernels();
  EXPECT_THAT(first.finish().numbers("work", "step"), ElementsAre(1));
  EXPECT_EQ(second.finish().only("work").process, "rank 7");
}

TEST_F(Channels, ACollectiveSpansTheKernelsThatItLaunched) {
  TestSession session(settings_for(kBackend));
  const Group group = session.group("tensor", {2, 3}, 3);
  const Collective op = session.collective("all_gather", group, {{{4, 8}, "float16"}}, {{{8, 8}, "float16"}});
  launch(Numbered{1}, op.probe("gather"), {2});
  launch(Numbered{2}, op.probe("unpack"), {2});
  wait_for_kernels();
  const Trace trace = session.finish();
  const Event entry = trace.only("all_gather");
  EXPECT_EQ(entry.process, "rank 3");
  EXPECT_EQ(entry.start, trace.only("gather").start);
  EXPECT_EQ(entry.end, trace.only("unpack").end);
  EXPECT_THAT(entry.args, testing::IsSupersetOf(std::map<std::string, std::string>{{"group", "tensor"},
                                                                                   {"sequence", "1"},
                                                                                   {"state", "completed"},
                                                                                   {"input_sizes", "[[4, 8]]"},
                                                                                   {"output_dtypes", "[float16]"}}));
  EXPECT_GT(entry.number("queued_ns"), 0);
  ASSERT_THAT(trace.flows, SizeIs(2));
  EXPECT_EQ(trace.flows[1].first.name, "all_gather");
  EXPECT_EQ(trace.flows[1].second.name, "unpack");
}

struct SaysItsCollectives {
  GroupId group;
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open();
    for (u32 sequence = 1; sequence <= 2; ++sequence) {
      channel.on_collective(group, sequence);
      WARPTAPE_SCOPE(channel, "work", step(sequence));
      spin(5000);
    }
  }
};

TEST_F(Channels, AKernelCanSayWhichCollectiveItIsOn) {
  TestSession session(settings_for(kBackend));
  const Group group = session.group("world", {0}, 0);
  session.collective("broadcast", group, {}, {});
  launch(SaysItsCollectives{group.id()}, session.standing_probe("executor"), {2}, 2);
  wait_for_kernels();
  const Trace trace = session.finish();
  const std::vector<Event> entries = trace.of("collective");
  ASSERT_THAT(entries, SizeIs(2));
  EXPECT_EQ(entries[0].name, "broadcast");
  EXPECT_EQ(entries[1].name, "executor");
  for (const Event& work : trace.named("work")) EXPECT_TRUE(entries.at(work.number("step") - 1).contains(work));
  EXPECT_THAT(trace.flows, SizeIs(2));
}

}  // namespace
}  // namespace warptape::test
