// Empties one pool into the capture writer, as often as its rings need.
#pragma once

#include "os/worker_pool.hpp"
#include "rings/drain_observer.hpp"
#include "rings/gate_control.hpp"
#include "rings/running_totals.hpp"

namespace warptape::runtime {

class Drain {
 public:
  /// Skips whatever probes before `first_probe` have left in the pool.
  Drain(RingPool& pool, u32 first_probe, detail::Gate::Selection selection, CaptureWriter& capture_writer,
        DrainObserver& observer);

  /// Says that a probe was handed out. Returns whether the drain sleeps so long that it should be woken.
  bool expect(capture::LaunchKind kind);

  /// A PeriodicThread's step.
  Duration step(PeriodicThread::Reason reason);

  /// Any thread may call these. Everything recorded before read_until() has been read.
  [[nodiscard]] u64 read_until() const { return read_until_; }
  [[nodiscard]] bool has_open_channels() const { return has_open_channels_; }
  [[nodiscard]] u64 scratch_refusals() const { return gate_ ? gate_->scratch_refusals() : 0; }
  [[nodiscard]] u64 channels_refused_before() const { return refusals_before_.channels; }

 private:
  /// What one worker has read and not yet passed on.
  struct WorkerBuffers {
    capture::DrainBatch kept;
    capture::DrainBatch scratch;  ///< Events of skipped launches. Only the observer sees them.
    capture::EventEncoder encoder;
  };

  RingPool::Progress poll(bool is_flush);
  void read_task(size_t task, size_t worker);
  void notify_observer(std::span<const capture::Run> runs, std::span<const capture::Event> events);
  [[nodiscard]] u32 device_id() const { return pool_.device().description.id; }
  [[nodiscard]] bool has_losses() const;
  void read_everything();
  void wait_for_kernels();
  void write_batch(WorkerBuffers& buffers);
  void checkpoint();
  Duration pace(const RingPool::Progress& progress, u64 now);

  std::array<WorkerBuffers, kMaxDrainWorkers> buffers_;
  RingPool& pool_;
  CaptureWriter& capture_writer_;
  DrainObserver& observer_;
  std::mutex observer_mutex_;
  std::optional<GateControl> gate_;
  std::optional<RunningTotalsReader> running_totals_;
  detail::Refusals refusals_before_{};

  std::atomic<u64> last_probe_time_ = 0;
  std::atomic<bool> has_reusable_probe_ = false;
  std::atomic<bool> is_idle_ = false;
  std::atomic<u64> read_until_ = 0;
  std::atomic<bool> has_open_channels_ = false;

  Duration interval_;
  Duration light_wait_{};
  u64 last_poll_ = 0;
  u64 last_busy_ = 0;
  u64 last_checkpoint_ = 0;
  int unreported_polls_ = 0;
  bool has_changes_ = false;
  std::optional<u64> last_seen_empty_;  ///< When the pool was last seen empty. Cleared when the first channel comes.
  WorkerPool workers_{kMaxDrainWorkers};
};

}  // namespace warptape::runtime
