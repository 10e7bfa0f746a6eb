#include "rings/drain.hpp"

#include <algorithm>

#include "capture/problem_names.hpp"

namespace warptape::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Duration kMinInterval = 250us;
constexpr Duration kFirstInterval = 1ms;
constexpr Duration kMaxInterval = 10ms;
/// When no kernel has recorded for a while.
constexpr Duration kQuietInterval = 64ms;
constexpr Duration kQuietAfter = 1s;
/// When no unused probe can still be around.
constexpr Duration kIdleInterval = 200ms;
constexpr Duration kProbeLifetime = 10s;
/// Polls are timed to find rings this full, which leaves room in case a poll is late.
constexpr double kWantedFill = 0.08;
constexpr Duration kCheckpointPeriod = 250ms;

constexpr Duration kLastKernelsTimeout = 1s;

/// Two polls find an open channel's head. One more is needed if it had lapped us, and one to confirm its last begins.
constexpr int kMaxPasses = 5;
/// Smaller polls are not worth waking the workers.
constexpr size_t kSharedBytes = size_t{1} << 20;

Duration since(u64 earlier, u64 now) { return Duration(static_cast<int64_t>(now - earlier)); }

}  // namespace

Drain::Drain(RingPool& pool, u32 first_probe, detail::Gate::Selection selection, CaptureWriter& capture_writer,
             DrainObserver& observer)
    : pool_(pool), capture_writer_(capture_writer), observer_(observer), interval_(kMaxInterval) {
  for (WorkerBuffers& buffers : buffers_) {
    buffers.kept.block.device = static_cast<unsigned short>(device_id());
    buffers.kept.first_probe = buffers.scratch.first_probe = first_probe;
  }
  if (device_id() != 0) last_seen_empty_ = platform::now();
  read_everything();
  for (WorkerBuffers& buffers : buffers_) buffers.kept.lost_events = buffers.scratch.lost_events = 0;
  refusals_before_ = pool.refusals();
  if (!pool.device().geometry.shape.is_gated) return;
  gate_.emplace(pool, first_probe, selection, capture_writer);
  running_totals_.emplace(pool.device(), first_probe, capture_writer);
}

bool Drain::expect(capture::LaunchKind kind) {
  last_probe_time_ = platform::now();
  if (kind != capture::LaunchKind::single) has_reusable_probe_ = true;
  return is_idle_.exchange(false);
}

void Drain::read_task(size_t task, size_t worker) {
  const bool is_scratch = pool_.is_of_scratch(task);
  capture::DrainBatch& batch = is_scratch ? buffers_.at(worker).scratch : buffers_.at(worker).kept;
  capture::EventBlock& block = batch.block;
  size_t runs_seen = block.runs.size();
  size_t events_seen = block.events.size();
  const auto share = [&] {
    notify_observer(std::span(block.runs).subspan(runs_seen), std::span(block.events).subspan(events_seen));
    if (is_scratch) {
      block.runs.clear();
      block.events.clear();
    } else if (batch.is_large()) {
      write_batch(buffers_.at(worker));
    }
    runs_seen = block.runs.size();
    events_seen = block.events.size();
  };
  pool_.read(task, worker, batch, [&] {
    if (batch.is_large()) share();
  });
  share();
}

void Drain::notify_observer(std::span<const capture::Run> runs, std::span<const capture::Event> events) {
  if (runs.empty()) return;
  const std::lock_guard lock(observer_mutex_);
  observer_.see(runs, events);
  // A rough clock sample, so that a GPU that is too busy for any clock burst can still be placed in time.
  if (const std::optional<u64> earliest = std::exchange(last_seen_empty_, std::nullopt))
    capture_writer_.note(capture::ClockSample{device_id(), runs.front().channel.opened, *earliest, platform::now(), 0});
}

RingPool::Progress Drain::poll(bool is_flush) {
  const u64 began = platform::now();
  // The flight recorder needs to see all of a launch at once, kept or not.
  const bool needs_all = is_flush || observer_.is_watching();
  const size_t tasks =
      pool_.plan({.depth = needs_all || !gate_ || !capture_writer_.keeps_events() ? Depth::all : Depth::paced,
                  .reads_all_scratch = needs_all,
                  .may_pack = is_flush});
  // A ring's events must reach the file in order, though the ring may pass from one worker to another.
  if (pool_.planned_bytes() < kSharedBytes) {
    for (size_t task = 0; task < tasks; ++task) read_task(task, 0);
  } else {
    write_batch(buffers_.front());
    workers_.run(tasks, [&](size_t task, size_t worker) { read_task(task, worker); });
    for (WorkerBuffers& buffers : buffers_) write_batch(buffers);
  }
  const RingPool::Progress progress = pool_.finish();
  const bool has_omissions = gate_ && gate_->update();

  unreported_polls_ = progress.has_more ? (unreported_polls_ + 1) % kMaxPasses : 0;
  if (unreported_polls_ == 0) observer_.report(has_losses());
  if (!progress.has_more) read_until_ = began;
  has_open_channels_ = progress.rings_of_kernels != 0;
  if (last_seen_empty_ && progress.unread_rings == 0) last_seen_empty_ = began;
  has_changes_ = has_changes_ || progress.unread_rings != 0 || progress.leased_rings != 0 || has_omissions;
  return progress;
}

bool Drain::has_losses() const {
  const auto has_lost = [](const WorkerBuffers& buffers) {
    return buffers.kept.lost_events > 0 || buffers.scratch.lost_events > 0;
  };
  return std::ranges::any_of(buffers_, has_lost) || pool_.refusals().channels != refusals_before_.channels ||
         scratch_refusals() != 0;
}

void Drain::read_everything() {
  const u64 began = platform::now();
  for (int pass = 0; pass < kMaxPasses; ++pass) {
    const RingPool::Progress progress = poll(true);
    if (!progress.has_more && !progress.has_unconfirmed && (pass != 0 || progress.unread_rings == 0)) break;
  }
  read_until_ = std::max<u64>(read_until_, began);
}

void Drain::wait_for_kernels() {
  const u64 began = platform::now();
  while (poll(false).rings_of_kernels != 0 && since(began, platform::now()) < kLastKernelsTimeout) {
    std::this_thread::sleep_for(kFirstInterval);
  }
}

void Drain::write_batch(WorkerBuffers& buffers) {
  if (!buffers.kept.block.runs.empty()) capture_writer_.add(buffers.kept.block, buffers.encoder);
}

void Drain::checkpoint() {
  int64_t overwritten = 0;
  for (WorkerBuffers& buffers : buffers_) {
    write_batch(buffers);
    overwritten += buffers.kept.lost_events;
  }
  const detail::Refusals refusals = pool_.refusals();
  const u64 lost = static_cast<u64>(std::max<int64_t>(overwritten, 0)) + refusals.events - refusals_before_.events;
  capture::Checkpoint checkpoint{device_id(),
                                 read_until_,
                                 {{capture::problem::kEventsLost, lost},
                                  {capture::problem::kChannelsRefused, refusals.channels - refusals_before_.channels}}};
  if (gate_) gate_->add_problems(checkpoint.problems);
  capture_writer_.note(std::move(checkpoint));
  last_checkpoint_ = platform::now();
  has_changes_ = false;
}

Duration Drain::pace(const RingPool::Progress& progress, u64 now) {
  const Duration elapsed = since(std::exchange(last_poll_, now), now);
  interval_ = std::min(interval_ * 5 / 4, kMaxInterval);
  if (progress.fill > 0) {
    const double wanted_ns = static_cast<double>(elapsed.count()) * kWantedFill / progress.fill;
    if (wanted_ns < static_cast<double>(interval_.count()))
      interval_ = std::max(Duration(static_cast<int64_t>(wanted_ns)), kMinInterval);
  }
  // Set first, so that a probe made from here on wakes the thread.
  is_idle_ = interval_ == kMaxInterval;
  const u64 last_probe = last_probe_time_;
  const Duration probe_age = last_probe == 0 ? Duration::max() : since(last_probe, now);
  if (is_idle_ && probe_age < elapsed) interval_ = kFirstInterval;
  if (progress.unread_rings != 0) last_busy_ = now;
  if (since(last_busy_, now) > kQuietAfter && probe_age > kQuietAfter) {
    return has_reusable_probe_ || progress.leased_rings != 0 || probe_age < kProbeLifetime ? kQuietInterval
                                                                                           : kIdleInterval;
  }
  // Only the flight recorder needs these polls. So they may lose records, and are limited to a tenth of a core.
  if (!capture_writer_.keeps_events()) return std::max(kMaxInterval, 9 * since(now, platform::now()));
  // Copying a little from each of many rings occupies the bus for long, so polls wait until there is more to copy. A
  // burst of events also begins with a little, so the wait grows only while the rings stay nearly empty.
  const bool is_light = progress.unread_rings != 0 && progress.fill < kWantedFill / 4 && !observer_.is_watching();
  const Duration worthwhile = std::min(Duration(20 * progress.copy_ns), kIdleInterval);
  light_wait_ = is_light ? std::min(std::max(2 * light_wait_, kMinInterval), worthwhile) : Duration();
  if (progress.has_more) return {};
  if (light_wait_ > kMaxInterval) return light_wait_;
  return interval_ - std::min(interval_, since(now, platform::now()) / 2);
}

Duration Drain::step(PeriodicThread::Reason reason) {
  try {
    if (reason == PeriodicThread::Reason::stop && device_id() != 0) wait_for_kernels();
    const u64 now = platform::now();
    if (reason != PeriodicThread::Reason::time) {
      read_everything();
      if (running_totals_) running_totals_->update();
      checkpoint();
      return interval_;
    }
    const RingPool::Progress progress = poll(false);
    if (has_changes_ && since(last_checkpoint_, now) >= kCheckpointPeriod) {
      if (running_totals_) running_totals_->update();
      checkpoint();
    }
    return pace(progress, now);
  } catch (const std::exception&) {
    checkpoint();
    throw;
  }
}

}  // namespace warptape::runtime
