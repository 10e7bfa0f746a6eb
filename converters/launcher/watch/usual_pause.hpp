// How long a job usually goes without a collective.
#pragma once

#include <algorithm>
#include <deque>

#include "launcher/watch/job_status.hpp"

namespace warptape::launcher {

class UsualPause {
 public:
  /// `pause` is the time between two sightings of progress, which are looked for once a `period`.
  void add(Seconds pause, Seconds period) {
    constexpr size_t kMaxPauses = 256;
    constexpr int kSteadyPeriods = 5;
    pauses_.push_back(pause);
    if (pauses_.size() > kMaxPauses) pauses_.pop_front();
    if (steady_periods_ == kSteadyPeriods) return;
    steady_periods_ = pause < 2 * period ? steady_periods_ + 1 : 0;
    // A job's start has long pauses that its steps do not have. They are forgotten when it first runs steadily.
    if (steady_periods_ == kSteadyPeriods) pauses_.erase(pauses_.begin(), pauses_.end() - kSteadyPeriods);
  }

  /// A pause counts as usual once it has come three times, so that one checkpoint does not delay the next verdict.
  [[nodiscard]] Seconds length() const {
    std::vector<Seconds> pauses(pauses_.begin(), pauses_.end());
    std::ranges::sort(pauses, std::greater());
    return pauses.empty() ? Seconds() : pauses[std::min<size_t>(2, pauses.size() - 1)];
  }

 private:
  std::deque<Seconds> pauses_;
  int steady_periods_ = 0;
};

}  // namespace warptape::launcher
