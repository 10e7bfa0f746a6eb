// Gloo's worker thread wakes the caller of a collective first, and tells the flight recorder afterwards. If the caller
// destroys the group or exits in between, a finished collective stays unfinished in the entries.
#pragma once

#include <mutex>

#include "collectors/torch/detached_call.hpp"

namespace warptape::collectors::torch {

/// Any thread may use it. Never destroy one that has waited.
class GlooResults {
 public:
  /// Waits up to 0.2 s for the recorder to retire its collectives. One that takes longer is not waited for again.
  void wait();

 private:
  void poll(runtime::Deadline deadline);

  std::mutex mutex_;
  DetachedCall call_;

  // Only the detached call uses these.
  std::string counts_;
  int64_t newest_given_up_ = -1;
};

}  // namespace warptape::collectors::torch
