#include "collectors/nccl/tracer.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <random>
#include <utility>

#include "runtime/breaker.hpp"
#include "runtime/environment.hpp"

namespace warptape::nccl {
namespace {

using capture::NcclProxyStep;
using collectors::Collector;

/// They are registered at the start, so that a callback need not.
constexpr std::array kUsualTexts = {
    "AllGather",      "AllReduce",  "AlltoAll",    "Broadcast",   "Gather",         "Recv",          "Reduce",
    "ReduceScatter",  "Scatter",    "Send",        "SendRecv",    "ncclInt8",       "ncclInt32",     "ncclUint32",
    "ncclInt64",      "ncclUint64", "ncclFloat16", "ncclFloat32", "ncclFloat64",    "ncclBfloat16",  "ncclFloat8e4m3",
    "ncclFloat8e5m2", "Unknown",    "TREE",        "RING",        "COLLNET_DIRECT", "COLLNET_CHAIN", "NVLS",
    "NVLS_TREE",      "PAT",        "LL",          "LL128",       "SIMPLE"};

/// NCCL's names are string literals, so their addresses tell them apart.
class Literals {
 public:
  /// Inlined, it would look for the thread's storage at every use.
  [[gnu::noinline]] static Literals& of_thread() {
    static thread_local Literals literals;
    return literals;
  }

  u32 id_of(const char* text) {
    auto& [address, id] = known_[(reinterpret_cast<u64>(text) * 0x9e3779b97f4a7c15) >> 56];
    if (address != text) id = text == nullptr ? 0 : Collector::text(text);
    address = text;
    return id;
  }

 private:
  std::array<std::pair<const char*, u32>, 256> known_{};
};

Settings nccl_settings(int first_rank) {
  Settings settings = Collector::settings();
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

/// Ids wrap around.
bool is_later(u32 id, u32 other) { return static_cast<int32_t>(id - other) > 0; }

u64 wall_time() {
  return static_cast<u64>(std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
}

}  // namespace

Tracer::Level Tracer::chosen_level() {
  return runtime::choice_of("WARPTAPE_NCCL", {"collectives", "proxy", "steps"}, Level::steps);
}

Tracer::Tracer(int first_rank)
    : handles_(std::random_device()()),
      pid_(getpid()),
      collector_(capture::kNcclCollector, false, nccl_settings(first_rank)) {
  for (const char* text : kUsualTexts) Collector::text(text);
  collector_.before_dump([this] { write_states(operations_.states()); });
  collector_.watch_for([this, timeout = Collector::settings().timeout] { return find_stall(timeout); });
}

void* Tracer::join(const Joining& joining, int& mask) {
  const std::lock_guard lock(joining_);
  if (collector_.core() == nullptr) return handles_.pack({});
  mask |= kGroup | kCollective | kPointToPoint | kKernelChannel;
  if (level_ != Level::collectives) mask |= kProxyOperation | kProxyStep;
  if (level_ != Level::collectives && joining.version == 6 && is_rccl(joining.log)) {
    has_rccl_counters_ = true;
    mask |= kRcclProxyDiag;
  }
  // Places are used in turn, so that a late event of one that has left seldom meets the next.
  for (u32 tries = 0; tries < Handle::kPlaces; ++tries) {
    const u32 id = ++last_communicator_;
    Communicator& own = communicators_[id % Handle::kPlaces];
    if (id % Handle::kPlaces == 0 || own.id != 0) continue;
    own.note.store({Wide::of(joining.hash), Collector::text(joining.name == nullptr ? "" : joining.name),
                    static_cast<u32>(joining.ranks), collector_.follow_gpu()});
    own.collectives = 0;
    own.active = 0;
    own.enqueued = own.started = 0;
    own.id = id;
    return handles_.pack({HandleKind::communicator, id, id});
  }
  return handles_.pack({});
}

void Tracer::leave(void* context) {
  const std::lock_guard lock(joining_);
  const u32 place = place_of(context);
  if (place == 0) return;
  // What is still active has been aborted, and no later dump will say where it stood.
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

void Tracer::beat(u32 place, int opened) {
  Communicator& own = communicators_[place];
  own.beats.store(own.beats.load(kRelaxed) + 1, kRelaxed);
  if (opened != 0) own.active.fetch_add(opened, kRelaxed);
}

void* Tracer::start(void* context, const Event& event, int version) noexcept {
  const u32 place = place_of(context);
  switch (version == 4 ? event.type & 255 : event.type) {
    case kGroup: {
      const u32 id = ++last_id_;
      collector_.put(capture::NcclGroupBegin{id});
      return handles_.pack({HandleKind::group, place, id});
    }
    case kCollective: return start_task(place, event, true, version);
    case kPointToPoint: return start_task(place, event, false, version);
    case kKernelChannel: {
      const u32 id = ++last_channel_;
      const u32 task = handles_.unpack(event.parent, HandleKind::task).id;
      collector_.put(capture::NcclChannelBegin{id, task, event.kernel.channel, Wide::of(event.kernel.ticks)});
      std::atomic<u32>& started = communicators_[place].started;
      // A chain may have lost the task's handle.
      const u32 newest = task != 0 ? task : last_id_.load(kRelaxed);
      if (const u32 before = started.load(kRelaxed); before == 0 || is_later(newest, before))
        started.store(newest, kRelaxed);
      beat(place, 1);
      return handles_.pack({HandleKind::channel, place, id});
    }
    case kProxyOperation: return level_ == Level::collectives ? nullptr : start_operation(place, event);
    case kProxyStep: {
      // Its first state follows at once, unless it is started again later.
      const Handle operation = handles_.unpack(event.parent, HandleKind::operation);
      return operation.id == 0 ? nullptr
                               : handles_.pack({HandleKind::step, static_cast<u32>(event.step), operation.id});
    }
    default: return nullptr;
  }
}

void* Tracer::start_task(u32 place, const Event& event, bool is_collective, int version) {
  const u64 now = platform::now();
  Literals& texts = Literals::of_thread();
  Communicator& own = communicators_[place];
  capture::NcclTask task{.id = ++last_id_, .communicator = own.note.load()};
  const void* group = event.parent;
  if (is_collective) {
    const CollectiveEvent& call = event.collective;
    if (version > 4) group = call.group;
    own.collectives.store(task.number = own.collectives.load(kRelaxed) + 1, kRelaxed);
    if (call.channels != 0) own.enqueued.store(task.id, kRelaxed);
    task.function = texts.id_of(call.function);
    task.datatype = texts.id_of(call.datatype);
    task.algorithm = texts.id_of(call.algorithm);
    task.protocol = texts.id_of(call.protocol);
    std::tie(task.count, task.peer, task.channels) = std::tuple(Wide::of(call.count), call.root, call.channels);
  } else {
    const PointToPointEvent& call = event.point_to_point;
    if (version > 4) group = call.group;
    task.function = texts.id_of(call.function);
    task.datatype = texts.id_of(call.datatype);
    std::tie(task.count, task.peer, task.channels) = std::tuple(Wide::of(call.count), call.peer, call.channels);
  }
  task.group = handles_.unpack(group, HandleKind::group).id;
  task_numbers_[task.id % task_numbers_.size()].store(u64{task.number} << 32 | task.id, kRelaxed);
  collector_.put(task, now);
  return handles_.pack({HandleKind::task, place, task.id});
}

void* Tracer::start_operation(u32 place, const Event& event) {
  const u64 now = platform::now();
  const ProxyOperationEvent& proxy = event.proxy;
  const bool is_own = proxy.pid == pid_;
  if (!is_own) place = 0;
  const u32 task = is_own ? handles_.unpack(event.parent, HandleKind::task).id : 0;
  const u64 number = task_numbers_[task % task_numbers_.size()].load(kRelaxed);
  capture::NcclProxyBegin begin{0,
                                task,
                                communicators_[place].note.load(),
                                static_cast<u32>(number) == task ? static_cast<u32>(number >> 32) : 0,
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
    collector_.put(capture::NcclLosses{++operations_lost_});
    return nullptr;
  }
  beat(place, 1);
  collector_.put(begin, now);
  return handles_.pack({HandleKind::operation, place, begin.id});
}

// A task stops when it has been enqueued, which its group's end says too.
void Tracer::stop(void* packed) noexcept {
  const Handle handle = handles_.unpack(packed);
  if (handle.kind == HandleKind::step) return reach(handle, ProxyStage::done, 0);
  if (handle.kind == HandleKind::group) return collector_.put(capture::NcclGroupEnd{handle.id, Wide::of(wall_time())});
  ProxyTable::Operation* const operation = handle.kind == HandleKind::operation ? operations_.find(handle.id) : nullptr;
  if (operation == nullptr) return;
  collector_.put(capture::NcclProxyEnd{handle.id, Wide::of(operation->end())});
  beat(handle.place, -1);
}

void Tracer::change(void* packed, int state, const StateArguments* arguments) noexcept {
  const Handle handle = handles_.unpack(packed);
  const u64 argument = arguments == nullptr ? 0 : arguments->bytes_or_ticks;
  if (handle.kind == HandleKind::channel && state == kKernelChannelStop) {
    collector_.put(capture::NcclChannelEnd{handle.id, Wide::of(argument)});
    return beat(handle.place, -1);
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
  beat(operation->place(), 0);
  if (level_ == Level::steps)
    collector_.put(NcclProxyStep{step.id, step.place + static_cast<u32>(stage) * (NcclProxyStep::kStepMask + 1), bytes},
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

// As many as half a ring holds.
void Tracer::write_states(std::vector<capture::NcclProxyState> states) const {
  constexpr size_t kMostWritten = 400;
  std::ranges::stable_sort(states, {}, &capture::NcclProxyState::has_ended);
  for (size_t index = 0; index < std::min(states.size(), kMostWritten); ++index) collector_.put(states[index]);
}

std::vector<std::string> Tracer::proxy_lines(void* context) const {
  std::vector<std::string> lines;
  for (const capture::NcclProxyState& state : operations_.states(place_of(context)))
    lines.push_back(describe(state, platform::now()));
  return lines;
}

std::string Tracer::find_stall(std::chrono::milliseconds timeout) {
  const u64 now = platform::now();
  std::string cause;
  for (Communicator& each : communicators_) {
    if (each.id.load(kRelaxed) == 0) continue;
    const u32 beats = each.beats.load(kRelaxed);
    // Until one channel has begun, the library may be one that reports none.
    const u32 started = each.started.load(kRelaxed);
    const u32 enqueued = each.enqueued.load(kRelaxed);
    const bool is_busy =
        each.active.load(kRelaxed) > 0 || (started != 0 && enqueued != 0 && is_later(enqueued, started));
    if (!is_busy || beats != each.seen_beats || each.seen_since == 0) {
      std::tie(each.seen_beats, each.seen_since, each.has_alarmed) = std::tuple(beats, now, false);
    } else if (timeout.count() != 0 && (now - each.seen_since) / 1'000'000 >= static_cast<u64>(timeout.count()) &&
               !std::exchange(each.has_alarmed, true)) {
      cause = fmt::format("NCCL's communicator {:x} has made no progress in {} ms", each.note.load().hash.whole(),
                          timeout.count());
    }
  }
  return cause;
}

}  // namespace warptape::nccl
