#include "readers/capture/nccl_task_times.hpp"

#include <set>

namespace warptape::readers {
namespace {

using capture::NcclTask;

void widen(std::optional<GpuInterval>& all, const GpuInterval& part) {
  const GpuInterval before = all.value_or(part);
  all = {std::min(before.start, part.start), std::max(before.end, part.end), std::max(before.error, part.error),
         part.is_exact, before.is_open || part.is_open};
}

class TaskTimer {
 public:
  TaskTimer(NcclRecords& records, NcclMembers& members, CollectedOutput& output)
      : records_(records), tasks_(records.tasks), members_(members), output_(output) {}

  bool run() {
    // A call that is queued behind a graph's replays is made before those are reported, and launched after them.
    model::ExternalSorter<TaskInLaunch> launches;
    std::set<NcclMembers::Key> with_replays;
    for (size_t index = 0; index < tasks_.size(); ++index) {
      NcclTaskState& task = tasks_.edit(index);
      const bool is_call = (task.note.flags & NcclTask::kIsCall) != 0;
      if (is_call) apply_plan(task);
      if ((task.note.flags & NcclTask::kIsReplay) != 0) with_replays.insert(NcclMembers::key_of(task.note));
      task.may_be_late = !is_call && with_replays.contains(NcclMembers::key_of(task.note));
      task.is_p2p = operation_of(task.note.function) == model::Operation::point_to_point;
      task.is_ring = output_.text(task.note.algorithm).string() == "RING";
      task.begins_by_sending = task.is_ring && model::synchronizes(operation_of(task.note.function));
      members_.add(task.note);
      launches.add({task.note.group, static_cast<u32>(index)});
    }
    const model::PagedVector<TaskInLaunch> in_launch_order = std::move(launches).sorted();
    for (const TaskInLaunch each : in_launch_order) add_channels(tasks_.edit(each.index));
    records_.for_each_proxy_operation(output_.catalog, [&](const ProxyOperation& each) { add_operation(each); });
    share_p2p_intervals(in_launch_order);
    for (size_t index = tasks_.size(); index-- > 0;) {
      NcclTaskState& task = tasks_.edit(index);
      find_if_overtaken(task);
      settle_by_markers(task);
    }
    return has_calls_;
  }

 private:
  struct TaskInLaunch {
    u32 group;
    u32 index;

    [[nodiscard]] u32 key() const { return group; }
  };
  /// The launches so far of one communicator on one GPU.
  struct History {
    u32 group = 0;
    u64 free_from = 0;  ///< The end of the launches before that group's.
    u64 last_end = 0;
    bool may_stay_behind = false;
    std::set<u32> channels_behind;
  };

  model::Operation operation_of(u32 function) {
    const auto [known, is_new] = operations_.try_emplace(function);
    if (is_new) known->second = model::operation_of(output_.text(function).string());
    return known->second;
  }

  // A call comes before its launch. Its plan, or else the end of its group of calls, comes just after.
  void apply_plan(NcclTaskState& task) {
    NcclTask& note = task.note;
    has_calls_ = true;
    bool group_follows_launch = false;
    if (const auto found = records_.groups.find(note.group)) {
      const NcclGroup calls = records_.groups[*found];
      task.created = calls.end;
      task.called = calls.wall;
      group_follows_launch = calls.follows_launch;
    }
    const auto found = records_.plans.find(note.id);
    if (!found || records_.plans[*found].note.channels == 0) note.flags |= NcclTask::kLacksChannels;
    if (!found) return;
    const auto [plan, time] = records_.plans[*found];
    if (!group_follows_launch) task.created = time;
    if (plan.group != 0) note.group = plan.group;
    note.algorithm = plan.algorithm;
    note.protocol = plan.protocol;
    note.channels = plan.channels;
    note.flags |= plan.flags;
  }

  // A channel may report the times of another launch: see the plugin's quirks.hpp. The plugin flags the causes that it
  // can see. The other causes show as times that go back, since a communicator's launches never overlap.
  void add_channels(NcclTaskState& task) {
    const capture::NcclCommunicator& communicator = task.note.communicator;
    History& history = histories_[{NcclMembers::key_of(task.note), communicator.device}];
    if (std::exchange(history.group, task.note.group) != task.note.group) history.free_from = history.last_end;
    // The plugin flags the sends that cause it if the capture names its members, and replays if NCCL reports them.
    history.may_stay_behind |= task.note.member.rank_plus_one == 0 ? task.is_p2p : !has_calls_;
    const bool is_flagged = task.lacks_channels();
    model::PagedVector<NcclChannel>& channels = records_.channels;
    for (size_t place = channels.lower_bound(task.key());
         place < channels.size() && channels[place].key() == task.key(); ++place) {
      const NcclChannel channel = channels[place];
      const bool is_in_order =
          communicator.device == 0 || (channel.begin.ticks.whole() >= std::max<u64>(history.free_from, 1) &&
                                       !history.channels_behind.contains(channel.begin.channel));
      if (is_in_order && !is_flagged) {
        history.last_end = std::max(history.last_end, channel.end_ticks);
        widen(task.on_gpu, interval_of(channel, task.note, output_));
        ++task.flow_count;
        continue;
      }
      if (history.may_stay_behind) history.channels_behind.insert(channel.begin.channel);
      task.is_stale = channels.edit(place).is_stale = true;
      ++output_.problems[model::Problem::channel_times_stale];
    }
  }

  // A channel is timed by its first thread. Outside a ring, that thread can end before the data has come.
  void add_operation(const ProxyOperation& operation) {
    const auto found = operation.is_known() ? tasks_.find(operation.task()) : std::nullopt;
    if (!found) return;
    NcclTaskState& task = tasks_.edit(*found);
    ++task.flow_count;
    if (task.on_gpu && task.on_gpu->is_exact) {
      task.on_gpu->end = std::max(task.on_gpu->end, task.is_ring ? 0 : operation.last_arrival());
    } else if (task.lacks_channels()) {
      widen(task.on_gpu, {operation.start(), operation.end(output_), 0, false, !operation.has_ended()});
      task.has_send = task.has_send || operation.is_send();
      task.may_have_begun = task.may_have_begun || !operation.is_untouched_by_gpu();
      if (const model::Time ready = operation.first_ready(); ready != 0 && task.begins_by_sending)
        task.first_send = task.first_send == 0 ? ready : std::min(task.first_send, ready);
    }
  }

  // The sends and receives of one launch share the kernel's work, and only some of them get its events.
  void share_p2p_intervals(const model::PagedVector<TaskInLaunch>& in_launch_order) {
    for (size_t first = in_launch_order.upper_bound(0U), end = 0; first < in_launch_order.size(); first = end) {
      end = in_launch_order.upper_bound(in_launch_order[first].group);
      std::optional<GpuInterval> shared;
      for (size_t place = first; place != end; ++place) {
        const NcclTaskState task = tasks_[in_launch_order[place].index];
        if (task.is_p2p && task.on_gpu) widen(shared, *task.on_gpu);
      }
      for (size_t place = first; shared && place != end; ++place) {
        NcclTaskState& task = tasks_.edit(in_launch_order[place].index);
        if (task.is_p2p && !task.on_gpu) task.on_gpu = shared;
      }
    }
  }

  /// Takes the tasks from the newest.
  void find_if_overtaken(NcclTaskState& task) {
    const NcclMembers::Key member = NcclMembers::key_of(task.note);
    const auto last_run = last_groups_run_.find(member);
    task.is_overtaken = last_run != last_groups_run_.end() && last_run->second != task.note.group;
    // Proxy operations begin when they are enqueued, so only their ends show that the kernel has run.
    if (task.on_gpu && !(task.lacks_channels() && task.on_gpu->is_open))
      last_groups_run_.try_emplace(member, task.note.group);
  }

  // Takes the tasks from the newest. For a task with no channels, a marker in its stream is the best evidence of
  // whether it has ended. With no evidence at all, only the last launch of a process that goes on counts as unfinished.
  void settle_by_markers(NcclTaskState& task) {
    const u32 last_group = last_groups_.try_emplace(NcclMembers::key_of(task.note), task.note.group).first->second;
    if (task.on_gpu && !task.lacks_channels()) return;
    const std::optional<model::Time> completed = members_.completed_by(task.note);
    const bool is_pending = !completed && members_.is_awaited(task.note);
    // An abort lets a marker pass, and leaves the proxy operations open.
    if (completed && !task.on_gpu) task.on_gpu = GpuInterval{task.created, std::max(task.created, *completed)};
    if (is_pending && task.on_gpu) {
      task.on_gpu->end = std::max(task.on_gpu->end, output_.end());
      task.on_gpu->is_open = true;
    }
    const bool may_be_running = !task.lacks_channels() || ((task.note.flags & NcclTask::kLacksChannels) != 0 &&
                                                           task.note.group == last_group && !output_.catalog.ending);
    task.is_unfinished = is_pending || (!task.is_overtaken && may_be_running);
  }

  NcclRecords& records_;
  model::PagedVector<NcclTaskState>& tasks_;
  NcclMembers& members_;
  CollectedOutput& output_;
  bool has_calls_ = false;
  std::map<u32, model::Operation> operations_;  ///< By function.
  std::map<std::pair<NcclMembers::Key, u32>, History> histories_;
  std::map<NcclMembers::Key, u32> last_groups_;
  std::map<NcclMembers::Key, u32> last_groups_run_;
};

}  // namespace

GpuInterval interval_of(const NcclChannel& channel, const capture::NcclTask& task, CollectedOutput& output) {
  const u32 id = task.communicator.device;
  const bool is_open = channel.seen_end == 0;
  GpuInterval interval{channel.seen_start, channel.seen_end, 0, false, is_open};
  if (const auto device = output.catalog.devices.find(id);
      id != 0 && device != output.catalog.devices.end() && !device->second.brackets.empty()) {
    const auto& clock = device->second.clock;
    const u64 first = channel.begin.ticks.whole();
    const u64 last = is_open ? first : std::max(first, channel.end_ticks);
    const double error = clock.worst_error_ns(first, last);
    output.clock_errors_ns[id] = std::max(output.clock_errors_ns[id], error);
    interval = {output.catalog.wall_time(clock.host_time(first)), output.catalog.wall_time(clock.host_time(last)),
                static_cast<model::Time>(std::min(error + 1, 1e17)), true, is_open};
  }
  interval.end = std::max(interval.start, is_open ? output.end() : interval.end);
  return interval;
}

bool time_tasks(NcclRecords& records, NcclMembers& members, CollectedOutput& output) {
  return TaskTimer(records, members, output).run();
}

}  // namespace warptape::readers
