#include "runtime/attachment.hpp"

#include "runtime/clock_sync.hpp"

namespace warptape::runtime {
namespace {

/// One sequence for the process, because pools pass from session to session.
std::atomic<u32> next_probe = 1;

}  // namespace

Attachment::Attachment(const PoolRequest& request, Journal& journal, flight::Recorder& recorder,
                       flight::Tracker& tracker, Breaker& breaker)
    : pool_(RingPool::borrow(request)),
      layout_{device().box_offset, device().description.id, next_probe, device().geometry.tiers},
      lookout_(tracker, layout_.device),
      drain_(*pool_, layout_.first_probe, journal, lookout_),
      events_(device().stream_timer(), recorder, breaker),
      drain_thread_("warptape-drain", breaker, [this](Ticker::Reason reason) {
        const Duration sleep = drain_.step(reason);
        if (reason == Ticker::Reason::stop) device().set_recording(0, std::nullopt);
        return sleep;
      }) {
  journal.note(device().description);
  layout_.channels_refused = drain_.channels_refused_before();
  recorder.ledger().add(layout_);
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
  // A burst that cannot start makes no call, and a drain in a black box none at all.
  device().check_health();
  if (const auto sample = sample_clock(*device().clock_link(), device().description)) {
    journal.note(*sample);
    lookout_.set_clock(*sample, device().description.ticks_per_second);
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

bool Attachment::catch_up() {
  using namespace std::chrono_literals;
  // No copy takes longer, even at 2 GB/s.
  const u64 longest_call_ns = 50'000'000 + device().geometry.pool_bytes() / 2;
  const uint64_t asked = drain_thread_.ask_to_flush();
  for (const Deadline deadline = in(400ms + Duration(2 * longest_call_ns));
       !drain_thread_.has_flushed(asked, in(5ms));) {
    const u64 since = device().in_driver_since;
    if ((since != 0 && platform::now() - since > longest_call_ns) || drain_thread_.has_ended() || in(0ms) > deadline)
      return false;
  }
  return true;
}

Attachment::Image Attachment::image() {
  Image image = image_of_rings();
  if (!events_.catch_up(in(std::chrono::milliseconds(100)))) {
    image.trouble += image.trouble.empty() ? "" : ", and ";
    image.trouble += "entries that are timed by events may have got further, since CUDA is blocked or has failed";
  }
  return image;
}

Attachment::Image Attachment::image_of_rings() {
  const u64 now = platform::now();
  const bool caught_up = catch_up();
  if (device().host_pool != nullptr) return {{layout_, device().host_pool, now}, caught_up};
  if (caught_up || (drain_thread_.has_ended() && !drain_thread_.has_failed()))
    return {{layout_, device().mirror, drain_.read_until()}, true};
  try {
    std::unique_ptr<capture::Mapping> memory = device().read_from_outside();
    const auto* const pool = reinterpret_cast<const detail::Pool*>(memory->data());
    return {{layout_, pool, platform::now()}, false, std::move(memory)};
  } catch (const std::runtime_error& error) {
    return {{layout_, device().mirror, drain_.read_until(), true},
            true,
            nullptr,
            std::string("the rings are as they were last read, since ") + error.what()};
  }
}

bool Attachment::has_failed() const {
  return drain_thread_.has_failed() || (clock_thread_ && clock_thread_->has_failed());
}

bool Attachment::flush(Deadline deadline) {
  const bool drained = drain_thread_.flush(deadline);
  const bool polled = events_.flush(deadline);
  return (!clock_thread_ || clock_thread_->flush(deadline)) && drained && polled;
}

bool Attachment::stop(Deadline deadline) {
  const bool drained = drain_thread_.stop(deadline);
  const bool polled = events_.stop(deadline);
  return (!clock_thread_ || clock_thread_->stop(deadline)) && drained && polled;
}

}  // namespace warptape::runtime
