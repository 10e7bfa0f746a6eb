// Percentiles of durations, in bounded memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace warptape::analysis {

/// Exact until coarsen() is called, and within 0.4% after that.
class Distribution {
 public:
  void add(int64_t ns) {
    if (counts_.empty()) {
      values_.push_back(ns);
    } else {
      count(ns);
    }
  }

  [[nodiscard]] size_t values_held() const { return values_.size(); }
  /// There must be a value.
  void coarsen();

  /// The least value that this many hundredths of all `total` do not exceed.
  [[nodiscard]] int64_t percentile(uint64_t hundredths, uint64_t total);

 private:
  void count(int64_t ns);

  std::vector<int64_t> values_;
  std::vector<uint64_t> counts_;  ///< By bucket, from the first that is used.
  size_t first_bucket_ = 0;
};

}  // namespace warptape::analysis
