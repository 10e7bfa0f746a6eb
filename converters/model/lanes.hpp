// Spreads intervals that overlap over as few lanes as will do.
#pragma once

#include <cstdint>
#include <functional>
#include <queue>

namespace warptape::model {

template <class T>
using LeastFirst = std::priority_queue<T, std::vector<T>, std::greater<>>;

/// Hands out the lowest lane that is free.
class Lanes {
 public:
  uint32_t take() {
    if (free_.empty()) return count_++;
    const uint32_t lane = free_.top();
    free_.pop();
    return lane;
  }
  void release(uint32_t lane) { free_.push(lane); }

  /// Takes a lane until `end`. Calls must come in order of `start`.
  uint32_t place(int64_t start, int64_t end) {
    for (; !busy_.empty() && busy_.top().first <= start; busy_.pop()) release(busy_.top().second);
    const uint32_t lane = take();
    busy_.emplace(end, lane);
    return lane;
  }

  [[nodiscard]] uint32_t count() const { return count_; }

 private:
  LeastFirst<uint32_t> free_;
  LeastFirst<std::pair<int64_t, uint32_t>> busy_;
  uint32_t count_ = 0;
};

}  // namespace warptape::model
