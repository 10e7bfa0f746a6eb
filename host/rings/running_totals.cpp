#include "rings/running_totals.hpp"

namespace warptape::runtime {

RunningTotalsReader::RunningTotalsReader(Device& device, u32 first_probe, CaptureWriter& capture_writer)
    : device_(device), capture_writer_(capture_writer), first_probe_(first_probe), counts_before_(gate().counts) {
  if (counts_before_.totals_entries == 0) return;
  const Range keys = WARPTAPE_TABLE(gate.totals.keys);
  device.write(keys.offset, std::vector<u32>(keys.size / sizeof(u32)));
  read_table();
  for (u32 index = 0; index < Table::kEntries; ++index) before_.push_back(sums_of(index));
  noted_ = before_;
}

void RunningTotalsReader::read_table() { device_.read(std::array{WARPTAPE_TABLE(gate.totals)}); }

detail::RunningTotals::Sums RunningTotalsReader::sums_of(u32 index) const {
  Table::Sums all{};
  for (const auto& copy : gate().totals.sums) {
    const Table::Sums& own = copy[index];
    all = {all.count + own.count, all.ticks + own.ticks, all.inner_ticks + own.inner_ticks, all.bytes + own.bytes};
  }
  return all;
}

void RunningTotalsReader::update() {
  const detail::Gate::Counts counts = gate().counts;
  if (counts.totals_entries == counts_before_.totals_entries) return;
  read_table();
  before_.resize(Table::kEntries);
  noted_.resize(Table::kEntries);
  const u32 device = device_.description.id;
  const u64 now = platform::now();
  for (u32 index = 0; index < Table::kEntries; ++index) {
    const Record name = gate().totals.names[index];
    // The name may be that of an earlier session, or its store may not have arrived yet.
    if (name.low == 0 || static_cast<int>(name.low - first_probe_) < 0) continue;
    const Table::Sums sums = sums_of(index);
    const Table::Sums last = std::exchange(noted_[index], sums);
    if (sums.count == last.count && sums.ticks == last.ticks && sums.inner_ticks == last.inner_ticks &&
        sums.bytes == last.bytes)
      continue;
    const Table::Sums& before = before_[index];
    capture_writer_.note(capture::RunningTotal{.device = device,
                                               .probe = name.low,
                                               .role = detail::id_of(name.high),
                                               .site = name.site,
                                               .host_time = now,
                                               .count = sums.count - before.count,
                                               .ticks = sums.ticks - before.ticks,
                                               .inner_ticks = sums.inner_ticks - before.inner_ticks,
                                               .bytes = sums.bytes - before.bytes});
  }
  const u64 refusals = counts.totals_refusals - counts_before_.totals_refusals + counts.scratch_refusals -
                       counts_before_.scratch_refusals;
  if (std::exchange(noted_refusals_, refusals) != refusals)
    capture_writer_.note(capture::RunningTotal{.device = device, .site = Table::kRefused, .count = refusals});
}

}  // namespace warptape::runtime
