// What each macro puts in the trace. It runs on the CPU and on the GPU.
#include "support/kernel_test.hpp"

namespace warptape::test {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Pair;
using testing::SizeIs;

using Events = KernelTest;

struct Nested {
  static constexpr int kLine = __LINE__ + 3;
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open();
    WARPTAPE_SCOPE(channel, "outer");
    for (int i = 0; i < 3; ++i) {
      WARPTAPE_SCOPE(channel, "middle", step(i));
      WARPTAPE_SCOPE(channel, "inner", bytes(4096));
      spin(20'000);
    }
  }
};

TEST_F(Events, ScopesNestAndKeepTheirSource) {
  const Trace trace = trace_of(Nested{});
  const Event outer = trace.only("outer");
  EXPECT_THAT(outer.args.at("source"), EndsWith("events_test.cpp:" + std::to_string(Nested::kLine)));
  EXPECT_EQ(outer.category, "device");
  EXPECT_EQ(outer.process, "rank 0");
  EXPECT_TRUE(trace.only("kernel").contains(outer));
  EXPECT_THAT(trace.numbers("middle", "step"), ElementsAre(0, 1, 2));
  ASSERT_THAT(trace.named("inner"), SizeIs(3));
  for (const Event& inner : trace.named("inner")) {
    EXPECT_TRUE(outer.contains(inner));
    EXPECT_GE(inner.end - inner.start, 19'900);
    EXPECT_NEAR(std::stod(inner.args.at("bandwidth_gb_s")), 4096.0 / static_cast<double>(inner.end - inner.start),
                1e-4);
  }
  EXPECT_THAT(trace.problems, IsEmpty());
}

struct Overlapping {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open();
    for (int i = 0; i < 3; ++i) {
      WARPTAPE_BEGIN(channel, "load", key(i), step(i));
      WARPTAPE_BEGIN(channel, "store", step(i));
      spin(2000);
    }
    WARPTAPE_SCOPE(channel, "drain");
    for (int i = 0; i < 3; ++i) {
      WARPTAPE_END(channel, "load", key(2LL - i), bytes(100 * i));
      WARPTAPE_END(channel, "store", value(i));
      spin(2000);
    }
  }
};

TEST_F(Events, PairsMatchByKeyOrElseInOrder) {
  const Trace trace = trace_of(Overlapping{});
  EXPECT_THAT(trace.numbers("load", "step"), ElementsAre(0, 1, 2));
  EXPECT_THAT(trace.numbers("load", "bytes"), ElementsAre(200, 100, 0));
  EXPECT_THAT(trace.numbers("store", "value"), ElementsAre(0, 1, 2));
  EXPECT_THAT(trace.problems, IsEmpty());
}

struct Payloads {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open();
    WARPTAPE_MARK(channel, "all", bytes(5ULL << 40), peer(-1), step(~0U), value(-2.5), key(-7LL));
    WARPTAPE_MARK(channel, "small", bytes(12ULL));
    WARPTAPE_MARK(channel, "largest", value(~0ULL));
    WARPTAPE_MARK(channel, "enumerator", value(detail::Unit::thread), step(true));
    WARPTAPE_MARK(channel, "float", value(0.25F));
    WARPTAPE_MARK(channel, "say \"hi\"\n\\ \xc3\xa9 \xff");
    WARPTAPE_COUNTER(channel, "depth", -3);
    WARPTAPE_COUNTER(channel, "depth", 1.5);
    WARPTAPE_COUNTER(channel, "depth", __builtin_huge_val());
  }
};

TEST_F(Events, PayloadsKeepTheirTypes) {
  const Trace trace = trace_of(Payloads{});
  EXPECT_THAT(trace.only("all").args,
              IsSupersetOf({Pair("bytes", "5497558138880"), Pair("peer", "-1"), Pair("step", "4294967295"),
                            Pair("value", "-2.5"), Pair("key", "-7")}));
  EXPECT_EQ(trace.only("small").number("bytes"), 12);
  EXPECT_EQ(trace.only("largest").args.at("value"), "18446744073709551615");
  EXPECT_EQ(trace.only("enumerator").number("value"), 2);
  EXPECT_EQ(trace.only("float").args.at("value"), "0.25");
  EXPECT_EQ(trace.only("say \"hi\"\n\\ \xc3\xa9 \xef\xbf\xbd").phase, "i");
  std::vector<std::string> depths;
  for (const Event& point : trace.named("depth (" + trace.only("all").track + ")"))
    depths.push_back(point.phase + point.args.at("value"));
  EXPECT_THAT(depths, ElementsAre("C-3", "C1.5", "iinf"));
}

struct Picked {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open();
    for (int i = 2; i >= -1; --i) {
      WARPTAPE_SCOPE(channel, names("send", "receive", "reduce"), pick(i), step(i));
    }
  }
};

TEST_F(Events, NamesArePickedFromATable) {
  const Trace trace = trace_of(Picked{});
  EXPECT_EQ(trace.only("send").number("step"), 0);
  EXPECT_EQ(trace.only("receive").number("step"), 1);
  EXPECT_EQ(trace.only("reduce").number("step"), 2);
  EXPECT_EQ(trace.only("(index outside the table of names)").number("step"), -1);
  EXPECT_THAT(trace.problems, ElementsAre(Pair("picks_outside_table", 1)));
}

#undef WARPTAPE_CATEGORIES
#define WARPTAPE_CATEGORIES 0b011

struct Categories {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open();
    int evaluated = 0;
    WARPTAPE_MARK(channel, "kept", category<1>(), value(++evaluated));
    WARPTAPE_SCOPE(channel, "left out", value(++evaluated), category<2>());
    WARPTAPE_MARK(channel, "after", value(evaluated));
  }
};

TEST_F(Events, ACategoryThatIsOffIsNotEvaluated) {
  const Trace trace = trace_of(Categories{});
  EXPECT_THAT(trace.of("device"), SizeIs(2));
  EXPECT_EQ(trace.only("after").number("value"), 1);
}

struct Unbalanced {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open();
    WARPTAPE_END(channel, "never begun");
    WARPTAPE_BEGIN(channel, "never ended");
    WARPTAPE_SCOPE(channel, "cut short");
    channel.close();
    WARPTAPE_MARK(channel, "after close");
  }
};

TEST_F(Events, UnbalancedPairsAreShown) {
  const Trace trace = trace_of(Unbalanced{});
  EXPECT_THAT(trace.of("device"), SizeIs(2));
  EXPECT_TRUE(trace.only("never ended").unfinished());
  EXPECT_THAT(trace.problems, ElementsAre(Pair("scopes_outliving_channel", 1), Pair("span_begins_lost", 1)));
}

}  // namespace
}  // namespace warptape::test
