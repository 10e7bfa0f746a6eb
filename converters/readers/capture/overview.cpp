#include "readers/capture/overview.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

namespace warptape::readers {
namespace {

using capture::State;

template <class Member>
std::string list_of(const std::vector<capture::Tensor>& tensors, Member capture::Tensor::* member) {
  std::vector<Member> members;
  members.reserve(tensors.size());
  for (const capture::Tensor& tensor : tensors) members.push_back(tensor.*member);
  return fmt::format("[{}]", fmt::join(members, ", "));
}

}  // namespace

Overview::Overview(Catalog& catalog, Survey& survey, const std::vector<int>& ranks, model::Sink& sink,
                   int64_t wall_offset)
    : catalog_(catalog), survey_(survey), sink_(sink), wall_offset_(wall_offset) {
  for (const int rank : ranks) collective_tracks_[rank] = sink.add_track({rank, {"collectives"}});
  for (auto& [kernel, tracks] : survey.kernels()) {
    model::Track track{kernel.rank, {kernel.name}};
    if (kernel.is_kernel)
      track.path.insert(track.path.begin(), kernel.device == 0 ? "CPU" : fmt::format("GPU {}", kernel.device - 1));
    tracks.declare(sink, track, std::max(catalog.device(kernel.device).description.warp_size, 1U), catalog.sites);
  }
  for (const auto& [id, entry] : catalog.entries) {
    entries_by_sequence_[{entry.note.group, static_cast<u32>(entry.note.sequence)}] = &entry.note;
  }
}

void Overview::add_work(u32 group, u32 sequence, const Execution& execution, Work work) {
  const auto found = entries_by_sequence_.find({group, sequence});
  const bool known = found != entries_by_sequence_.end();
  add({group, known ? found->second->sequence : sequence, known ? found->second->id : 0, execution.replay}, execution,
      work);
}

void Overview::add(const Key& key, const Execution& execution, Work work) {
  Collective& collective = collectives_.try_emplace(key, Collective{work, {}, {}}).first->second;
  Work& whole = collective.whole;
  whole = {std::min(whole.start, work.start), std::max(whole.end, work.end), whole.unfinished || work.unfinished};
  collective.state = whole.unfinished ? State::started : State::completed;
  if (execution.launch->kind == capture::LaunchKind::host) return;
  const auto known = std::ranges::find(collective.kernels, &execution, &std::pair<const Execution*, int64_t>::first);
  if (known == collective.kernels.end()) {
    collective.kernels.emplace_back(&execution, work.start);
  } else {
    known->second = std::min(known->second, work.start);
  }
}

// One that was never seen to start is drawn from its creation to that of its group's next, so that such entries do not
// pile up.
void Overview::add_entries_without_kernels() {
  std::set<u64> with_kernels;
  for (const auto& [key, collective] : collectives_) with_kernels.insert(key.entry);
  std::map<u32, int64_t> next_in_group;
  for (const auto& [id, entry] : std::views::reverse(catalog_.entries)) {
    const auto& [note, started, completed] = entry;
    const int64_t created = steady_time(note.host_time);
    const int64_t next =
        std::exchange(next_in_group.try_emplace(note.group, catalog_.last_noted).first->second, created);
    if (with_kernels.contains(note.id)) continue;
    const int64_t start = started.value_or(created);
    const int64_t end = std::max(start, completed.value_or(started ? catalog_.last_noted : next));
    const State unfinished_state = started ? State::started : State::scheduled;
    collectives_[{note.group, note.sequence, note.id, 0}] = {
        {start, end, !completed}, completed ? State::completed : unfinished_state, {}};
  }
}

void Overview::add_arg(std::string_view key, model::Value value) {
  args_.push_back({catalog_.texts.intern(key), value});
}

void Overview::emit_kernel(const Execution& execution) {
  const capture::Launch& launch = *execution.launch;
  const Activity& activity = execution.activity;
  args_.clear();
  add_arg("channels", activity.channels);
  if (launch.kind == capture::LaunchKind::repeated) add_arg("replay", int64_t{execution.replay});
  if (launch.stream != 0) add_arg("stream", catalog_.texts.intern(fmt::format("{:#x}", launch.stream)));
  if (execution.device != 0) {
    add_arg("clock_error_ns",
            std::ceil(catalog_.device(execution.device).clock.worst_error_ns(activity.begin, activity.end)));
  }
  sink_.span({{execution.tracks->kernel_track(), execution.lane},
              model::Category::kernel,
              catalog_.texts.intern(launch.name),
              execution.start + wall_offset_,
              execution.end + wall_offset_,
              activity.unfinished,
              args_});
}

void Overview::emit_collective(const Key& key, const Collective& collective, model::Lanes& lanes) {
  model::Texts& texts = catalog_.texts;
  const capture::Group& group = catalog_.group(key.group);
  const auto [start, end, unfinished] = collective.whole;
  const capture::Launch* const launch = collective.kernels.empty() ? nullptr : collective.kernels.front().first->launch;
  const bool repeated = launch != nullptr && launch->kind == capture::LaunchKind::repeated;
  std::string_view name = launch != nullptr ? std::string_view(launch->name) : "collective";
  args_.clear();
  add_arg("group", texts.intern(group.name));
  add_arg("group_size", uint64_t{group.ranks.size()});
  add_arg("sequence", uint64_t{key.sequence});
  add_arg("state", texts.intern(capture::kStateNames.at(static_cast<size_t>(collective.state))));
  if (repeated) add_arg("replay", int64_t{key.replay});
  if (key.entry != 0) {
    const capture::FlightEntry& entry = catalog_.entries.at(key.entry).note;
    name = entry.name;
    add_arg("input_sizes", texts.intern(list_of(entry.inputs, &capture::Tensor::sizes)));
    add_arg("input_dtypes", texts.intern(list_of(entry.inputs, &capture::Tensor::dtype)));
    add_arg("output_sizes", texts.intern(list_of(entry.outputs, &capture::Tensor::sizes)));
    add_arg("output_dtypes", texts.intern(list_of(entry.outputs, &capture::Tensor::dtype)));
    if (!repeated || launch->collective == 0) add_arg("queued_ns", start - steady_time(entry.host_time));
  }
  const model::Row row{collective_tracks_.at(group.rank), lanes.place(start, end)};
  sink_.span({row, model::Category::collective, texts.intern(name), start + wall_offset_, end + wall_offset_,
              unfinished, args_});
  for (const auto& [execution, began] : collective.kernels) {
    sink_.flow({row, start + wall_offset_},
               {{execution->tracks->kernel_track(), execution->lane}, began + wall_offset_});
  }
}

void Overview::emit() {
  for (const Execution* execution : survey_.executions()) {
    if (execution->launch->kind == capture::LaunchKind::host) continue;
    emit_kernel(*execution);
    const auto entry = catalog_.entries.find(execution->launch->collective);
    if (entry == catalog_.entries.end()) continue;
    const capture::FlightEntry& note = entry->second.note;
    add({note.group, note.sequence, note.id, execution->replay}, *execution,
        {execution->start, execution->end, execution->activity.unfinished});
  }
  add_entries_without_kernels();

  std::vector<const std::pair<const Key, Collective>*> in_order;
  in_order.reserve(collectives_.size());
  for (const auto& collective : collectives_) in_order.push_back(&collective);
  std::ranges::stable_sort(in_order, {}, [](const auto* collective) { return collective->second.whole.start; });
  std::map<int, model::Lanes> lanes;
  for (const auto* collective : in_order) {
    emit_collective(collective->first, collective->second, lanes[catalog_.group(collective->first.group).rank]);
  }
}

}  // namespace warptape::readers
