#include "session/session_impl.hpp"

#include <pthread.h>
#include <sys/resource.h>

#include <bit>
#include <cstdlib>
#include <warptape/device/site.hpp>

#include "flight/report.hpp"
#include "session/identity.hpp"

namespace warptape::runtime {
namespace {

constexpr std::chrono::seconds kStopTimeout{5};
constexpr std::chrono::seconds kDumpTimeout{30};
Deadline short_deadline() { return in(kStopTimeout); }

/// The sessions of this process that have not ended cleanly. A session with a stuck thread stays here forever.
struct OpenSessions {
  std::mutex mutex;
  std::vector<std::shared_ptr<SessionImpl>> sessions;
  OpenSessions* parents = nullptr;
};

// A forked child has none of our threads and may have inherited locked mutexes, so it sets its parent's sessions aside.
std::atomic<OpenSessions*> open_sessions = nullptr;
std::atomic<u32> fork_generation = 0;
std::atomic<u32> next_session = 1;

void close_all() {
  std::unique_lock lock(open_sessions.load()->mutex);
  const std::vector<std::shared_ptr<SessionImpl>> sessions = open_sessions.load()->sessions;
  lock.unlock();
  for (const auto& impl : sessions) impl->close();
}

// Exit handlers run from the newest to the oldest. Sessions must close before the GPU runtime shuts down, so the
// handler is registered again once that runtime has started.
void close_at_exit(bool uses_gpu) {
  static std::array<std::once_flag, 2> registered;
  std::call_once(registered.at(uses_gpu ? 1 : 0), [] {
    if (std::atexit(close_all) != 0) throw std::runtime_error("cannot register an exit handler");
  });
}

void watch_forks() {
  static std::once_flag once;
  std::call_once(once, [] {
    open_sessions = new OpenSessions;
    pthread_atfork(nullptr, nullptr, [] {
      ++fork_generation;
      if (auto* const fresh = new (std::nothrow) OpenSessions{{}, {}, open_sessions}) open_sessions = fresh;
    });
  });
}

bool finds_gpu(Backend backend) {
  // current_gpu() throws with the reason if there is no GPU.
  if (backend == Backend::gpu) current_gpu();
  return backend != Backend::cpu && has_gpu();
}

Settings checked(const Settings& settings) {
  if (settings.ring_bytes != 0 && !capture::Geometry::is_ring_size(settings.ring_bytes))
    throw std::invalid_argument("a ring's size (WARPTAPE_RING_KIB) must be a power of two from 2 KiB to 16 MiB");
  if (settings.memory_bytes > detail::kMaxPoolBytes)
    throw std::invalid_argument("the rings' memory (WARPTAPE_MEMORY_MIB) must be at most 64 GiB");
  if (!std::has_single_bit(settings.block_every) || settings.block_every > Settings::kMaxBlockEvery)
    throw std::invalid_argument("the sample of blocks (WARPTAPE_BLOCK_EVERY) must be a power of two up to 65536");
  if (settings.launch_every == 0) throw std::invalid_argument("WARPTAPE_LAUNCH_EVERY must be at least 1");
  if (settings.flight_entries > capture::SessionLog::kMaxEntries)
    throw std::invalid_argument("the flight recorder (WARPTAPE_FLIGHT_ENTRIES) can keep at most 1048576 entries");
  // The user's thread writes the first bytes, and passing this limit would kill it with SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < 1 << 14)
    throw std::runtime_error("the limit on the size of files (ulimit -f) is too low");
  return settings;
}

/// Identifies a queue whose kernels run in order. The handles 0 to 2 are default streams, which may be separate for
/// each thread, and on the CPU for each rank.
u64 queue_of(const Device& device, u64 stream, int rank) {
  if (stream > 2) return stream;
  return detail::mix(detail::mix(detail::mix(stream, device.description.id), static_cast<u64>(rank)), pthread_self());
}

}  // namespace

std::shared_ptr<SessionImpl> SessionImpl::open(const Settings& settings, Owner owner) noexcept {
  if (settings.recording == Recording::off) return nullptr;
  std::shared_ptr<SessionImpl> impl;
  ErrorLatch().guard([&] {
    watch_forks();
    // A forked child cannot destroy its parent's session, because it does not have that session's threads.
    std::shared_ptr<SessionImpl> fresh(std::make_unique<SessionImpl>(settings, owner).release(),
                                       [](const SessionImpl* ended) {
                                         if (ended->generation_ == fork_generation) delete ended;
                                       });
    if (fresh->on_gpu_ && has_chosen_gpu()) fresh->latch_.guard([&] { fresh->device_context(current_gpu()); });
    close_at_exit(fresh->on_gpu_);
    const std::lock_guard lock(open_sessions.load()->mutex);
    impl = open_sessions.load()->sessions.emplace_back(std::move(fresh));
  });
  return impl;
}

SessionImpl::SessionImpl(const Settings& settings, Owner owner)
    : settings_(checked(settings)),
      number_(next_session++),
      generation_(fork_generation),
      on_gpu_(finds_gpu(settings.backend)),
      // With Keep::last or a black box, the newest events matter most, so no launch is skipped.
      skips_launches_(owner == Owner::program && settings.keep == Keep::all && !settings.black_box),
      recording_(settings.recording == Recording::on),
      process_(describe_process(settings)),
      storage_(settings, process_),
      recorder_(storage_.session_log(), settings),
      tracker_(recorder_),
      exporter_(recorder_),
      capture_writer_(process_, settings, storage_.session_log(), latch_,
                      [this](const auto& write, bool is_last) { return exporter_.gather(write, is_last); }),
      dumper_(process_, settings, recorder_, tracker_, [this] { return device_contexts(); }),
      watchdog_(process_, settings, recorder_, dumper_, latch_) {
  if (owner == Owner::program && !skips_launches_ && selects_launches(settings))
    warn("WARPTAPE_LAUNCH_* and WARPTAPE_BLOCK_EVERY are ignored, ",
         "since WARPTAPE_KEEP=last and a black box record every launch");
  if (!settings.socket_directory.empty()) start_server();
  if (settings.keeper && storage_.box() == nullptr) keeper_ = Keeper::start(storage_.descriptor());
}

void SessionImpl::start_server() try {
  server_.emplace(
      std::filesystem::absolute(settings_.socket_directory) / ("rank_" + std::to_string(settings_.rank) + ".sock"),
      [this](const FlightDumpOptions& options) noexcept -> std::optional<std::string> {
        try {
          return flight_dump(options);
        } catch (const std::exception&) {
          return std::nullopt;
        }
      });
} catch (const std::runtime_error& error) {
  warn("no HTTP routes (WARPTAPE_SOCKET_DIR): ", error.what());
}

bool SessionImpl::is_own() const noexcept { return generation_ == fork_generation; }

bool SessionImpl::is_usable() const noexcept { return is_own() && !closed_ && !latch_.tripped(); }

std::vector<std::shared_ptr<DeviceContext>> SessionImpl::device_contexts() {
  std::vector<std::shared_ptr<DeviceContext>> all;
  const std::lock_guard lock(list_mutex_);
  all.reserve(device_contexts_.size());
  for (const auto& [ordinal, device_context] : device_contexts_) all.push_back(device_context);
  return all;
}

std::shared_ptr<DeviceContext> SessionImpl::device_context(int ordinal, DeviceContext::WantsClock wants_clock) {
  const auto find = [&] {
    const std::lock_guard lock(list_mutex_);
    const auto found = device_contexts_.find(ordinal);
    return found == device_contexts_.end() ? nullptr : found->second;
  };
  if (auto known = find()) return known;
  const std::lock_guard attaching(attach_mutex_);
  if (auto known = find(); known || closed_) return known;
  // A CPU session attaches a GPU only for its clock, so the smallest pool will do.
  constexpr size_t kMinPoolBytes = size_t{6} << 20;
  const bool has_events = on_gpu_ || ordinal == PoolRequest::kHost;
  const PoolRequest request =
      has_events ? PoolRequest{ordinal, settings_.memory_bytes, settings_.ring_bytes, skips_launches_, storage_.box()}
                 : PoolRequest{ordinal, kMinPoolBytes, size_t{256} << 10};
  auto fresh =
      std::make_shared<DeviceContext>(request, settings_, capture_writer_, recorder_, tracker_, latch_, wants_clock);
  if (keeper_ && has_events) keeper_->keep(fresh->layout(), fresh->device());
  fresh->device().set_recording(recording_ ? number_ : 0, std::nullopt);
  const std::lock_guard lock(list_mutex_);
  return device_contexts_[ordinal] = std::move(fresh);
}

Probe SessionImpl::gated_probe(DeviceContext& target, const ProbeRequest& request, capture::LaunchKind kind) const {
  if (settings_.launch_wait && skips_launches_ && kind == capture::LaunchKind::single)
    target.wait_for_room(request.stream);
  // Ranks match a graph's collectives by the number of the replay, so each rank needs every one.
  const bool is_needed = kind == capture::LaunchKind::repeated && request.collective.id != 0;
  return target.make_probe(request.name, request.rank.value_or(settings_.rank), kind, number_,
                           is_needed ? Skipping::never : Skipping::allowed);
}

Probe SessionImpl::probe(const ProbeRequest& request) noexcept {
  Probe probe;
  if (!is_usable()) return probe;
  latch_.guard([&] {
    capture::LaunchKind kind = request.kind;
    const bool for_gpu = on_gpu_ && (kind < capture::LaunchKind::host || request.is_for_kernels);
    if (for_gpu && is_capturing(request.stream)) kind = capture::LaunchKind::repeated;
    if (kind == capture::LaunchKind::single && !recording_) return;
    const std::shared_ptr<DeviceContext> target = device_context(for_gpu ? current_gpu() : PoolRequest::kHost);
    if (!target) return;
    probe = gated_probe(*target, request, kind);
    const auto stream = reinterpret_cast<u64>(request.stream.handle());
    const int rank = request.rank.value_or(settings_.rank);
    const u64 entry = request.collective.id;
    capture_writer_.note(capture::Launch{probe.launch.probe, kind, std::string(capture::clipped(request.name)), rank,
                                         stream, entry, platform::now(), request.ends_collective});
    const bool is_captured = kind == capture::LaunchKind::repeated;
    if (entry != 0 && !is_captured) recorder_.reopen(request.collective);
    if (entry != 0 || (kind == capture::LaunchKind::single && tracker_.has_entries())) {
      tracker_.expect({probe.launch.probe, request.collective, queue_of(target->device(), stream, rank), is_captured,
                       is_captured ? recorder_.mark_captured(entry) : nullptr});
    }
  });
  // Without a probe, nothing would ever complete the entry.
  if (probe.launch.probe == 0) recorder_.retire(request.collective.id);
  return probe;
}

u32 SessionImpl::follow_gpu(DeviceContext::WantsClock wants_clock) noexcept {
  u32 id = 0;
  if (!is_usable()) return id;
  try {
    const std::shared_ptr<DeviceContext> gpu = device_context(current_gpu(), wants_clock);
    if (gpu) id = gpu->device().description.id;
    close_at_exit(true);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the caller goes without the GPU's times.
  }
  return id;
}

StreamTimer* SessionImpl::stream_timer(u32 device) {
  for (const auto& each : device_contexts()) {
    if (each->device().description.id == device) return each->device().stream_timer();
  }
  return nullptr;
}

void SessionImpl::enqueue_mark(const ProbeRequest& request) noexcept {
  attempt([&] {
    if (!on_gpu_ && request.ends_collective) return recorder_.complete(request.collective, platform::now());
    if (!on_gpu_) return recorder_.start(request.collective, platform::now());
    const std::shared_ptr<DeviceContext> target = device_context(current_gpu());
    if (target && is_capturing(request.stream)) {
      target->device().stream_timer()->launch_marker(probe(request), request.stream);
    } else if (target) {
      target->events().enqueue(request.collective, request.stream, request.ends_collective);
    }
  });
}

bool SessionImpl::would_record(Stream stream) noexcept {
  bool captured = false;
  if (is_usable() && on_gpu_ && !recording_) latch_.guard([&] { captured = is_capturing(stream); });
  return captured || is_recording();
}

void SessionImpl::set_recording(bool recording, std::optional<Stream> stream) noexcept {
  if (!is_usable()) return;
  latch_.guard([&] {
    const std::lock_guard attaching(attach_mutex_);
    recording_ = recording;
    const int stream_ordinal = stream && on_gpu_ ? current_gpu() : PoolRequest::kHost;
    for (const auto& each : device_contexts()) {
      Device& device = each->device();
      device.set_recording(recording ? number_ : 0,
                           device.description.ordinal == stream_ordinal ? stream : std::nullopt);
    }
  });
}

bool SessionImpl::flush() noexcept {
  if (!is_own() || closed_) return false;
  bool whole = true;
  latch_.guard([&] {
    const Deadline deadline = short_deadline();
    for (const auto& each : device_contexts()) whole = each->flush(deadline) && whole;
    whole = capture_writer_.flush(short_deadline()) && whole;
  });
  return whole && !latch_.tripped();
}

std::string SessionImpl::dump(capture::DumpTrigger trigger, std::string_view cause) noexcept {
  std::string path;
  if (is_own() && !closed_)
    latch_.guard([&] { path = watchdog_.dump({trigger, std::string(capture::clipped(cause))}, in(kDumpTimeout)); });
  return path;
}

std::string SessionImpl::flight_dump(const FlightDumpOptions& options) {
  const std::string error = dumper_.take_snapshots(capture::DumpTrigger::request).error;
  return flight::Report(recorder_, process_, error).torch_dump(options);
}

std::optional<capture::DumpCause> SessionImpl::cause_for_last_dump(bool has_stopped) {
  if (!has_stopped) return {{capture::DumpTrigger::error, "the driver or the disk did not answer at the end"}};
  const bool has_kernels = std::ranges::any_of(device_contexts(), [](const auto& each) {
    return each->device().description.id != 0 && each->has_open_channels();
  });
  if (capture_writer_.keeps_events()) return std::nullopt;
  if (!has_kernels && (latch_.tripped() || !recorder_.has_unfinished())) return std::nullopt;
  return {{capture::DumpTrigger::exit, "work was unfinished at the end"}};
}

void SessionImpl::close() noexcept {
  if (!is_own() || closed_.exchange(true)) return;
  latch_.guard([&] {
    server_.reset();
    const Deadline deadline = short_deadline();
    const std::unique_lock attaching(attach_mutex_, std::chrono::system_clock::now() + kStopTimeout);
    bool clean = attaching.owns_lock();
    for (const auto& each : device_contexts()) clean = each->stop(deadline) && clean;
    if (!clean) latch_.trip("the GPU's driver or the disk does not answer, so the capture lacks its last events");
    const bool has_dumped = watchdog_.stop(cause_for_last_dump(clean), in(2 * kStopTimeout));
    if (has_dumped && !watchdog_.has_lost_evidence()) {
      storage_.remove_box();
      if (keeper_) keeper_->dismiss();
    }
    if (!capture_writer_.close(short_deadline()))
      throw std::runtime_error("writing " + path() + " takes too long, so it may lack its end");
    std::error_code absent;
    if (settings_.keep == Keep::last && has_dumped && !latch_.tripped() && dumper_.last_path().empty())
      std::filesystem::remove(path(), absent);
    if (!clean || !has_dumped) return;
    {
      const std::lock_guard lock(list_mutex_);
      device_contexts_.clear();
    }
    const std::lock_guard lock(open_sessions.load()->mutex);
    std::erase_if(open_sessions.load()->sessions, [&](const auto& impl) { return impl.get() == this; });
  });
}

}  // namespace warptape::runtime
