#include "readers/capture/nccl.hpp"

#include <fmt/format.h>

#include "readers/call_sites.hpp"
#include "readers/capture/nccl_task_times.hpp"

namespace warptape::readers {
namespace {

class NcclReader final : public CollectedReader {
 public:
  explicit NcclReader(CollectedOutput& output)
      : output_(output), texts_(output.texts), members_(output.catalog.process.rank) {}

  void add(const Collected& record) override {
    switch (record.type) {
      case capture::NcclAwaited::kType: return members_.add(record.as<capture::NcclAwaited>());
      case capture::NcclCompleted::kType: return members_.add(record.as<capture::NcclCompleted>(), record.time);
      case capture::NcclLosses::kType:
        output_.problems[model::Problem::proxy_operations_lost] = record.as<capture::NcclLosses>().operations;
        return;
      default:
        if (!records_.add(record)) ++output_.problems[model::Problem::unknown_records];
    }
  }

  void finish() override {
    records_.sort();
    members_.sort();
    has_calls_ = time_tasks(records_, members_, output_);
    for (size_t index = 0; index < records_.tasks.size(); ++index) {
      NcclTaskState& task = records_.tasks.edit(index);
      task.first_flow = static_cast<u32>(output_.last_flow + 1);
      output_.last_flow += task.flow_count;
      if (output_.log != nullptr) log_collective(task);
    }
    if (!output_.trace.keeps_events()) return;
    for (const NcclChannel channel : records_.channels) {
      if (!channel.is_stale) draw_channel(channel);
    }
    draw_proxy_operations();
    draw_groups();
  }

 private:
  struct KnownSite {
    const model::CallSite* site = nullptr;
    uint64_t element_bytes = 0;
  };

  static model::Flow next_flow(NcclTaskState& task) { return {u64{task.first_flow} + task.flows_used++, true}; }

  void draw_channel(const NcclChannel& channel) {
    const auto found = records_.tasks.find(channel.begin.task);
    if (!found) {
      ++output_.problems[model::Problem::span_begins_lost];
      return;
    }
    NcclTaskState& task = records_.tasks.edit(*found);
    const GpuInterval interval = interval_of(channel, task.note, output_);
    std::vector<model::Arg> args;
    if (output_.keeps_args && task.note.number != 0)
      args.push_back({texts_.intern("operation"), int64_t{task.note.number}});
    if (output_.keeps_args && !interval.is_exact)
      args.push_back({texts_.intern("times"), texts_.intern("as the proxy saw them")});
    output_.trace.add({interval.is_open ? HeldTrace::Kind::unfinished_span : HeldTrace::Kind::span,
                       model::Category::device,
                       channel_track(task.note, channel.begin.channel),
                       output_.text(task.note.function),
                       interval.start,
                       interval.end,
                       0,
                       std::move(args),
                       {next_flow(task)}});
  }

  u32 channel_track(const capture::NcclTask& task, u32 channel) {
    const capture::NcclCommunicator& communicator = task.communicator;
    const int rank = members_.rank_of(task);
    const auto [known, is_new] =
        channel_tracks_.try_emplace({communicator.hash.whole(), communicator.name, communicator.device, rank, channel});
    if (is_new) {
      known->second = output_.track(
          rank, {communicator.device != 0 ? fmt::format("GPU {}", communicator.device - 1) : "GPU",
                 "NCCL " + communicator_label(communicator, output_), fmt::format("channel {}", channel)});
    }
    return known->second;
  }

  void draw_proxy_operations() {
    ProxyOperation::Connections connections;
    records_.for_each_proxy_operation(output_.catalog, [&](ProxyOperation& operation) {
      if (!operation.is_known()) {
        ++output_.problems[model::Problem::span_begins_lost];
        return;
      }
      int rank = output_.catalog.process.rank;
      std::vector<model::Flow> flows;
      if (const auto found = records_.tasks.find(operation.task())) {
        NcclTaskState& task = records_.tasks.edit(*found);
        rank = members_.rank_of(task.note);
        flows.push_back(next_flow(task));
      }
      operation.queue(output_, rank, connections);
      operation.emit(output_, std::move(flows), connections);
    });
  }

  void draw_groups() {
    const model::Text name = texts_.intern("NCCL group");
    std::map<u32, u32> tracks;
    for (const NcclGroup group : records_.groups) {
      if (group.start == 0) continue;
      const auto [track, is_new] = tracks.try_emplace(group.thread);
      if (is_new) track->second = output_.track({"host", fmt::format("thread {} in NCCL", group.thread)});
      output_.trace.add({group.end != 0 ? HeldTrace::Kind::span : HeldTrace::Kind::unfinished_span,
                         model::Category::host, track->second, name, group.start,
                         std::max(group.start, group.end != 0 ? group.end : output_.end())});
    }
  }

  // The count of a send or a receive may be new in every call, so it is no part of the site.
  const KnownSite& site_for(const NcclTaskState& task) {
    const capture::NcclTask& note = task.note;
    const u64 count = task.is_p2p ? 0 : note.count.whole();
    KnownSite& known =
        sites_[{note.communicator.hash.whole(), count, note.communicator.name, note.function, note.datatype,
                note.algorithm, note.protocol, note.channels, note.peer, task.may_be_late}];
    if (known.site != nullptr) return known;
    const std::string& name = output_.text(note.function).string();
    const std::string& datatype = output_.text(note.datatype).string();
    const std::string label = communicator_label(note.communicator, output_);
    const bool has_peer = task.is_p2p || model::operation_of(name) == model::Operation::rooted;
    const model::Call::Tensors tensors{fmt::format("[[{}]]", count), fmt::format("[{}]", datatype)};
    known.element_bytes = model::bytes_of(datatype, {});
    known.site = site_of({.origin = model::Origin::library_call,
                          .name = name,
                          .group = label,
                          .inputs = tensors,
                          .outputs = tensors,
                          .may_be_late = task.may_be_late || !has_calls_,
                          .peer = task.is_p2p ? note.peer : -1,
                          .details = {{"communicator", label},
                                      {"datatype", datatype},
                                      {"count", task.is_p2p ? "" : std::to_string(count)},
                                      {"algorithm", output_.text(note.algorithm).string()},
                                      {"protocol", output_.text(note.protocol).string()},
                                      {"channels", note.channels != 0 ? std::to_string(note.channels) : ""},
                                      {task.is_p2p ? "peer" : "root", has_peer ? std::to_string(note.peer) : ""}}},
                         *output_.log->tables, texts_);
    return known;
  }

  static uint64_t bytes_of(const capture::NcclTask& note, const KnownSite& known) {
    const model::Operation operation = known.site->call.operation;
    const bool spans_ranks = operation == model::Operation::all_gather || operation == model::Operation::reduce_scatter;
    uint64_t bytes = 0;
    const bool overflows = __builtin_mul_overflow(known.element_bytes * (spans_ranks ? note.communicator.size : 1),
                                                  note.count.whole(), &bytes);
    return overflows ? 0 : bytes;
  }

  [[nodiscard]] model::Time call_time(const NcclTaskState& task) const {
    if (task.called != 0) return task.called;
    const auto group = records_.groups.find(task.note.group);
    return group && records_.groups[*group].wall != 0 ? records_.groups[*group].wall : task.created;
  }

  void log_collective(const NcclTaskState& task) {
    const capture::NcclTask& note = task.note;
    const KnownSite& known = site_for(task);
    GpuInterval interval = task.on_gpu.value_or(GpuInterval{task.created, task.created, 0, false, task.is_unfinished});
    const bool is_observed = task.first_send != 0 && !interval.is_open;
    if (is_observed) interval.start = std::clamp(task.first_send, interval.start, interval.end);
    // Proxy operations begin when they are enqueued, but their counters show whether such a kernel has begun.
    const bool is_untouched = task.on_gpu && task.lacks_channels() && task.begins_by_sending && !task.may_have_begun;
    const bool has_true_end = task.on_gpu && !interval.is_open && !task.lacks_channels() && task.is_ring;
    const bool is_open = interval.is_open || (!task.on_gpu && !task.is_overtaken);
    const model::Progress if_open =
        task.on_gpu && !is_untouched ? model::Progress::started : model::Progress::scheduled;
    const model::Timing if_bounded = is_observed ? model::Timing::observed : model::Timing::bounds;
    const model::Timing if_inexact = task.on_gpu ? if_bounded : model::Timing::created;
    std::string own_details;
    if (task.is_p2p) model::add_own_detail(own_details, "count", std::to_string(note.count.whole()));
    output_.log->append(
        {.created = std::min(task.created, interval.start),
         .earliest_start = interval.is_exact ? interval.start - interval.error : task.created,
         .start = interval.start,
         .end = interval.end,
         .latest_end = has_true_end ? interval.end + interval.error : model::kEndOfTime,
         .called = call_time(task),
         .site = known.site,
         .sequence = note.number,
         .bytes = bytes_of(note, known),
         .launch = note.group,
         .replay = note.replay_plus_one != 0 ? note.replay_plus_one - 1 : model::Collective::kNotReplayed,
         .group_size = note.communicator.size,
         .first_flow = task.first_flow,
         .flow_count = task.flow_count,
         .rank = members_.rank_of(note),
         .gpu = note.communicator.device,
         .progress = is_open ? if_open : model::Progress::finished,
         .timing = interval.is_exact ? model::Timing::exact : if_inexact,
         .numbering = note.number != 0 ? model::Numbering::agreed : model::Numbering::none,
         .unfinished = interval.is_open,
         .hides_start = task.lacks_channels() && (!task.on_gpu || (is_untouched && !task.has_send))},
        own_details);
  }

  CollectedOutput& output_;
  model::Texts& texts_;
  NcclMembers members_;
  NcclRecords records_;
  bool has_calls_ = false;
  std::map<std::tuple<u64, u32, u32, int, u32>, u32> channel_tracks_;
  std::map<std::tuple<u64, u64, u32, u32, u32, u32, u32, u32, int, bool>, KnownSite> sites_;
};

}  // namespace

std::unique_ptr<CollectedReader> nccl_reader(CollectedOutput& output) { return std::make_unique<NcclReader>(output); }

}  // namespace warptape::readers
