#include "runtime/core.hpp"

#include <pthread.h>

#include <bit>
#include <cstdlib>

#include "runtime/identity.hpp"

namespace warptape::runtime {
namespace {

constexpr std::chrono::seconds kPatience{5};
Deadline soon() { return std::chrono::steady_clock::now() + kPatience; }

/// The cores of this process that have not ended cleanly. One with a stuck thread stays here for good.
struct OpenCores {
  std::mutex mutex;
  std::vector<std::shared_ptr<Core>> cores;
  OpenCores* parents = nullptr;
};

// A forked child has none of our threads and may have inherited locked mutexes. It sets its parent's cores aside.
std::atomic<OpenCores*> open_cores = nullptr;
std::atomic<u32> fork_generation = 0;
std::atomic<u32> next_session = 1;

void close_all() {
  std::unique_lock lock(open_cores.load()->mutex);
  const std::vector<std::shared_ptr<Core>> cores = open_cores.load()->cores;
  lock.unlock();
  for (const auto& core : cores) core->close();
}

void watch_forks() {
  static std::once_flag once;
  std::call_once(once, [] {
    open_cores = new OpenCores;
    pthread_atfork(nullptr, nullptr, [] {
      ++fork_generation;
      if (auto* const fresh = new (std::nothrow) OpenCores{{}, {}, open_cores}) open_cores = fresh;
    });
  });
}

bool finds_gpu(Backend backend) {
  if (backend == Backend::cpu) return false;
  try {
    current_gpu();
    return true;
  } catch (const std::runtime_error&) {
    if (backend == Backend::gpu) throw;
    return false;
  }
}

Settings checked(const Settings& settings) {
  const size_t ring = settings.ring_bytes;
  if (ring != 0 && (!std::has_single_bit(ring) || ring < Geometry::kMinRingBytes || ring > Geometry::kMaxRingBytes)) {
    throw std::invalid_argument("a ring's size (WARPTAPE_RING_KIB) must be a power of two from 2 KiB to 16 MiB");
  }
  if (settings.memory_bytes > detail::kMaxPoolBytes)
    throw std::invalid_argument("the rings' memory (WARPTAPE_MEMORY_MIB) must be at most 4 GiB");
  return settings;
}

Journal start_journal(const Settings& settings, Breaker& breaker) {
  const capture::Process process = describe_process(settings);
  const std::filesystem::path directory = settings.directory.empty() ? "." : settings.directory;
  return {std::filesystem::absolute(directory) / capture_file_name(process), process, breaker};
}

}  // namespace

std::shared_ptr<Core> Core::open(const Settings& settings) noexcept {
  if (settings.recording == Recording::off) return nullptr;
  std::shared_ptr<Core> core;
  Breaker().guard([&] {
    watch_forks();
    // A forked child cannot destroy its parent's core, whose threads it does not have.
    std::shared_ptr<Core> fresh(std::make_unique<Core>(settings).release(), [](const Core* ended) {
      if (ended->generation_ == fork_generation) delete ended;
    });
    if (fresh->on_gpu_ && has_chosen_gpu()) fresh->breaker_.guard([&] { fresh->attachment(current_gpu()); });
    // Exit handlers run last to first, so this one must come after the GPU runtime's, which has started by now.
    static std::array<std::once_flag, 2> registered;
    std::call_once(registered.at(fresh->on_gpu_ ? 1 : 0), [] {
      if (std::atexit(close_all) != 0) throw std::runtime_error("cannot register an exit handler");
    });
    const std::lock_guard lock(open_cores.load()->mutex);
    core = open_cores.load()->cores.emplace_back(std::move(fresh));
  });
  return core;
}

Core::Core(const Settings& settings)
    : settings_(checked(settings)),
      number_(next_session++),
      generation_(fork_generation),
      on_gpu_(finds_gpu(settings.backend)),
      recording_(settings.recording == Recording::on),
      journal_(start_journal(settings, breaker_)) {}

bool Core::is_usable() const noexcept { return generation_ == fork_generation && !closed_ && !breaker_.tripped(); }

std::vector<std::shared_ptr<Attachment>> Core::attachments() {
  std::vector<std::shared_ptr<Attachment>> all;
  const std::lock_guard lock(list_mutex_);
  all.reserve(attachments_.size());
  for (const auto& [ordinal, attachment] : attachments_) all.push_back(attachment);
  return all;
}

std::shared_ptr<Attachment> Core::attachment(int ordinal) {
  const auto find = [&] {
    const std::lock_guard lock(list_mutex_);
    const auto found = attachments_.find(ordinal);
    return found == attachments_.end() ? nullptr : found->second;
  };
  if (auto known = find()) return known;
  const std::lock_guard attaching(attach_mutex_);
  if (auto known = find(); known || closed_) return known;
  auto fresh = std::make_shared<Attachment>(PoolRequest{ordinal, settings_.memory_bytes, settings_.ring_bytes},
                                            journal_, breaker_);
  fresh->device().set_recording(recording_ ? number_ : 0, std::nullopt);
  const std::lock_guard lock(list_mutex_);
  return attachments_[ordinal] = std::move(fresh);
}

Probe Core::probe(const ProbeRequest& request) noexcept {
  Probe probe;
  if (!is_usable()) return probe;
  breaker_.guard([&] {
    capture::LaunchKind kind = request.kind;
    const bool for_gpu = on_gpu_ && kind != capture::LaunchKind::host;
    if (for_gpu && is_capturing(request.stream)) kind = capture::LaunchKind::repeated;
    if (kind == capture::LaunchKind::single && !recording_) return;
    const std::shared_ptr<Attachment> target = attachment(for_gpu ? current_gpu() : PoolRequest::kHost);
    if (!target) return;
    probe = target->make_probe(kind, number_);
    journal_.note(&capture::Notes::launches,
                  {probe.launch.probe, kind, clipped(request.name), request.rank.value_or(settings_.rank),
                   reinterpret_cast<u64>(request.stream.handle()), request.collective, platform::now()});
  });
  return probe;
}

void Core::note(const std::function<void(Journal&)>& take) noexcept {
  if (is_usable()) breaker_.guard([&] { take(journal_); });
}

bool Core::would_record(Stream stream) noexcept {
  bool captured = false;
  if (is_usable() && on_gpu_ && !recording_) breaker_.guard([&] { captured = is_capturing(stream); });
  return captured || is_recording();
}

void Core::set_recording(bool recording, std::optional<Stream> stream) noexcept {
  if (!is_usable()) return;
  breaker_.guard([&] {
    const std::lock_guard attaching(attach_mutex_);
    recording_ = recording;
    const int stream_ordinal = stream && on_gpu_ ? current_gpu() : PoolRequest::kHost;
    for (const auto& each : attachments()) {
      Device& device = each->device();
      device.set_recording(recording ? number_ : 0,
                           device.description.ordinal == stream_ordinal ? stream : std::nullopt);
    }
  });
}

bool Core::flush() noexcept {
  if (generation_ != fork_generation || closed_) return false;
  bool whole = true;
  breaker_.guard([&] {
    const Deadline deadline = soon();
    for (const auto& each : attachments()) whole = each->flush(deadline) && whole;
    whole = journal_.flush(soon()) && whole;
  });
  return whole && !breaker_.tripped();
}

void Core::close() noexcept {
  if (generation_ != fork_generation || closed_.exchange(true)) return;
  breaker_.guard([&] {
    const Deadline deadline = soon();
    const std::unique_lock attaching(attach_mutex_, std::chrono::system_clock::now() + kPatience);
    bool clean = attaching.owns_lock();
    for (const auto& each : attachments()) clean = each->stop(deadline) && clean;
    if (!clean) breaker_.trip("the GPU's driver or the disk does not answer, so the capture lacks its last events");
    if (!journal_.close(soon()))
      throw std::runtime_error("writing " + path() + " takes too long, so it may lack its end");
    if (!clean) return;
    {
      const std::lock_guard lock(list_mutex_);
      attachments_.clear();
    }
    const std::lock_guard lock(open_cores.load()->mutex);
    std::erase_if(open_cores.load()->cores, [&](const auto& core) { return core.get() == this; });
  });
}

}  // namespace warptape::runtime
