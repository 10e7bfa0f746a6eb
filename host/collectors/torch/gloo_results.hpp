// Gloo's worker thread wakes the caller of a collective first, and tells the flight recorder afterwards. If the caller
// destroys the group or exits in between, a finished collective stays unfinished in the entries.
#pragma once

#include <mutex>

#include "collectors/torch/detached_call.hpp"

namespace warptape::collectors::torch {

/// Any thread may use it. Never destroy one that has waited.
class GlooResults {
 public:
  /// Waits up to 0.2 s for the recorder to retire its collectives. If that is not enough, it never waits again: a
  /// collective has failed, or needs the GIL, which the caller may hold.
  void wait();

 private:
  void poll(runtime::Deadline deadline);

  std::mutex mutex_;
  bool has_given_up_ = false;
  DetachedCall call_;
  std::string counts_;  ///< Only the detached call uses it.
};

}  // namespace warptape::collectors::torch
