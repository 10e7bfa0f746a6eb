// What got slower or faster between two runs.
#pragma once

#include "analysis/stats.hpp"

namespace warptape::analysis {

enum class Metric : uint8_t { mean, p50, p99, total, self };

/// A row that only one of the runs finished has no value in the other. A partial row has none either.
struct Change {
  StatsKey key;
  uint64_t count_before = 0;
  uint64_t count_after = 0;
  std::optional<double> before_ns;
  std::optional<double> after_ns;
  uint64_t unfinished_before = 0;
  uint64_t unfinished_after = 0;
  bool is_partial = false;  ///< In either run. Even its unfinished spans may only have lost their ends.

  /// A time of zero counts as 1 ns.
  [[nodiscard]] std::optional<double> percent() const;
};

/// Those that cost the most time come first, and those that save the most come last.
std::vector<Change> compare(const Stats& before, const Stats& after, Metric metric);

}  // namespace warptape::analysis
