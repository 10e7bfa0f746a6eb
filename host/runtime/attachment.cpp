#include "runtime/attachment.hpp"

#include "runtime/clock_sync.hpp"

namespace warptape::runtime {
namespace {

/// One sequence for the process, because pools pass from session to session.
std::atomic<u32> next_probe = 1;

}  // namespace

Attachment::Attachment(const PoolRequest& request, Journal& journal, Breaker& breaker)
    : pool_(RingPool::borrow(request)),
      drain_(*pool_, next_probe, journal),
      drain_thread_("warptape-drain", breaker, [this](Ticker::Reason reason) {
        const Duration sleep = drain_.step(reason);
        if (reason == Ticker::Reason::stop) device().set_recording(0, std::nullopt);
        return sleep;
      }) {
  journal.note(&capture::Notes::devices, device().description);
  if (device().clock_link() == nullptr) return;
  // The first burst comes before any traced kernel, which may fill the GPU for good.
  sample(journal, Ticker::Reason::stop);
  clock_thread_.emplace("warptape-clock", breaker,
                        [this, &journal](Ticker::Reason reason) { return sample(journal, reason); });
}

Duration Attachment::sample(Journal& journal, Ticker::Reason reason) {
  // A flush adds a burst only if the bound has had time to widen.
  constexpr Duration kFlushPeriod = std::chrono::milliseconds(10);
  const Duration age(static_cast<int64_t>(platform::now() - last_burst_));
  if (reason != Ticker::Reason::stop && age < kFlushPeriod) return kBurstPeriod - age;
  if (const auto sample = sample_clock(*device().clock_link(), device().description)) {
    journal.note(&capture::Notes::clock_samples, *sample);
  }
  last_burst_ = platform::now();
  return kBurstPeriod;
}

Probe Attachment::make_probe(capture::LaunchKind kind, u32 session) {
  Device& target = device();
  if (!target.is_alive()) throw std::runtime_error("the GPU failed or was reset");
  Probe probe;
  (target.description.id == 0 ? probe.launch.cpu_pool : probe.launch.gpu_pool) = target.pool;
  std::ranges::copy(target.geometry.tiers, std::begin(probe.launch.tiers));
  probe.launch.warps_per_processor = target.warps_per_processor;
  probe.launch.probe = next_probe++;
  probe.launch.switch_session = kind == capture::LaunchKind::single ? 0 : session;
  if (drain_.expect(kind)) drain_thread_.wake();
  return probe;
}

bool Attachment::flush(Deadline deadline) {
  const bool drained = drain_thread_.flush(deadline);
  return (!clock_thread_ || clock_thread_->flush(deadline)) && drained;
}

bool Attachment::stop(Deadline deadline) {
  const bool drained = drain_thread_.stop(deadline);
  return (!clock_thread_ || clock_thread_->stop(deadline)) && drained;
}

}  // namespace warptape::runtime
