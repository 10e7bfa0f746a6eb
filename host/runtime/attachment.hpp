// A session's hold on one device: its pool, its drain, its clock bursts and its events.
#pragma once

#include "capture/moments.hpp"
#include "flight/event_poller.hpp"
#include "runtime/drain.hpp"

namespace warptape::runtime {

class Attachment {
 public:
  Attachment(const PoolRequest& request, Journal& journal, flight::Recorder& recorder, flight::Tracker& tracker,
             Breaker& breaker);

  /// A probe with a number of its own. Unless it is for a single launch, it follows the switch of `session`.
  Probe make_probe(capture::LaunchKind kind, u32 session);

  [[nodiscard]] Device& device() const { return pool_->device(); }
  [[nodiscard]] flight::EventPoller& events() { return events_; }

  struct Image {
    capture::PoolImage image;
    bool is_known;  ///< Whether the drain has seen all of it.
    std::unique_ptr<capture::Mapping> memory;
    std::string trouble;
  };
  /// The rings as they are now, whatever is stuck. If they cannot be had, as the drain last saw them.
  Image image();

  [[nodiscard]] bool has_failed() const;
  [[nodiscard]] bool has_open_channels() const { return drain_.has_open_channels(); }

  bool flush(Deadline deadline);
  /// Returns false if a thread is stuck. The attachment must then be leaked.
  bool stop(Deadline deadline);

 private:
  /// Has the drain read everything, unless that takes long. Returns whether it has.
  bool catch_up();
  Image image_of_rings();
  Duration sample(Journal& journal, Ticker::Reason reason);

  RingPool::Loan pool_;
  capture::PoolLayout layout_;
  flight::Lookout lookout_;
  Drain drain_;
  u64 last_burst_ = 0;
  flight::EventPoller events_;
  Ticker drain_thread_;
  std::optional<Ticker> clock_thread_;
};

}  // namespace warptape::runtime
