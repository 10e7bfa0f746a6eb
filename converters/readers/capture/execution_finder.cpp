#include "readers/capture/execution_finder.hpp"

#include <algorithm>
#include <utility>

namespace warptape::readers {
namespace {

ReplaySplitter::Rules replay_rules(const Launch& launch, const capture::Device& device) {
  // On an H100, 2.9 µs pass between two replays at least, and up to 1.4 µs between two channels of a warp.
  constexpr u64 kMinGapMicroseconds = 2;
  constexpr u64 kMaxWaveGapMicroseconds = 10;
  ReplaySplitter::Rules rules{.can_repeat = launch.kind == capture::LaunchKind::repeated};
  // The CPU has no graphs.
  if (device.id == 0) return rules;
  rules.min_gap = kMinGapMicroseconds * device.ticks_per_second / 1'000'000;
  rules.max_wave_gap = kMaxWaveGapMicroseconds * device.ticks_per_second / 1'000'000;
  // Clusters leave some SMs idle.
  rules.min_wave_channels = device.processors / 2;
  return rules;
}

}  // namespace

ExecutionFinder::ExecutionFinder(Catalog& catalog, const Omissions& omissions, NamedIntervals named,
                                 Executions& executions, UseWork use_work)
    : catalog_(catalog),
      omissions_(omissions),
      executions_(executions),
      use_work_(std::move(use_work)),
      splitter_([this](const BusyInterval& interval, bool may_be_several) {
        if (grid_) add_execution(*grid_, interval, may_be_several);
      }) {
  std::move(named).drain([&](const NamedIntervals::Item& item) { named_.push_back(item); });
}

void ExecutionFinder::add(const GridId& id, const BusyInterval& interval) {
  const bool is_first = !grid_ || grid_->facts.id != id;
  if (is_first) {
    if (grid_) end_grid(*grid_);
    const Launch launch = catalog_.launch(id.probe);
    grid_ = Grid{omissions_.grid(id, launch), &executions_.tracks_of(launch, id.device)};
    splitter_.start(replay_rules(launch, catalog_.device(id.device).description));
  }
  const u64 idle_since = std::exchange(grid_->busy_until, interval.end);
  splitter_.add(interval, !is_first && omissions_.has_skip(grid_->facts, idle_since, interval));
}

void ExecutionFinder::finish() {
  if (grid_) end_grid(*grid_);
  executions_.finish();
}

void ExecutionFinder::add_execution(Grid& grid, const BusyInterval& interval, bool may_be_several) {
  const GridId& id = grid.facts.id;
  const Catalog::Device& device = catalog_.device(id.device);
  const Coverage& coverage = interval.coverage;
  const auto [shown, has_overflowed, is_noted_as_skipped, skipped_before, predecessor] =
      omissions_.assess(grid.facts, interval, grid.last_kept ? &*grid.last_kept : nullptr);
  const int64_t last = device.clock.host_time(interval.end);
  const Execution execution{.launch = grid.facts.launch,
                            .id = next_id_++,
                            .device = id.device,
                            .grid = id.grid,
                            .ticks = {interval.begin, interval.end, interval.unfinished},
                            .start = device.clock.host_time(interval.begin),
                            .end = interval.unfinished ? std::max(last, device.read_until) : last,
                            .clock_error_ns = device.clock.worst_error_ns(interval.begin, interval.end),
                            .channels = shown.channels(coverage),
                            .tracks = grid.tracks,
                            .shown = shown,
                            .replay = static_cast<u32>(grid.kept + skipped_before),
                            // Channels that are missing leave gaps too.
                            .may_be_several = may_be_several && !shown.may_lack_channels,
                            .is_summed = is_noted_as_skipped && grid.tracks->skips.has_totals};
  candidates_.push_back({execution, predecessor});
  if (!shown.is_skipped) {
    if (has_overflowed && !interval.unfinished && execution.launch.kind != capture::LaunchKind::host)
      see_overflow(execution, coverage);
    executions_.channels_cut += coverage.sample(0).channels - coverage.sample(shown.first_sample).channels;
  }
  if (execution.channels == 0) return;
  if (!shown.is_partial && !interval.unfinished) {
    grid.warps_differ = grid.warps_differ || grid.opener_sum.value_or(interval.opener_sum) != interval.opener_sum;
    grid.opener_sum = interval.opener_sum;
  }
  // A skipped replay is counted by its note.
  if (is_noted_as_skipped) return;
  ++grid.kept;
  grid.last_kept = interval;
}

void ExecutionFinder::see_overflow(const Execution& execution, const Coverage& coverage) {
  std::optional<model::Shortfall> own =
      find_shortfall(coverage, execution.shown, catalog_.device(execution.device).description);
  if (!own || (executions_.shortfall && own->size() <= executions_.shortfall->size())) return;
  own->kernel = execution.launch.name.string();
  executions_.shortfall = std::move(own);
}

void ExecutionFinder::end_grid(const Grid& grid) {
  splitter_.finish();
  if (grid.warps_differ) discard_doubtful_replays();
  give_named_work(grid.facts.id);
  for (const Candidate each : candidates_) {
    if (each.execution.channels != 0) executions_.add(each.execution);
  }
  candidates_.truncate(0);
}

// A warp that took no part in one replay may follow that replay's verdict in the next: see replay_stamp.hpp. So if a
// node's replays differ in their warps, only a replay that follows a kept one is known to be whole.
void ExecutionFinder::discard_doubtful_replays() {
  // The device keeps replays in pairs only once it has seen a warp come back. If most kept replays are single,
  // discarding them would leave too little, and they are marked as partial instead.
  using enum Omissions::Predecessor;
  int64_t pairs_less_singles = 0;
  Omissions::Predecessor previous = harmless;
  for (const Candidate each : candidates_) {
    if (each.execution.channels == 0) continue;
    if (each.predecessor == skipped) --pairs_less_singles;
    if (each.predecessor == harmless && previous == skipped) pairs_less_singles += 2;
    previous = each.predecessor;
  }
  for (size_t index = 0; index < candidates_.size(); ++index) {
    auto& [execution, predecessor] = candidates_.edit(index);
    if (predecessor == harmless || execution.channels == 0) continue;
    if (predecessor == doubtful || pairs_less_singles < 0 || execution.shown.has_scratch) {
      execution.shown.is_partial = execution.shown.may_lack_channels = true;
    } else {
      execution.channels = 0;
      executions_.discarded.push_back({execution.tracks, execution.start, execution.device});
    }
  }
}

void ExecutionFinder::give_named_work(const GridId& id) {
  for (; next_named_ < named_.size() && named_[next_named_].series.grid == id; ++next_named_) {
    const NamedIntervals::Item work = named_[next_named_];
    const size_t after = candidates_.partition_point(
        [&](const Candidate& each) { return each.execution.ticks.begin <= work.interval.begin; });
    const Execution execution = candidates_[std::max<size_t>(after, 1) - 1].execution;
    if (execution.channels != 0) use_work_({work.series.group, work.series.sequence, execution, work.interval});
  }
}

}  // namespace warptape::readers
