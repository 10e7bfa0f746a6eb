#include "support/sample.hpp"

#include <gmock/gmock.h>

namespace warptape::test {

void expect_sample(const Trace& trace) {
  using testing::Each;
  using testing::ElementsAre;
  using testing::Pair;
  using testing::SizeIs;
  using testing::UnorderedElementsAre;
  const Event entry = trace.only("all_gather");
  EXPECT_EQ(entry.process, "rank 3");
  EXPECT_EQ(entry.args.at("output_sizes"), "[[8, 8]]");
  EXPECT_EQ(trace.only("barrier").args.at("state"), "completed");
  EXPECT_EQ(trace.only("gather").number("channels"), 4);
  EXPECT_TRUE(trace.only("enqueue").start < entry.end);
  EXPECT_THAT(trace.flows, SizeIs(2));
  EXPECT_THAT(trace.numbers("send", "bytes"), ElementsAre(5LL << 40, 5LL << 40));
  EXPECT_THAT(trace.numbers("receive", "peer"), ElementsAre(-1, -1));
  EXPECT_THAT(trace.numbers("load", "key"), UnorderedElementsAre(0, 0, 0, 0, 1, 1, 1, 1));
  for (const Event& send : trace.named("send")) {
    EXPECT_GE(send.end - send.start, 9900);
    EXPECT_THAT(send.track, testing::EndsWith("warp 0 copier"));
    EXPECT_EQ(trace.only("depth (" + send.track + ")").args.at("value"), "0.5");
  }
  EXPECT_THAT(trace.named("never ended"), Each(testing::Property(&Event::unfinished, true)));
  EXPECT_THAT(trace.named("never ended"), SizeIs(4));
  EXPECT_THAT(trace.problems, ElementsAre(Pair("events_lost", 300 - trace.named("flood").size())));
  EXPECT_THAT(trace.other_data, testing::HasSubstr(R"("job":"sample")"));
}

}  // namespace warptape::test
