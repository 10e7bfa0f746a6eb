#include "readers/capture/executions.hpp"

namespace warptape::readers {
namespace {

constexpr u64 kPeriodTicks = u64{1} << 22;
/// Stands for the period of an execution that is longer than one.
constexpr u64 kManyPeriods = ~u64{0};

}  // namespace

bool Executions::Kernel::operator<(const Kernel& other) const {
  const auto order = std::tie(rank, is_kernel, device) <=> std::tie(other.rank, other.is_kernel, other.device);
  return std::is_neq(order) ? std::is_lt(order) : name != other.name && name.string() < other.name.string();
}

KernelTracks& Executions::tracks_of(const Launch& launch, u32 device) {
  return kernels[{launch.rank, launch.kind != capture::LaunchKind::host, device, launch.name}];
}

void Executions::add(const Execution& execution) {
  if (execution.may_be_several) ++in_doubt;
  unsorted_.add(execution);
}

void Executions::finish() {
  model::ExternalSorter<Location> locations;
  std::move(unsorted_).drain([&](Execution execution) {
    if (execution.launch.kind != capture::LaunchKind::host)
      execution.lane = execution.tracks->place(execution.start, execution.end);
    execution.number = execution.tracks->count_execution();
    const TickInterval& ticks = execution.ticks;
    locations.add({ticks.end - ticks.begin <= kPeriodTicks ? ticks.begin / kPeriodTicks : kManyPeriods,
                   {execution.device, execution.launch.probe, execution.grid},
                   ticks.begin,
                   ticks.end,
                   by_start_.size()});
    by_start_.push_back(execution);
  });
  std::move(locations).drain([&](const Location& each) { locations_.append(each); });
  for (auto& [kernel, tracks] : kernels) tracks.finish(track_store);
}

// A channel opens within its execution, and the executions of one grid do not overlap.
std::optional<Execution> Executions::find(u32 device, const capture::Channel& channel) const {
  const GridId grid{device, channel.probe, channel.grid};
  for (const u64 period : {channel.opened / kPeriodTicks, channel.opened / kPeriodTicks - 1, kManyPeriods}) {
    const size_t after = locations_.upper_bound({period, grid, channel.opened});
    if (after == 0) continue;
    const Location last = locations_[after - 1];
    if (last.grid == grid && last.begin <= channel.opened && channel.opened <= last.end) return by_start_[last.index];
  }
  return std::nullopt;
}

void Executions::release() {
  for (auto& [kernel, tracks] : kernels) tracks.release();
  track_store.openers.release();
  track_store.rings.release();
  discarded.release();
  by_start_.release();
  locations_.release();
}

}  // namespace warptape::readers
