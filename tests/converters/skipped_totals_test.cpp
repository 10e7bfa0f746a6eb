// The sums of launches in totals mode that the gate skipped.
#include "capture/problem_names.hpp"
#include "support/inputs.hpp"
#include "support/staged_capture.hpp"

namespace warptape::test {
namespace {

class SumsOfSkips : public InputTest {
 protected:
  static constexpr u64 kPeriod = 100'000;
  static constexpr u64 kLength = 1000;

  /// One launch is kept, and each launch has one step.
  SumsOfSkips() { capture_.launch("kernel", 0, {with_step()}); }

  static StagedCapture::Channel with_step() { return {.end = kLength, .totals = {{"step", 1, 100}}}; }

  void skip(u64 number, const std::vector<StagedCapture::Channel>& channels = {}, const std::string& name = "kernel") {
    capture_.launch(name, number * kPeriod, channels);
    capture_.skip(number * kPeriod);
    ++skips_;
  }

  /// The drain saves the sums and the number of skips just before the launch with this number.
  void save_sums(u32 steps, u64 number) {
    capture_.running_total({"step", steps, 100 * steps}, number * kPeriod - 1);
    capture_.notes().checkpoints.push_back({1, number * kPeriod, {{capture::problem::kLaunchesSkipped, skips_}}});
  }

  capture::Notes& notes() { return capture_.notes(); }

  [[nodiscard]] nlohmann::json stats(std::vector<std::string> flags = {}) const {
    flags.push_back(put("capture", capture_.bytes()));
    return stats_of(flags);
  }

 private:
  StagedCapture capture_{4};
  u64 skips_ = 0;
};

TEST_F(SumsOfSkips, CountAlsoWhereNoLaunchOfTheKernelWasKept) {
  skip(1, {}, "rare kernel");
  save_sums(1, 2);
  const nlohmann::json found = stats();
  EXPECT_EQ(row_of(found, "step").at("count"), 2);
  EXPECT_EQ(found.at("problems"), nlohmann::json({{"launches_summed", 1}}));
}

TEST_F(SumsOfSkips, ArePartialIfTheTableRefusedSome) {
  skip(1);
  save_sums(1, 2);
  EXPECT_FALSE(row_of(stats(), "step").value("partial", false));
  notes().running_totals.push_back({.device = 1, .site = detail::RunningTotals::kRefused, .count = 1});
  const nlohmann::json found = stats();
  EXPECT_TRUE(row_of(found, "step").value("partial", false));
  EXPECT_EQ(found.at("problems"), nlohmann::json({{"launches_skipped", 1}}));
}

TEST_F(SumsOfSkips, CountOnceIfADumpShowsTheLaunch) {
  StagedCapture::Channel closed = with_step();
  closed.is_in_scratch_ring = true;
  skip(1, {closed, {.warp = 1, .is_in_scratch_ring = true}});
  save_sums(1, 2);
  const nlohmann::json found = stats();
  EXPECT_EQ(row_of(found, "kernel").at("unfinished"), 1);
  EXPECT_EQ(row_of(found, "step").at("count"), 2);
}

TEST_F(SumsOfSkips, IncludeTheLongWaitOfAChannelThatDidNotKnowOfTheSkip) {
  skip(1, {{.end = kLength, .scopes = {{.name = "flag", .start = 100, .end = 900, .is_wait = true}}}});
  save_sums(1, 2);
  const nlohmann::json row = row_of(stats(), "flag");
  EXPECT_EQ(row.at("count"), 1);
  EXPECT_EQ(row.at("total_ns"), 800);
}

TEST_F(SumsOfSkips, AreNotClaimedForTheLastLaunchesOfAKilledProcess) {
  skip(1);
  save_sums(1, 2);
  skip(3);
  notes().endings.clear();
  EXPECT_EQ(stats().at("problems").at("launches_summed"), 1);
}

TEST_F(SumsOfSkips, AreNotTakenForThoseOfTheCollectiveDuringWhichTheyWereSaved) {
  for (u64 number = 1; number < 5; ++number) skip(number);
  save_sums(4, 5);
  notes().groups.push_back({.id = 1, .name = "world", .ranks = {0}});
  notes().flight_entries.push_back({.id = 1, .name = "all_reduce", .group = 1, .sequence = 1, .host_time = 1});
  notes().state_changes = {{1, capture::State::started, 2}, {1, capture::State::completed, 6 * kPeriod}};
  EXPECT_EQ(row_of(stats(), "step").at("count"), 5);
  EXPECT_EQ(row_of(stats({"--collective", "1"}), "step").at("count"), 1);
}

}  // namespace
}  // namespace warptape::test
