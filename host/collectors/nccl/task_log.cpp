#include "collectors/nccl/task_log.hpp"

#include <cstring>
#include <utility>

#include "os/wall_time.hpp"

namespace warptape::nccl {
namespace {

using capture::NcclTask;
using capture::Wide;
using collectors::CollectorSession;
constexpr auto kUnordered = std::memory_order_relaxed;

/// These texts are registered at the start, so that a callback does not have to.
constexpr std::array kUsualTexts = {
    "AllGather",      "AllReduce",  "AlltoAll",    "Broadcast",   "Gather",         "Recv",          "Reduce",
    "ReduceScatter",  "Scatter",    "Send",        "SendRecv",    "ncclInt8",       "ncclInt32",     "ncclUint32",
    "ncclInt64",      "ncclUint64", "ncclFloat16", "ncclFloat32", "ncclFloat64",    "ncclBfloat16",  "ncclFloat8e4m3",
    "ncclFloat8e5m2", "Unknown",    "TREE",        "RING",        "COLLNET_DIRECT", "COLLNET_CHAIN", "NVLS",
    "NVLS_TREE",      "CE",         "PAT",         "LL",          "LL128",          "SIMPLE"};

/// NCCL's names are string literals, so their addresses tell them apart.
class Literals {
 public:
  /// If this were inlined, the thread's storage would be looked up at every use.
  [[gnu::noinline]] static Literals& of_thread() {
    static thread_local Literals literals;
    return literals;
  }

  u32 id_of(const char* text) {
    auto& [address, id] = known_[(reinterpret_cast<u64>(text) * 0x9e3779b97f4a7c15) >> 56];
    if (address != text) id = text == nullptr ? 0 : CollectorSession::text(text);
    address = text;
    return id;
  }

 private:
  std::array<std::pair<const char*, u32>, 256> known_{};
};

struct CallingThread {
  bool makes_calls = false;
  bool launches = false;  ///< The thread on which NCCL reports replays neither makes calls nor launches kernels.
  void* launch_stream = nullptr;

  /// The state of the thread's current group of calls.
  struct Group {
    bool is_single_call = false;
    bool has_launched = false;
    u32 place = 0;  ///< The communicator of the last call.
    void* stream = nullptr;
    u32 calls_without_task = 0;
    u32 broadcasts = 0;
  } group;

  [[nodiscard]] bool reports_replays() const { return !makes_calls && !launches; }

  [[gnu::noinline]] static CallingThread& own() {
    static thread_local CallingThread thread;
    return thread;
  }
};

u32 next(std::atomic<u32>& counter) {
  const u32 number = counter.load(kUnordered) + 1;
  counter.store(number, kUnordered);
  return number;
}

}  // namespace

TaskLog::TaskLog(const CollectorSession& session, const Handles& handles, Communicators& communicators, Quirks quirks,
                 bool has_channels)
    : session_(session),
      handles_(handles),
      communicators_(communicators),
      quirks_(quirks),
      has_channels_(has_channels),
      markers_(session) {
  for (const char* text : kUsualTexts) CollectorSession::text(text);
}

Handle TaskLog::start(u32 place, u64 type, const Event& event, int version) noexcept {
  const auto group_of = [&](const void* group) {
    return handles_.unpack(version > 4 ? group : event.parent, HandleKind::group).id;
  };
  switch (type) {
    case kGroup: {
      // While a graph is being captured, NCCL reports a launch although nothing runs.
      if (!CallingThread::own().reports_replays() && communicators_[place].is_capturing.load(kUnordered)) return {};
      const u32 id = ++last_id_;
      session_.put(capture::NcclGroupBegin{id});
      return {HandleKind::group, place, id};
    }
    case kGroupCall:
      CallingThread::own().group = {.is_single_call = event.group_call.depth == 1};
      return {HandleKind::group_call, place, ++last_id_};
    case kCollectiveCall: return start_collective_call(place, event);
    case kPointToPointCall:
      return start_call(place, event.point_to_point_call.is_captured, event.point_to_point_call.stream);
    case kCollective: return start_collective(place, event, group_of(event.collective.group));
    case kPointToPoint: return start_p2p(place, event, group_of(event.point_to_point.group));
    case kKernelLaunch: return start_launch(place, event.launch_stream);
    case kCopyEngineCollective:
      if (const Handle call = handles_.unpack(event.parent, HandleKind::call); call.id != 0)
        session_.put(capture::NcclPlan{.id = call.id, .algorithm = Literals::of_thread().id_of("CE")});
      return start_launch(place, event.copy_engine.stream);
    default: return {};
  }
}

NcclTask TaskLog::new_task(u32 id, const Communicator& own) {
  return {.id = id,
          .communicator = own.note.load(),
          .member = own.member.load(),
          .flags = own.has_true_channels.load(kUnordered) ? 0 : NcclTask::kLacksChannels};
}

void TaskLog::put(const NcclTask& task) {
  task_numbers_[task.id % task_numbers_.size()].store(u64{task.number} << 32 | task.id, kUnordered);
  session_.put(task);
}

u32 TaskLog::number_of(u32 task) const {
  const u64 known = task_numbers_[task % task_numbers_.size()].load(kUnordered);
  return static_cast<u32>(known) == task ? static_cast<u32>(known >> 32) : 0;
}

Handle TaskLog::start_call(u32 place, bool is_captured, void* stream) {
  Communicator& own = communicators_[place];
  CallingThread& thread = CallingThread::own();
  std::tie(thread.makes_calls, thread.group.place, thread.group.stream) = std::tuple(true, place, stream);
  own.has_calls.store(true, kUnordered);
  own.is_capturing.store(is_captured, kUnordered);
  if (!is_captured) {
    ++thread.group.calls_without_task;
    const u32 id = ++last_id_;
    own.last_call.store(id, kUnordered);
    return {HandleKind::call, place, id};
  }
  if (!has_channels_ && own.member.load().rank_plus_one == 1 && !has_warned_of_replays_.exchange(true)) {
    runtime::warn(
        "without kernel-channel events, which are off, NCCL reports a graph's replays only where they use the "
        "network; ",
        "the others show only as kernel activity");
  }
  return {HandleKind::captured_call, place, ++last_captured_};
}

Handle TaskLog::start_collective_call(u32 place, const Event& event) {
  const CollectiveCallEvent& call = event.collective_call;
  Communicator& own = communicators_[place];
  const Handle handle = start_call(place, call.is_captured, call.stream);
  if (call.function != nullptr && std::strcmp(call.function, "Broadcast") == 0) {
    const bool is_first = CallingThread::own().group.broadcasts++ == 0;
    if (is_first ? quirks_.miscounts_one_broadcast : quirks_.miscounts_grouped_broadcasts)
      own.has_true_channels = false;
  }
  if (call.is_captured) {
    Captured& captured = captured_[handle.id % captured_.size()];
    captured.id = handle.id;
    captured.number = next(own.captured_collectives);
    captured.replays = 0;
    return handle;
  }
  Literals& texts = Literals::of_thread();
  NcclTask task = new_task(handle.id, own);
  task.group = handles_.unpack(event.parent, HandleKind::group_call).id;
  task.number = next(own.collectives);
  task.function = texts.id_of(call.function);
  task.datatype = texts.id_of(call.datatype);
  task.count = Wide::of(call.count);
  task.peer = call.root;
  task.flags |= NcclTask::kIsCall;
  put(task);
  return handle;
}

void TaskLog::start_replay(Communicator& own) const {
  if (quirks_.miscounts_replay_after_call && !own.is_capturing.load(kUnordered)) own.has_true_channels = false;
}

Handle TaskLog::start_collective(u32 place, const Event& event, u32 group) {
  const CollectiveEvent& plan = event.collective;
  Communicator& own = communicators_[place];
  CallingThread& thread = CallingThread::own();
  Literals& texts = Literals::of_thread();
  const Handle call = handles_.unpack(event.parent);
  if (call.kind == HandleKind::call) {
    if (thread.group.calls_without_task != 0) --thread.group.calls_without_task;
    if (plan.channels != 0) own.enqueued.store(call.id, kUnordered);
    session_.put(capture::NcclPlan{call.id, group, texts.id_of(plan.algorithm), texts.id_of(plan.protocol),
                                   plan.channels, own.has_true_channels ? 0 : NcclTask::kLacksChannels});
    return {HandleKind::task, place, call.id};
  }
  const bool is_replay = call.kind == HandleKind::captured_call;
  if (is_replay && !thread.reports_replays()) return {};
  if (is_replay) start_replay(own);
  NcclTask task = new_task(++last_id_, own);
  if (is_replay) task.flags |= NcclTask::kIsReplay;
  // Without channel events, a rank that has no network peer reports no replay, so the ranks cannot be matched.
  if (Captured& captured = captured_[call.id % captured_.size()];
      is_replay && has_channels_ && captured.id == call.id) {
    task.number = captured.number;
    task.replay_plus_one = next(captured.replays);
  } else if (!own.has_calls.load(kUnordered)) {
    // Version 4 does not say which tasks are replays. NCCL's own count, which is kept per function, leaves them out.
    task.number = has_channels_ ? next(own.collectives) : static_cast<u32>(plan.sequence) + 1;
  }
  if (plan.channels != 0) own.enqueued.store(task.id, kUnordered);
  task.group = group;
  task.function = texts.id_of(plan.function);
  task.datatype = texts.id_of(plan.datatype);
  task.algorithm = texts.id_of(plan.algorithm);
  task.protocol = texts.id_of(plan.protocol);
  std::tie(task.count, task.peer, task.channels) = std::tuple(Wide::of(plan.count), plan.root, plan.channels);
  put(task);
  return {HandleKind::task, place, task.id};
}

// The call does not name its peer, so a send or a receive is recorded only as a task.
Handle TaskLog::start_p2p(u32 place, const Event& event, u32 group) {
  const PointToPointEvent& plan = event.point_to_point;
  Communicator& own = communicators_[place];
  CallingThread& thread = CallingThread::own();
  const Handle call = handles_.unpack(event.parent);
  if (call.kind == HandleKind::captured_call) {
    if (!thread.reports_replays()) return {};
    start_replay(own);
  } else if (thread.group.calls_without_task != 0) {
    --thread.group.calls_without_task;
  }
  Literals& texts = Literals::of_thread();
  if (quirks_.miscounts_send_to_self && static_cast<u32>(plan.peer) + 1 == own.member.load().rank_plus_one)
    own.miscounts_after_launch = true;
  NcclTask task = new_task(call.kind == HandleKind::call ? call.id : ++last_id_, own);
  if (call.kind == HandleKind::captured_call) task.flags |= NcclTask::kIsReplay;
  task.group = group;
  task.function = texts.id_of(plan.function);
  task.datatype = texts.id_of(plan.datatype);
  std::tie(task.count, task.peer, task.channels) = std::tuple(Wide::of(plan.count), plan.peer, plan.channels);
  put(task);
  return {HandleKind::task, place, task.id};
}

Handle TaskLog::start_launch(u32 place, void* stream) {
  CallingThread& thread = CallingThread::own();
  Communicator& own = communicators_[place];
  own.launches_in_call.store(thread.makes_calls, kUnordered);
  thread.launches = thread.group.has_launched = true;
  thread.launch_stream = stream;
  return {own.is_capturing.load(kUnordered) ? HandleKind::none : HandleKind::launch, place, 0};
}

// Calls that have not become tasks have had no launch event either, so their marker is added here. NCCL ends a nested
// group too early, so this is done only where the launch is certain.
void TaskLog::end_calls(u32 id) {
  const CallingThread::Group& group = CallingThread::own().group;
  if (group.calls_without_task == 0) return;
  Communicator& own = communicators_[group.place];
  const bool has_launched = group.has_launched || (group.is_single_call && own.launches_in_call.load(kUnordered));
  session_.put(capture::NcclGroupEnd{id, Wide::of(static_cast<u64>(runtime::wall_time())), has_launched ? 1U : 0U});
  if (has_launched && !own.is_capturing.load(kUnordered)) markers_.add(own, group.stream);
}

// NCCL stops a task once it has been enqueued. The end of its group already records that.
void TaskLog::stop(Handle handle) noexcept {
  Communicator& own = communicators_[handle.place];
  if (handle.kind == HandleKind::group) {
    session_.put(capture::NcclGroupEnd{handle.id, Wide::of(static_cast<u64>(runtime::wall_time()))});
    if (own.miscounts_after_launch.load(kUnordered)) own.has_true_channels = false;
  }
  if (handle.kind == HandleKind::group_call) end_calls(handle.id);
  if (handle.kind == HandleKind::launch) markers_.add(own, CallingThread::own().launch_stream);
}

}  // namespace warptape::nccl
