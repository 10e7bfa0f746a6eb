#include "diagnosis/rank_process.hpp"

#include <algorithm>

#include "diagnosis/core_aftermath.hpp"

namespace warptape::diagnosis {
namespace {

using model::ProcessEnd;
using model::SourceKind;

/// What one rank's sources say of its end.
struct EndReports {
  ProcessEnd reported;
  bool has_vanished = false;
  bool has_capture = false;
  bool are_all_closed = true;
  model::Time own_dump_at = 0;  ///< Of a flight dump that Warptape wrote.
};

void add_source(RankProcess& process, EndReports& ends, const model::Summary& summary,
                const timeline::Placement& placement) {
  const auto raise = [&](model::Time& known, model::Time time) {
    if (time != 0) known = std::max(known, placement.apply(time));
  };
  raise(process.seen_until, summary.seen_until);
  raise(process.dumped_at, summary.dumped_at);
  raise(process.timed_out_at, summary.timed_out_at);
  process.is_running = process.is_running || summary.is_running;
  process.has_left_script = process.has_left_script || summary.has_left_script;
  process.is_recorded = process.is_recorded || summary.rank_trust != 0 || summary.kind == SourceKind::process_report;
  if (summary.kind == SourceKind::capture) {
    raise(process.alive_until, summary.seen_until);
    ends.has_capture = true;
    ends.has_vanished = ends.has_vanished || summary.end.kind == ProcessEnd::Kind::vanished;
    ends.are_all_closed = ends.are_all_closed && summary.end.kind == ProcessEnd::Kind::closed;
  } else if (summary.end.kind != ProcessEnd::Kind::unknown) {
    ends.reported = summary.end;
    ends.reported.time = placement.apply(summary.end.time);
  }
  process.gpu_health.insert(process.gpu_health.end(), summary.gpu_health.begin(), summary.gpu_health.end());
  if (summary.stacks) {
    process.stacks = summary.stacks;
    process.stacks->time = placement.apply(summary.stacks->time);
  }
}

using ProcessesByRank = std::map<int, std::set<decltype(model::Summary().process())>>;

/// A rank's helpers, such as its data loaders, may have sessions too. How those end says nothing of the rank.
ProcessesByRank main_processes(const timeline::Timeline& timeline, const std::vector<size_t>& sources) {
  ProcessesByRank of_ranks;
  for (const size_t index : sources) {
    const model::Source& source = timeline.source(index);
    if (timeline::tells_of_collectives(source) || !source.log.empty() ||
        source.summary.kind == SourceKind::process_report) {
      for (const int rank : source.summary.ranks) of_ranks[rank].insert(source.summary.process());
    }
  }
  return of_ranks;
}

/// Keeps the health of the rank's own GPUs, and decides how it ended.
void conclude(RankProcess& process, const EndReports& own, bool has_captures) {
  std::erase_if(process.gpu_health, [&gpus = process.gpus](const model::GpuHealth& health) {
    return std::ranges::none_of(gpus, [&](const std::string& gpu) { return gpu.starts_with(health.uuid + ' '); });
  });
  // A session that keeps only its last moments removes its capture when it closes. The flight dump stays.
  const bool has_closed = own.has_capture ? own.are_all_closed : has_captures && own.own_dump_at != 0;
  if (own.reported.kind != ProcessEnd::Kind::unknown) {
    process.end = own.reported;
  } else if (own.has_vanished || has_closed) {
    process.end = {own.has_vanished ? ProcessEnd::Kind::vanished : ProcessEnd::Kind::closed,
                   std::max(process.seen_until, own.own_dump_at)};
  }
}

}  // namespace

std::map<int, RankProcess> rank_processes(const timeline::Timeline& timeline, const std::vector<size_t>& sources) {
  const ProcessesByRank of_ranks = main_processes(timeline, sources);
  const bool has_captures = std::ranges::any_of(
      sources, [&](size_t index) { return timeline.source(index).summary.kind == SourceKind::capture; });
  std::map<int, RankProcess> processes;
  std::map<int, EndReports> ends;
  for (const size_t index : sources) {
    const model::Summary& summary = timeline.source(index).summary;
    const model::Time dumped_at = timeline.source(index).log.recorder.dumped_at;
    for (const int rank : summary.ranks) {
      RankProcess& process = processes[rank];
      if (!summary.host.empty()) process.host = summary.host;
      for (const model::DeviceSummary& device : summary.devices) {
        if (!device.uuid.empty()) process.gpus.insert(device.uuid + " at " + device.pci_address);
      }
      if (!of_ranks.contains(rank) || of_ranks.at(rank).contains(summary.process()))
        add_source(process, ends[rank], summary, timeline.placement(index));
      if (summary.start_ticks != 0 && dumped_at != 0)
        ends[rank].own_dump_at = timeline.placement(index).apply(dumped_at);
    }
  }
  for (auto& [rank, process] : processes) conclude(process, ends[rank], has_captures);
  excuse_ends_after_cores(processes, timeline, sources);
  return processes;
}

}  // namespace warptape::diagnosis
