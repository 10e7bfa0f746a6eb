#include "collectors/nccl/tracer.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <random>
#include <utility>

#include "os/environment.hpp"
#include "os/error_latch.hpp"

namespace warptape::nccl {
namespace {

using capture::NcclProxyStep;
using collectors::CollectorSession;

Settings nccl_settings(int first_rank) {
  Settings settings = collectors::default_settings();
  settings.rank = runtime::launcher_rank().value_or(std::max(first_rank, 0));
  // An idle drain sleeps for 64 ms, in which a thread can enqueue thousands of collectives.
  if (settings.keep == Keep::all && !settings.black_box) {
    settings.ring_bytes = size_t{1} << 20;
    settings.memory_bytes = size_t{64} << 20;
  }
  return settings;
}

bool is_rccl(Logger log) {
  Dl_info library{};
  return dladdr(reinterpret_cast<void*>(log), &library) != 0 && library.dli_fname != nullptr &&
         std::string_view(library.dli_fname).find("librccl") != std::string_view::npos;
}

/// NCCL's version, from the library that contains the logger. Zero if it is unknown.
int version_code(Logger log) {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(log), &library) == 0 || is_rccl(log)) return 0;
  void* const handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return 0;
  int code = 0;
  if (void* const get_version = dlsym(handle, "ncclGetVersion")) reinterpret_cast<int (*)(int*)>(get_version)(&code);
  dlclose(handle);
  return code;
}

/// The CUPTI collector knows whether the job's own profiler is recording.
bool is_not_profiling() {
  const char* const path = secure_getenv("CUDA_INJECTION64_PATH");
  void* const library = path != nullptr && *path != '\0' ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (library == nullptr) return true;
  const auto is_profiling = reinterpret_cast<bool (*)()>(dlsym(library, "warptape_job_is_profiling"));
  const bool answer = is_profiling == nullptr || !is_profiling();
  dlclose(library);
  return answer;
}

// Channel events put a host callback before each kernel of a graph, which is too much for a recorder that stays on.
bool wants_channels(Quirks quirks) {
  return runtime::switch_of("WARPTAPE_NCCL_CHANNELS")
      .value_or(quirks.has_safe_channels && collectors::default_settings().keep == Keep::all);
}

}  // namespace

Tracer::Level Tracer::chosen_level() {
  return runtime::choice_of("WARPTAPE_NCCL", {"collectives", "proxy", "steps"}, Level::steps);
}

Tracer::Tracer(const InitArguments& first)
    : quirks_(quirks_of(first.version, version_code(first.log))),
      has_channels_(wants_channels(quirks_)),
      handles_(std::random_device()()),
      pid_(getpid()) {
  collectors::start_collector(*this, capture::kNcclCollector, {nccl_settings(first.rank)});
}

void Tracer::start(CollectorSession& session) {
  session_ = &session;
  tasks_ = std::make_unique<TaskLog>(session, handles_, communicators_, quirks_, has_channels_);
}

void Tracer::flush(capture::DumpTrigger /*trigger*/) {
  tasks_->markers().flush();
  write_states(operations_.states());
}

void Tracer::stop() {
  tasks_->markers().stop();
  // A slow GPU shows only in the times of the proxy operations, and a job that has one ends normally.
  if (session_->settings().keep == Keep::last && operations_.has_been_used())
    static_cast<void>(session_->session().dump("the process exits"));
}

capture::NcclMember Tracer::member_of(const InitArguments& arguments, u32 device) const {
  const auto is_same = [&](const Communicator& each) {
    return each.id != 0 && each.note.load().hash.whole() == arguments.hash && each.note.load().device == device;
  };
  const auto earlier = static_cast<u32>(std::ranges::count_if(communicators_, is_same));
  return {static_cast<u32>(arguments.rank) + 1, earlier << 16 | device};
}

void* Tracer::join(const InitArguments& arguments, int& mask) {
  const std::lock_guard lock(communicators_mutex_);
  if (!session_->is_open()) return handles_.pack({});
  mask |= kGroup | kCollective | kPointToPoint;
  if (arguments.version >= 5) mask |= kGroupCall | kCollectiveCall | kPointToPointCall | kKernelLaunch;
  if (arguments.version >= 6) mask |= kCopyEngineCollective;
  if (has_channels_) mask |= kKernelChannel;
  if (level_ != Level::collectives) mask |= kProxyOperation | kProxyStep;
  if (level_ != Level::collectives && arguments.version == 6 && is_rccl(arguments.log)) {
    has_rccl_counters_ = true;
    mask |= kRcclProxyDiag;
  }
  // Slots are used in rotation, so that a late event of a destroyed communicator seldom hits the slot's next user.
  for (u32 tries = 0; tries < Handle::kPlaces; ++tries) {
    const u32 id = ++last_communicator_;
    Communicator& own = communicators_[id % Handle::kPlaces];
    if (id % Handle::kPlaces == 0 || own.id != 0) continue;
    const u32 device = session_->follow_gpu(has_channels_ ? &is_not_profiling : +[] { return false; });
    own.note.store({Wide::of(arguments.hash), CollectorSession::text(arguments.name == nullptr ? "" : arguments.name),
                    static_cast<u32>(arguments.ranks), device});
    own.member.store(member_of(arguments, device));
    own.timer = session_->stream_timer(device);
    own.has_true_channels = has_channels_;
    own.has_calls = own.is_capturing = own.launches_in_call = own.miscounts_after_launch = false;
    own.collectives = own.captured_collectives = own.last_call = own.awaited = own.completed = 0;
    own.open_channels = own.open_operations = 0;
    own.enqueued = own.started = 0;
    own.id = id;
    return handles_.pack({HandleKind::communicator, id, id});
  }
  return handles_.pack({});
}

void Tracer::leave(void* context) {
  const std::lock_guard lock(communicators_mutex_);
  const u32 place = place_of(context);
  if (place == 0) return;
  tasks_->markers().flush();
  // Operations that are still active have been aborted. Record their state now, since no later dump will have it.
  std::vector<capture::NcclProxyState> aborted = operations_.states(place);
  std::erase_if(aborted, [](const capture::NcclProxyState& each) { return each.has_ended != 0; });
  write_states(std::move(aborted));
  operations_.forget_active(place);
  communicators_[place].id = 0;
}

u32 Tracer::place_of(const void* context) const {
  const Handle handle = handles_.unpack(context, HandleKind::communicator);
  return communicators_[handle.place].id.load(kRelaxed) == handle.id ? handle.place : 0;
}

void Tracer::heartbeat(u32 place) {
  Communicator& own = communicators_[place];
  own.heartbeats.store(own.heartbeats.load(kRelaxed) + 1, kRelaxed);
}

void* Tracer::start_event(void* context, const Event& event, int version) noexcept {
  const u32 place = place_of(context);
  switch (const u64 type = version == 4 ? event.type & 255 : event.type) {
    case kKernelChannel: return has_channels_ ? start_channel(place, event) : nullptr;
    case kProxyOperation: return level_ == Level::collectives ? nullptr : start_operation(place, event);
    case kProxyStep: {
      // Nothing is recorded yet. The step's first state follows at once, unless the step is started again later.
      const Handle operation = handles_.unpack(event.parent, HandleKind::operation);
      return operation.id == 0 ? nullptr
                               : handles_.pack({HandleKind::step, static_cast<u32>(event.step), operation.id});
    }
    default: {
      const Handle handle = tasks_->start(place, type, event, version);
      return handle.kind == HandleKind::none ? nullptr : handles_.pack(handle);
    }
  }
}

void* Tracer::start_channel(u32 place, const Event& event) {
  Communicator& own = communicators_[place];
  const u32 id = ++last_channel_;
  const u32 task = handles_.unpack(event.parent, HandleKind::task).id;
  session_->put(capture::NcclChannelBegin{id, task, event.kernel.channel, Wide::of(event.kernel.ticks)});
  // A chain may have lost the task's handle.
  const u32 newest = task != 0 ? task : tasks_->last_id();
  if (const u32 before = own.started.load(kRelaxed); before == 0 || is_later(newest, before))
    own.started.store(newest, kRelaxed);
  own.open_channels.fetch_add(1, kRelaxed);
  heartbeat(place);
  return handles_.pack({HandleKind::channel, place, id});
}

void* Tracer::start_operation(u32 place, const Event& event) {
  const u64 now = platform::now();
  const ProxyOperationEvent& proxy = event.proxy;
  const bool is_own = proxy.pid == pid_;
  if (!is_own) place = 0;
  const u32 task = is_own ? handles_.unpack(event.parent, HandleKind::task).id : 0;
  capture::NcclProxyBegin begin{0,
                                task,
                                communicators_[place].note.load(),
                                tasks_->number_of(task),
                                proxy.channel,
                                proxy.peer,
                                proxy.is_send != 0 ? 1U : 0U,
                                static_cast<u32>(proxy.steps),
                                static_cast<u32>(proxy.step_bytes),
                                is_own ? 0 : static_cast<u32>(proxy.pid)};
  // CollNet's peer is the one after the last rank. NCCL gives its operations no steps, and never stops them.
  if (place != 0 && static_cast<u32>(proxy.peer) == begin.communicator.size) return nullptr;
  const bool has_more = has_rccl_counters_.load(kRelaxed);
  if (has_more) {
    begin.communicator.hash = Wide::of(proxy.communicator_hash);
    begin.operation = static_cast<u32>(proxy.operation_count);
  }
  if (!operations_.add(begin, place, has_more ? static_cast<u32>(proxy.raw_steps) : 0, now)) {
    session_->put(capture::NcclLosses{++operations_lost_});
    return nullptr;
  }
  communicators_[place].open_operations.fetch_add(1, kRelaxed);
  heartbeat(place);
  session_->put(begin, now);
  return handles_.pack({HandleKind::operation, place, begin.id});
}

void Tracer::stop_event(void* packed) noexcept {
  const Handle handle = handles_.unpack(packed);
  if (handle.kind == HandleKind::step) return reach(handle, ProxyStage::done, 0);
  if (handle.kind != HandleKind::operation) return tasks_->stop(handle);
  ProxyTable::Operation* const operation = operations_.find(handle.id);
  if (operation == nullptr) return;
  session_->put(operation->end());
  communicators_[handle.place].open_operations.fetch_sub(1, kRelaxed);
  heartbeat(handle.place);
}

void Tracer::change_event(void* packed, int state, const StateArguments* arguments) noexcept {
  const Handle handle = handles_.unpack(packed);
  const u64 argument = arguments == nullptr ? 0 : arguments->bytes_or_ticks;
  if (handle.kind == HandleKind::channel && state == kKernelChannelStop) {
    session_->put(capture::NcclChannelEnd{handle.id, Wide::of(argument)});
    communicators_[handle.place].open_channels.fetch_sub(1, kRelaxed);
    return heartbeat(handle.place);
  }
  if (handle.kind == HandleKind::operation && state == kRcclProxyDiagUpdate && arguments != nullptr &&
      has_rccl_counters_.load(kRelaxed))
    return take_counter(handle, arguments->diag);
  if (handle.kind != HandleKind::step) return;
  switch (state) {
    case kSendGpuWait:
    case kReceiveWait: return reach(handle, ProxyStage::posted, 0);
    case kSendPeerWait: return reach(handle, ProxyStage::ready, 0);
    case kSendWait: return reach(handle, ProxyStage::transmitted, static_cast<u32>(argument));
    case kReceiveFlushWait: return reach(handle, ProxyStage::received, static_cast<u32>(argument));
    case kReceiveGpuWait: return reach(handle, ProxyStage::flushed, 0);
    default: return;
  }
}

void Tracer::reach(Handle step, ProxyStage stage, u32 bytes) {
  ProxyTable::Operation* const operation = operations_.find(step.id);
  if (operation == nullptr) return;
  const u64 now = platform::now();
  if (!operation->reach(stage, step.place, bytes, now)) return;
  heartbeat(operation->place());
  if (level_ == Level::steps)
    session_->put(NcclProxyStep{step.id, step.place + static_cast<u32>(stage) * (NcclProxyStep::kStepMask + 1), bytes},
                  now);
}

void Tracer::take_counter(Handle handle, const RcclDiag& diag) {
  constexpr std::array<std::pair<RcclCounter, ProxyStage>, 6> kStages = {{{kPosted, ProxyStage::posted},
                                                                          {kCopyReady, ProxyStage::ready},
                                                                          {kReceived, ProxyStage::received},
                                                                          {kTransmitted, ProxyStage::transmitted},
                                                                          {kFlushed, ProxyStage::flushed},
                                                                          {kDone, ProxyStage::done}}};
  const auto* const known = std::ranges::find(kStages, diag.counter, &std::pair<RcclCounter, ProxyStage>::first);
  ProxyTable::Operation* const operation = operations_.find(handle.id);
  if (operation == nullptr || known == kStages.end()) return;
  if ((diag.flags & RcclDiag::kLeaveCounter) == 0) operation->set_count(known->second, static_cast<u32>(diag.value));
  if ((diag.flags & RcclDiag::kTakeTime) != 0) operation->set_time(known->second, platform::now());
}

// Writes at most as many states as half a ring holds.
void Tracer::write_states(std::vector<capture::NcclProxyState> states) const {
  constexpr size_t kMaxWritten = 400;
  std::ranges::stable_sort(states, {}, &capture::NcclProxyState::has_ended);
  for (size_t index = 0; index < std::min(states.size(), kMaxWritten); ++index) session_->put(states[index]);
}

std::vector<std::string> Tracer::proxy_lines(void* context) const {
  std::vector<std::string> lines;
  for (const capture::NcclProxyState& state : operations_.states(place_of(context)))
    lines.push_back(describe(state, platform::now()));
  return lines;
}

capture::Progress Tracer::progress(bool with_groups) {
  capture::Progress progress{.is_of_library = true};
  for (const Communicator& each : communicators_) {
    if (each.id.load(kRelaxed) == 0) continue;
    const u64 calls = each.collectives.load(kRelaxed);
    progress.changes +=
        calls + each.last_call.load(kRelaxed) + each.heartbeats.load(kRelaxed) + each.completed.load(kRelaxed);
    if (with_groups) progress.groups.push_back({fmt::format("{:x}", each.note.load().hash.whole()), calls});
  }
  return progress;
}

std::optional<capture::DumpCause> Tracer::find_stall() {
  const std::chrono::milliseconds timeout = session_->settings().timeout;
  const u64 now = platform::now();
  std::string cause;
  for (Communicator& each : communicators_) {
    if (each.id.load(kRelaxed) == 0) continue;
    const u32 heartbeats = each.heartbeats.load(kRelaxed) + each.completed.load(kRelaxed);
    if (!each.is_busy() || heartbeats != each.seen_heartbeats || each.seen_since == 0) {
      std::tie(each.seen_heartbeats, each.seen_since, each.has_reported_stall) = std::tuple(heartbeats, now, false);
    } else if (timeout.count() != 0 && (now - each.seen_since) / 1'000'000 >= static_cast<u64>(timeout.count()) &&
               !std::exchange(each.has_reported_stall, true)) {
      cause = fmt::format("NCCL's communicator {:x} has made no progress in {} ms", each.note.load().hash.whole(),
                          timeout.count());
    }
  }
  if (cause.empty()) return std::nullopt;
  return capture::DumpCause{capture::DumpTrigger::timeout, cause};
}

}  // namespace warptape::nccl
