#include "session/device_context.hpp"

#include "rings/clock_sync.hpp"

namespace warptape::runtime {
namespace {

/// One sequence for the process, because pools pass from session to session.
std::atomic<u32> next_probe = 1;

}  // namespace

DeviceContext::DeviceContext(const PoolRequest& request, const Settings& settings, CaptureWriter& capture_writer,
                             flight::Recorder& recorder, flight::Tracker& tracker, ErrorLatch& latch,
                             WantsClock wants_clock)
    : pool_(RingPool::borrow(request)),
      layout_{device().box_offset, device().description.id, next_probe, device().geometry.tiers},
      observer_(tracker, layout_.device),
      selector_(settings),
      drain_(*pool_, layout_.first_probe, selector_.selection(), capture_writer, observer_),
      wants_clock_(wants_clock),
      events_(device().stream_timer(), recorder, latch),
      drain_thread_("warptape-drain", latch, [this](PeriodicThread::Reason reason) {
        const Duration sleep = drain_.step(reason);
        if (reason == PeriodicThread::Reason::stop) device().set_recording(0, std::nullopt);
        return sleep;
      }) {
  capture_writer.note(device().description);
  layout_.channels_refused = drain_.channels_refused_before();
  recorder.session_log().add(layout_);
  if (device().clock_link() == nullptr) return;
  // The first burst comes before any traced kernel, since such a kernel may occupy the GPU forever.
  sample(capture_writer, PeriodicThread::Reason::stop);
  clock_thread_.emplace("warptape-clock", latch, [this, &capture_writer](PeriodicThread::Reason reason) {
    return sample(capture_writer, reason);
  });
}

Duration DeviceContext::sample(CaptureWriter& capture_writer, PeriodicThread::Reason reason) {
  // A flush adds a burst only if the clock's error bound has had time to widen.
  constexpr Duration kFlushPeriod = std::chrono::milliseconds(10);
  const Duration age(static_cast<int64_t>(platform::now() - last_burst_));
  if (reason != PeriodicThread::Reason::stop && age < kFlushPeriod) return kBurstPeriod - age;
  // A failure could otherwise go unnoticed: a burst that cannot start makes no driver call, and the drain of a black
  // box never makes one.
  device().check_health();
  if (last_burst_ != 0 && wants_clock_ != nullptr && !wants_clock_()) return kBurstPeriod;
  if (const auto sample = sample_clock(*device().clock_link(), device().description)) {
    capture_writer.note(*sample);
    observer_.set_clock(*sample, device().description.ticks_per_second);
  }
  last_burst_ = platform::now();
  return kBurstPeriod;
}

Probe DeviceContext::make_probe(std::string_view name, int rank, capture::LaunchKind kind, u32 session,
                                Skipping skipping) {
  const Device& target = device();
  if (!target.is_alive()) throw std::runtime_error("the GPU failed or was reset");
  const capture::Geometry& geometry = target.geometry;
  Probe probe;
  detail::Launch& launch = probe.launch;
  (target.description.id == 0 ? launch.cpu_pool : launch.gpu_pool) = target.pool;
  launch.probe = next_probe++;
  launch.switch_session = kind == capture::LaunchKind::single ? 0 : session;
  std::ranges::copy(geometry.tiers, std::begin(launch.tiers));
  launch.warps_per_processor = geometry.shape.warps_per_processor;
  launch.resident_warps = geometry.resident_warps();
  if (geometry.shape.is_gated && kind < capture::LaunchKind::host && skipping == Skipping::allowed) {
    launch.scratch = geometry.scratch;
    launch.scratch_bias = geometry.scratch_bias;
    const bool is_single = kind == capture::LaunchKind::single;
    launch.stamps = is_single ? 0 : geometry.stamps();
    launch.first_verdict = is_single ? detail::Gate::kMaxReplayVerdicts : 0;
    launch.verdict_mask = (is_single ? detail::Gate::kSingleVerdicts : geometry.replay_verdicts) - 1;
    const u64 owner = u64{session} << 32 | static_cast<u32>(rank);
    launch.name_hash = static_cast<u32>(detail::mix(std::hash<std::string_view>()(name), owner) >> 32);
    selector_.apply(name, kind, launch);
  } else {
    launch = detail::without_gate(launch);
  }
  if (drain_.expect(kind)) drain_thread_.wake();
  return probe;
}

void DeviceContext::wait_for_room(Stream stream) {
  device().wait_for(stream);
  drain_thread_.flush(in(std::chrono::minutes(1)));
}

bool DeviceContext::catch_up() {
  using namespace std::chrono_literals;
  // No copy takes longer than this, even at 2 GB/s.
  const u64 max_call_ns = 50'000'000 + kMaxDrainWorkers * device().geometry.alignment() / 2;
  const uint64_t asked = drain_thread_.ask_to_flush();
  for (const Deadline deadline = in(500ms + std::min<Duration>(Duration(device().geometry.ring_memory()), 8s));
       !drain_thread_.has_flushed(asked, in(5ms));) {
    const auto is_stuck = [&](u64 since) { return since != 0 && platform::now() - since > max_call_ns; };
    if (std::ranges::any_of(device().in_driver_since, is_stuck) || drain_thread_.has_ended() || in(0ms) > deadline)
      return false;
  }
  return true;
}

DeviceContext::Image DeviceContext::image() {
  Image image = image_of_rings();
  image.image.scratch_refusals = drain_.scratch_refusals();
  if (!events_.catch_up(in(std::chrono::milliseconds(100)))) {
    image.error += image.error.empty() ? "" : ", and ";
    image.error += "entries that are timed by events may have got further, since CUDA is blocked or has failed";
  }
  return image;
}

DeviceContext::Image DeviceContext::image_of_rings() {
  const u64 now = platform::now();
  const bool caught_up = catch_up();
  const std::vector<capture::RingPlace>& rings = device().geometry.rings;
  if (device().host_pool != nullptr) return {capture::image_of(layout_, rings, *device().host_pool, now), caught_up};
  if (caught_up || (drain_thread_.has_ended() && !drain_thread_.has_failed())) return {image_of_history(), true};
  try {
    std::unique_ptr<capture::Mapping> memory = device().read_from_outside();
    const auto& pool = *reinterpret_cast<const detail::Pool*>(memory->data());
    return {capture::image_of(layout_, rings, pool, platform::now()), false, std::move(memory)};
  } catch (const std::runtime_error& error) {
    Image stale{image_of_history(), true, nullptr,
                std::string("the rings are as they were last read, since ") + error.what()};
    stale.image.is_stale = true;
    return stale;
  }
}

capture::PoolImage DeviceContext::image_of_history() const {
  const auto copy_ring = [history = pool_->history()](const capture::RingPlace& ring, capture::RingImage& image) {
    return history->copy_ring(ring.slot, image);
  };
  return {layout_, device().geometry.rings, copy_ring, pool_->refusals().channels - layout_.channels_refused,
          drain_.read_until()};
}

bool DeviceContext::has_failed() const {
  return drain_thread_.has_failed() || (clock_thread_ && clock_thread_->has_failed());
}

bool DeviceContext::flush(Deadline deadline) {
  const bool drained = drain_thread_.flush(deadline);
  const bool polled = events_.flush(deadline);
  return (!clock_thread_ || clock_thread_->flush(deadline)) && drained && polled;
}

bool DeviceContext::stop(Deadline deadline) {
  const bool drained = drain_thread_.stop(deadline);
  const bool polled = events_.stop(deadline);
  return (!clock_thread_ || clock_thread_->stop(deadline)) && drained && polled;
}

}  // namespace warptape::runtime
