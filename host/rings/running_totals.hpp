// The host's side of device/running_totals.hpp: it notes the sums of the launches that were skipped.
#pragma once

#include "rings/capture_writer.hpp"
#include "rings/device.hpp"

namespace warptape::runtime {

/// Used by the drain's thread.
class RunningTotalsReader {
 public:
  /// Empties the table for a new session, whose probes start at `first_probe`. The pool has just been polled.
  RunningTotalsReader(Device& device, u32 first_probe, CaptureWriter& capture_writer);

  /// Notes the entries that have grown. Call it after a poll.
  void update();

 private:
  using Table = detail::RunningTotals;

  [[nodiscard]] const detail::Gate& gate() const { return device_.mirror->gate; }
  void read_table();
  [[nodiscard]] Table::Sums sums_of(u32 index) const;

  Device& device_;
  CaptureWriter& capture_writer_;
  u32 first_probe_;
  detail::Gate::Counts counts_before_;
  u64 noted_refusals_ = 0;
  /// What earlier sessions left in each entry, and what it held at the last update. Both are empty until needed.
  std::vector<Table::Sums> before_;
  std::vector<Table::Sums> noted_;
};

}  // namespace warptape::runtime
