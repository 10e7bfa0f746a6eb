// Copies new flight entries, and the changes of their states, from the ring into the capture.
#pragma once

#include <functional>

#include "flight/recorder.hpp"

namespace warptape::flight {

class Scribe {
 public:
  /// After this many entries it should run, to be well ahead of the ring.
  static constexpr u64 kBatch = 1024;

  explicit Scribe(const Recorder& recorder) : recorder_(recorder) {}

  /// A Journal::Gather.
  u64 gather(const std::function<void(capture::Notes)>& write, bool is_last);

 private:
  struct Followed {
    u64 id;
    std::optional<capture::State> noted;
  };

  /// Returns whether more may come of it.
  bool follow(Followed& followed, capture::Notes& notes, size_t& tensors);

  const Recorder& recorder_;
  std::vector<Followed> followed_;
  u64 next_id_ = 1;
  u64 lost_ = 0;
};

}  // namespace warptape::flight
