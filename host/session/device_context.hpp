// What a session has for one device: the pool, the drain, the clock bursts and the GPU events.
#pragma once

#include "capture/snapshot.hpp"
#include "flight/channel_observer.hpp"
#include "flight/event_poller.hpp"
#include "rings/drain.hpp"
#include "rings/launch_selector.hpp"

namespace warptape::runtime {

enum class Skipping { allowed, never };

class DeviceContext {
 public:
  /// Asked before each clock burst except the first, since a burst launches a kernel. Null means always.
  using WantsClock = bool (*)();

  DeviceContext(const PoolRequest& request, const Settings& settings, CaptureWriter& capture_writer,
                flight::Recorder& recorder, flight::Tracker& tracker, ErrorLatch& latch, WantsClock wants_clock);

  /// Makes a probe with a new number. Unless it is for a single launch, it follows the start and stop of `session`.
  Probe make_probe(std::string_view name, int rank, capture::LaunchKind kind, u32 session, Skipping skipping);
  /// Waits until the stream's kernels have ended and their rings are empty.
  void wait_for_room(Stream stream);

  [[nodiscard]] Device& device() const { return pool_->device(); }
  [[nodiscard]] const capture::PoolLayout& layout() const { return layout_; }
  [[nodiscard]] flight::EventPoller& events() { return events_; }

  struct Image {
    capture::PoolImage image;
    bool is_known;  ///< Whether the drain, and so the flight recorder, has seen all of the image.
    std::unique_ptr<capture::Mapping> memory;
    std::string error;
  };
  /// The rings as they are now, even if threads or the GPU are stuck. If they cannot be read, as the drain last saw
  /// them.
  Image image();

  [[nodiscard]] bool has_failed() const;
  [[nodiscard]] bool has_open_channels() const { return drain_.has_open_channels(); }

  bool flush(Deadline deadline);
  /// Returns false if a thread is stuck. The device context must then be leaked.
  bool stop(Deadline deadline);

 private:
  /// Makes the drain read everything, and gives up if that takes long. Returns whether it succeeded.
  bool catch_up();
  Image image_of_rings();
  [[nodiscard]] capture::PoolImage image_of_history() const;
  Duration sample(CaptureWriter& capture_writer, PeriodicThread::Reason reason);

  RingPool::Loan pool_;
  capture::PoolLayout layout_;
  flight::ChannelObserver observer_;
  LaunchSelector selector_;
  Drain drain_;
  WantsClock wants_clock_;
  u64 last_burst_ = 0;
  flight::EventPoller events_;
  PeriodicThread drain_thread_;
  std::optional<PeriodicThread> clock_thread_;
};

}  // namespace warptape::runtime
