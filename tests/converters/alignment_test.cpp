// Jobs whose hosts' clocks are wrong by known amounts.
#include <random>

#include "support/inputs.hpp"

namespace warptape::test {
namespace {

class Alignment : public InputTest {
 protected:
  struct Skew {
    int64_t offset_ns;
    double drift_ppm;
  };

  /// Flight dumps of all-reduces every 100 ms for a minute. Ranks come up to 200 µs late, and see the end within 20 µs.
  void put_job(const std::vector<Skew>& skews, const std::vector<std::vector<size_t>>& groups) {
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    std::vector<nlohmann::json> entries(skews.size());
    for (int64_t sequence = 0; sequence < 600; ++sequence) {
      for (size_t group = 0; group < groups.size(); ++group) {
        const int64_t begun = sequence * 100'000'000 + static_cast<int64_t>(group) * 1'000'000;
        std::map<size_t, int64_t> arrivals;
        int64_t last = 0;
        for (const size_t rank : groups[group])
          last = std::max(last, arrivals[rank] = begun + static_cast<int64_t>(random() % 200'000));
        for (const auto& [rank, arrival] : arrivals) {
          const auto read = [skew = skews[rank]](int64_t time) {
            return kNpkitStart + time + skew.offset_ns + std::llround(static_cast<double>(time) * skew.drift_ppm / 1e6);
          };
          entries[rank].push_back(
              {{"profiling_name", "nccl:all_reduce"},
               {"process_group", {std::to_string(group), ""}},
               {"collective_seq_id", sequence},
               {"input_sizes", {{8}}},
               {"input_dtypes", {"Float"}},
               {"state", "completed"},
               {"time_created_ns", read(arrival)},
               {"time_discovered_completed_ns", read(last + 5000 + static_cast<int64_t>(random() % 15'000))}});
        }
      }
    }
    for (size_t rank = 0; rank < skews.size(); ++rank)
      put("rank_" + std::to_string(rank), nlohmann::json{{"entries", entries[rank]}}.dump());
  }

  void expect_found(const std::vector<Skew>& skews) const {
    const nlohmann::json clocks = stats_of({path()}).at("clocks");
    ASSERT_EQ(clocks.size(), skews.size());
    for (size_t rank = 0; rank < skews.size(); ++rank) {
      const double bound = clocks[rank].at("bound_ns");
      EXPECT_LT(bound, 50'000);
      EXPECT_NEAR(clocks[rank].at("offset_ns"), static_cast<double>(skews[rank].offset_ns), bound);
      EXPECT_NEAR(clocks[rank].at("drift_ppm"), skews[rank].drift_ppm, 1);
    }
    for (const auto& [from, to] : trace_of({path()}).flows) EXPECT_GE(from.end, to.start);
  }
};

TEST_F(Alignment, FindsOffsetsFromMicrosecondsToSecondsAndDrift) {
  const std::vector<Skew> skews = {{0, 0}, {50'000, 0}, {-3'000'000, 20}, {5'000'000'000, -20}};
  put_job(skews, {{0, 1, 2, 3}});
  expect_found(skews);
  EXPECT_THAT(run_warptape({"stats", path()}).errors,
              testing::HasSubstr("rank 3: it was 5.00 s ahead and drifted by -20.0 ppm"));
}

TEST_F(Alignment, ReachesAHostThroughAnother) {
  const std::vector<Skew> skews = {{0, 0}, {-70'000'000, 0}, {900'000, 20}};
  put_job(skews, {{0, 1}, {1, 2}});
  expect_found(skews);
}

TEST_F(Alignment, LeavesWhatTheDataDoesNotProveWrong) {
  put_job({{0, 0}, {2000, 0}}, {{0, 1}});
  const nlohmann::json clock = stats_of({path()}).at("clocks").at(1);
  EXPECT_EQ(clock.at("offset_ns"), 0);
  EXPECT_GE(clock.at("bound_ns"), 2000);
  for (const nlohmann::json& real :
       stats_of({"samples/flight/nccl_ddp_with_kineto"}).at("clocks").get<std::vector<nlohmann::json>>())
    EXPECT_EQ(real.at("offset_ns"), 0);
}

TEST_F(Alignment, ProfilesAloneAreAlignedByOrderAndSaySo) {
  for (const int rank : {0, 1}) {
    const nlohmann::json args = {
        {"correlation", 1}, {"Process Group Name", "0"}, {"In msg nelems", 8}, {"dtype", "Float"}};
    const nlohmann::json kernel = {
        {"ph", "X"}, {"cat", "kernel"}, {"name", "ncclAllReduce"}, {"ts", 1.8e15 + 5e6 * rank},
        {"dur", 30}, {"args", args}};
    put("rank-" + std::to_string(rank) + ".123.json",
        nlohmann::json{{"traceEvents", nlohmann::json::array({kernel})}}.dump());
  }
  const nlohmann::json stats = stats_of({path()});
  EXPECT_NEAR(stats.at("clocks").at(1).at("offset_ns"), 5e9, 1000);
  EXPECT_EQ(stats.at("problems"), (nlohmann::json{{"clocks_aligned_by_order", 1}}));
  EXPECT_EQ(stats_of({path(), "--no-align"}).at("problems"), (nlohmann::json{{"collectives_not_matched", 1}}));
}

TEST_F(Alignment, CanBeTurnedOff) {
  put_job({{0, 0}, {5'000'000'000, 0}}, {{0, 1}});
  const Trace trace = trace_of({path(), "--no-align", "--collective", "0"});
  ASSERT_THAT(trace.events, testing::SizeIs(2));
  EXPECT_GT(trace.events[1].start - trace.events[0].start, 4'999'000'000);
}

TEST_F(Alignment, SaysWhenNoClockExplainsTheData) {
  put_job({{0, 0}, {0, 5000}}, {{0, 1}});
  EXPECT_EQ(stats_of({path()}).at("problems"), (nlohmann::json{{"clocks_contradicted", 1}}));
}

}  // namespace
}  // namespace warptape::test
