// Which channels of a GPU belong to one launch, when a graph may have replayed it.
#include "support/inputs.hpp"
#include "support/staged_capture.hpp"

namespace warptape::test {
namespace {

using capture::LaunchKind;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;
using testing::SizeIs;

class Replays : public InputTest {
 protected:
  static constexpr u64 kLength = 1000;
  static constexpr u64 kLongPause = 50'000;

  /// These blocks record one after the other.
  [[nodiscard]] Trace in_turn(LaunchKind kind, const std::vector<u32>& blocks, u64 pause = kLongPause) const {
    std::vector<StagedCapture::Channel> channels;
    for (const u32 block : blocks) {
      const u64 start = channels.size() * (kLength + pause);
      channels.push_back({block, 0, block, "", start, start + kLength, {{"step", start, start + kLength}}});
    }
    StagedCapture capture(4);
    capture.launch("kernel", 0, channels, kind);
    return trace_of({put("capture", capture.bytes())});
  }

  static void expect_one_in_doubt(const Trace& trace, size_t steps) {
    EXPECT_THAT(trace.numbers("kernel", "may_be_several"), ElementsAre(1));
    EXPECT_THAT(trace.numbers("kernel", "partial"), ElementsAre(1));
    EXPECT_THAT(trace.problems, ElementsAre(Pair("launches_in_doubt", 1)));
    EXPECT_THAT(trace.named("step"), SizeIs(steps));
  }

  static void expect_certain(const Trace& trace, size_t launches) {
    EXPECT_THAT(trace.named("kernel"), SizeIs(launches));
    EXPECT_THAT(trace.problems, IsEmpty());
  }
};

TEST_F(Replays, AreToldApartByAWarpThatComesBack) { expect_certain(in_turn(LaunchKind::repeated, {0, 0, 0}), 3); }

TEST_F(Replays, WithNoWarpInCommonAreInDoubt) { expect_one_in_doubt(in_turn(LaunchKind::repeated, {0, 1}), 2); }

TEST_F(Replays, OfAProbeForOneLaunchAreInDoubt) { expect_one_in_doubt(in_turn(LaunchKind::single, {0, 0, 0}), 3); }

TEST_F(Replays, AreNotSuspectedWhereOnePlainLaunchPauses) { expect_certain(in_turn(LaunchKind::single, {0, 1, 2}), 1); }

TEST_F(Replays, AreNotSuspectedBetweenTheWavesOfAGrid) {
  constexpr u32 kSms = 4;
  std::vector<StagedCapture::Channel> channels;
  for (u32 block = 0; block < 3 * kSms; ++block) {
    const u64 start = block / kSms * (kLength + 3000);
    channels.push_back({block, 0, block % kSms, "", start, start + kLength});
  }
  StagedCapture capture(kSms);
  capture.launch("kernel", 0, channels, LaunchKind::repeated);
  expect_certain(trace_of({put("capture", capture.bytes())}), 1);
}

TEST_F(Replays, AreNotSuspectedWhereAPauseIsTooShortForOne) {
  expect_certain(in_turn(LaunchKind::repeated, {0, 1}, 100), 1);
  expect_certain(in_turn(LaunchKind::single, {0, 0}, 100), 1);
}

}  // namespace
}  // namespace warptape::test
