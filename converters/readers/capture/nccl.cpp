#include "readers/capture/nccl.hpp"

#include <fmt/format.h>

#include <ranges>
#include <set>
#include <utility>

#include "readers/capture/nccl_proxy.hpp"

namespace warptape::readers {
namespace {

using capture::NcclTask;
using model::Time;

class NcclReader final : public CollectedReader {
 public:
  explicit NcclReader(CollectedOutput& output) : output_(output), texts_(output.catalog.texts) {}

  void add(const Collected& record) override {
    const u32 id = record.words[0];
    switch (record.type) {
      case capture::NcclGroupBegin::kType: groups_[id] = {record.thread, record.time}; break;
      case capture::NcclGroupEnd::kType:
        groups_[id].end = record.time;
        groups_[id].wall = steady_time(record.as<capture::NcclGroupEnd>().wall_time.whole());
        break;
      case NcclTask::kType: tasks_[id] = {record.as<NcclTask>(), record.time}; break;
      case capture::NcclChannelBegin::kType:
        channels_[id].begin = record.as<capture::NcclChannelBegin>();
        channels_[id].seen_start = record.time;
        break;
      case capture::NcclChannelEnd::kType:
        channels_[id].end_ticks = record.as<capture::NcclChannelEnd>().ticks.whole();
        channels_[id].seen_end = record.time;
        break;
      case capture::NcclProxyBegin::kType:
        operations_[id].begin(record.as<capture::NcclProxyBegin>(), record.time);
        break;
      case capture::NcclProxyEnd::kType:
        operations_[id].end(record.as<capture::NcclProxyEnd>().bytes.whole(), record.time);
        break;
      case capture::NcclProxyStep::kType: operations_[id].add(record.as<capture::NcclProxyStep>(), record.time); break;
      case capture::NcclProxyState::kType:
        operations_[id].add(record.as<capture::NcclProxyState>(), output_.catalog);
        break;
      case capture::NcclLosses::kType: output_.problems["proxy_operations_lost"] = id; break;
      default: ++output_.problems["unknown_records"];
    }
  }

  void finish() override {
    drop_stale_channels();
    for (const Channel& channel : std::views::values(channels_)) add_channel(channel);
    for (const ProxyOperation& operation : std::views::values(operations_)) add_operation(operation);
    settle_tasks_without_channels();
    for (const Channel& channel : std::views::values(channels_)) emit_channel(channel);
    emit_operations();
    for (auto& [id, task] : tasks_) output_.collectives.push_back(collective_of(task));
    for (const Group& group : std::views::values(groups_)) {
      if (group.start == 0) continue;
      output_.trace.events.push_back(
          {group.end != 0 ? HeldTrace::Kind::span : HeldTrace::Kind::unfinished_span, model::Category::host,
           output_.track({"host", fmt::format("thread {} in NCCL", group.thread)}), texts_.intern("NCCL group"),
           group.start, std::max(group.start, group.end != 0 ? group.end : output_.end())});
    }
  }

 private:
  struct Group {
    u32 thread = 0;
    Time start = 0;
    Time end = 0;
    Time wall = 0;
  };
  /// What is known of a task's time on the GPU.
  struct Run {
    Time start = 0;
    Time end = 0;
    Time error = 0;
    bool is_exact = false;
    bool is_open = false;
  };
  struct Task {
    NcclTask note{};
    Time created = 0;
    std::optional<Run> run;
    bool is_stale = false;      ///< A channel reported another's times.
    bool is_overtaken = false;  ///< A later one of its communicator has run.
    std::vector<model::Flow> flows;
  };
  struct Channel {
    capture::NcclChannelBegin begin{};
    u64 end_ticks = 0;
    Time seen_start = 0;
    Time seen_end = 0;
  };

  // With no clock for its GPU, a channel has only the times at which the proxy thread noticed.
  Run run_of(const Channel& channel, const Task& task) {
    const u32 id = task.note.communicator.device;
    const bool is_open = channel.seen_end == 0;
    Run run{channel.seen_start, channel.seen_end, 0, false, is_open};
    if (const auto device = output_.catalog.devices.find(id);
        id != 0 && device != output_.catalog.devices.end() && !device->second.brackets.empty()) {
      const model::ClockFit& clock = device->second.clock;
      const u64 first = channel.begin.ticks.whole();
      const u64 last = is_open ? first : std::max(first, channel.end_ticks);
      const double error = clock.worst_error_ns(first, last);
      output_.clock_errors_ns[id] = std::max(output_.clock_errors_ns[id], error);
      run = {output_.catalog.wall_time(clock.host_time(first)), output_.catalog.wall_time(clock.host_time(last)),
             static_cast<Time>(std::min(error + 1, 1e17)), true, is_open};
    }
    run.end = std::max(run.start, is_open ? output_.end() : run.end);
    return run;
  }

  static void widen(std::optional<Run>& all, const Run& part) {
    const Run before = all.value_or(part);
    all = {std::min(before.start, part.start), std::max(before.end, part.end), std::max(before.error, part.error),
           part.is_exact, before.is_open || part.is_open};
  }

  Task* task_of(u32 id) {
    const auto found = tasks_.find(id);
    return found == tasks_.end() ? nullptr : &found->second;
  }

  void add_channel(const Channel& channel) {
    if (Task* const task = task_of(channel.begin.task)) widen(task->run, run_of(channel, *task));
  }

  // NCCL finds a channel's times by counting its works, and the host leaves out a send to the rank itself. So after an
  // all-to-all, a channel may report the times of earlier launches for good. A communicator's launches never overlap.
  void drop_stale_channels() {
    struct History {
      u32 group = 0;
      u64 free_from = 0;  ///< The end of the launches before that group's.
      u64 last_end = 0;
      bool has_sent = false;
      std::set<u32> channels_behind;
    };
    std::multimap<u32, u32> by_task;
    for (const auto& [id, channel] : channels_) by_task.emplace(channel.begin.task, id);
    std::map<std::pair<u64, u32>, History> histories;
    for (auto& [id, task] : tasks_) {
      const capture::NcclCommunicator& communicator = task.note.communicator;
      if (communicator.device == 0) continue;
      History& history = histories[{communicator.hash.whole(), communicator.device}];
      if (std::exchange(history.group, task.note.group) != task.note.group) history.free_from = history.last_end;
      history.has_sent = history.has_sent || task.note.number == 0;
      for (auto [place, end] = by_task.equal_range(id); place != end; ++place) {
        const Channel& channel = channels_.at(place->second);
        if (channel.begin.ticks.whole() >= history.free_from &&
            !history.channels_behind.contains(channel.begin.channel)) {
          history.last_end = std::max(history.last_end, channel.end_ticks);
          continue;
        }
        if (history.has_sent) history.channels_behind.insert(channel.begin.channel);
        task.is_stale = true;
        ++output_.problems["channel_times_stale"];
        channels_.erase(place->second);
      }
    }
  }

  // A channel is timed by its first thread, which outside a ring can end before the data has come.
  void add_operation(const ProxyOperation& operation) {
    Task* const task = operation.is_known() ? task_of(operation.task()) : nullptr;
    if (task == nullptr) return;
    if (task->run && task->run->is_exact) {
      task->run->end = std::max(task->run->end, is_ring(*task) ? 0 : operation.last_arrival());
    } else if (task->is_stale) {
      widen(task->run, {operation.start(), operation.end(output_), 0, false, !operation.has_ended()});
    }
  }

  bool is_ring(const Task& task) { return output_.text(task.note.algorithm).string() == "RING"; }

  // Sends and receives share a kernel's work, and only some of them get its events.
  void settle_tasks_without_channels() {
    std::map<u32, std::optional<Run>> by_group;
    for (const Task& task : std::views::values(tasks_)) {
      if (task.run && task.note.group != 0 && task.note.number == 0) widen(by_group[task.note.group], *task.run);
    }
    std::map<u64, u32> last_groups_run;
    for (Task& task : std::views::reverse(std::views::values(tasks_))) {
      if (!task.run && task.note.number == 0) task.run = by_group[task.note.group];
      const u64 hash = task.note.communicator.hash.whole();
      task.is_overtaken = last_groups_run.contains(hash) && last_groups_run[hash] != task.note.group;
      if (task.run || task.is_stale) last_groups_run.try_emplace(hash, task.note.group);
    }
  }

  std::vector<model::Flow> link(Task* task) {
    if (task == nullptr) return {};
    task->flows.push_back({++output_.last_flow, false});
    return {{output_.last_flow, true}};
  }

  void emit_channel(const Channel& channel) {
    Task* const task = task_of(channel.begin.task);
    if (task == nullptr) {
      ++output_.problems["span_begins_lost"];
      return;
    }
    const Run run = run_of(channel, *task);
    const capture::NcclCommunicator& communicator = task->note.communicator;
    const u32 track = output_.track({communicator.device != 0 ? fmt::format("GPU {}", communicator.device - 1) : "GPU",
                                     "NCCL " + communicator_label(communicator, output_),
                                     fmt::format("channel {}", channel.begin.channel)});
    std::vector<model::Arg> args;
    if (output_.keeps_args && task->note.number != 0)
      args.push_back({texts_.intern("operation"), int64_t{task->note.number}});
    if (output_.keeps_args && !run.is_exact)
      args.push_back({texts_.intern("times"), texts_.intern("as the proxy saw them")});
    output_.trace.events.push_back({run.is_open ? HeldTrace::Kind::unfinished_span : HeldTrace::Kind::span,
                                    model::Category::device, track, output_.text(task->note.function), run.start,
                                    run.end, 0, std::move(args), link(task)});
  }

  void emit_operations() {
    ProxyOperation::Connections connections;
    for (ProxyOperation& operation : std::views::values(operations_)) {
      if (!operation.is_known()) {
        ++output_.problems["span_begins_lost"];
        continue;
      }
      operation.queue(output_, connections);
      operation.emit(output_, link(task_of(operation.task())), connections);
    }
  }

  model::Collective collective_of(Task& task) {
    const NcclTask& note = task.note;
    const model::Text name = output_.text(note.function);
    const model::Operation operation = model::operation_of(name.string());
    const Run run = task.run.value_or(Run{task.created, task.created, 0, false, !task.is_overtaken && !task.is_stale});
    const bool has_true_end = task.run && !run.is_open && !task.is_stale && is_ring(task);
    const bool spans_ranks = operation == model::Operation::all_gather || operation == model::Operation::reduce_scatter;
    const std::array<int64_t, 2> sizes = {static_cast<int64_t>(note.count.whole()),
                                          spans_ranks ? note.communicator.size : 1};
    const std::string label = communicator_label(note.communicator, output_);
    const bool has_peer = note.number == 0 || operation == model::Operation::rooted;
    const auto group = groups_.find(note.group);
    const char* const open_state = task.run ? "started" : "scheduled";
    const model::Timing rough = task.run ? model::Timing::bounds : model::Timing::created;
    return {.name = name,
            .group = texts_.intern(label),
            .state = texts_.intern(run.is_open || (task.is_stale && !task.run) ? open_state : "completed"),
            .rank = output_.catalog.process.rank,
            .group_size = note.communicator.size,
            .operation = operation,
            .numbering = note.number != 0 ? model::Numbering::agreed : model::Numbering::none,
            .timing = run.is_exact ? model::Timing::exact : rough,
            .unfinished = run.is_open,
            .call = model::LibraryCall{note.group, note.peer,
                                       group != groups_.end() && group->second.wall != 0 ? group->second.wall
                                                                                         : task.created},
            .sequence = note.number,
            .bytes = model::bytes_of(output_.text(note.datatype).string(), sizes),
            .created = task.created,
            .start = run.start,
            .end = run.end,
            .earliest_start = run.is_exact ? run.start - run.error : task.created,
            .latest_end = has_true_end ? std::optional(run.end + run.error) : std::nullopt,
            .details =
                details_.of(texts_, {{"communicator", label},
                                     {"datatype", output_.text(note.datatype).string()},
                                     {"count", std::to_string(note.count.whole())},
                                     {"algorithm", output_.text(note.algorithm).string()},
                                     {"protocol", output_.text(note.protocol).string()},
                                     {"channels", std::to_string(note.channels)},
                                     {note.number == 0 ? "peer" : "root", has_peer ? std::to_string(note.peer) : ""}}),
            .flows = std::move(task.flows)};
  }

  CollectedOutput& output_;
  model::Texts& texts_;
  model::SharedDetails details_;
  std::map<u32, Group> groups_;
  std::map<u32, Task> tasks_;
  std::map<u32, Channel> channels_;
  std::map<u32, ProxyOperation> operations_;
};

}  // namespace

std::unique_ptr<CollectedReader> nccl_reader(CollectedOutput& output) { return std::make_unique<NcclReader>(output); }

}  // namespace warptape::readers
