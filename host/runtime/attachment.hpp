// A session's hold on one device: its pool, its drain and its clock bursts.
#pragma once

#include <warptape/device/channel.hpp>

#include "runtime/drain.hpp"

namespace warptape::runtime {

class Attachment {
 public:
  Attachment(const PoolRequest& request, Journal& journal, Breaker& breaker);

  /// A probe with a number of its own. Unless it is for a single launch, it follows the switch of `session`.
  Probe make_probe(capture::LaunchKind kind, u32 session);

  [[nodiscard]] Device& device() const { return pool_->device(); }

  bool flush(Deadline deadline);
  /// Returns false if a thread is stuck. The attachment must then be leaked.
  bool stop(Deadline deadline);

 private:
  Duration sample(Journal& journal, Ticker::Reason reason);

  RingPool::Loan pool_;
  Drain drain_;
  u64 last_burst_ = 0;
  Ticker drain_thread_;
  std::optional<Ticker> clock_thread_;
};

}  // namespace warptape::runtime
