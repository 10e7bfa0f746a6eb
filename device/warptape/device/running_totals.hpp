// Keeps the sums of launches that the gate skips. A channel in totals mode then adds its sums to a table with one entry
// for each kernel, role and site. The host reads that table a few times a second, however many launches there were.
#pragma once

#include <warptape/device/lease.hpp>

namespace warptape::detail {

/// Returns the index of the entry for the channel's kernel and role, and for this site. If there is none, it makes one.
/// Returns RunningTotals::kEntries if the table has no room.
WARPTAPE_INLINE u32 find_running_total(const Tape& tape, u32 site) {
  constexpr u32 kMaxTries = 64;
  Gate& gate = gate_of(tape.pool);
  const u64 key = platform::join(site, tape.totals_key());
  const u32 first = platform::scale((tape.totals_key() + site) * kScatter, RunningTotals::kEntries - kMaxTries);
  WARPTAPE_DETAIL_ROLLED
  for (u32 index = first; index != first + kMaxTries; ++index) {
    // A key never changes, so a stale copy can only be zero.
    u64 found = platform::load_cached(&gate.totals.keys[index]);
    if (found == 0) found = platform::compare_exchange(&gate.totals.keys[index], 0, key);
    if (found == 0) {
      const Record launch = platform::load(&tape.pool->owners[slot_of(tape)].records[2]);
      platform::store_if(true, reinterpret_cast<u64>(&gate.totals.names[index]), {launch.low, launch.payload, site, 0});
      platform::add(&gate.counts.totals_entries, 1);
    }
    if (found == 0 || found == key) return index;
  }
  platform::add(&gate.counts.totals_refusals, 1);
  return RunningTotals::kEntries;
}

/// Only for a channel that has a totals_key(). The warp must reconverge afterwards, as in open_tape.
WARPTAPE_INLINE void add_running_total(const Tape& tape, u32 site, const RunningTotals::Sums& more) {
  const u32 index = find_running_total(tape, site);
  if (index == RunningTotals::kEntries) return;
  RunningTotals::Sums& sums = gate_of(tape.pool).totals.sums[platform::processor() % RunningTotals::kCopies][index];
  platform::add(&sums.count, more.count);
  platform::add(&sums.ticks, more.ticks);
  if (more.inner_ticks != 0) platform::add(&sums.inner_ticks, more.inner_ticks);
  if (more.bytes != 0) platform::add(&sums.bytes, more.bytes);
}

/// Counts the channel if it has been open for so long that its 32-bit sums may have wrapped.
WARPTAPE_INLINE void check_for_wrap(const Tape& tape) {
  const Record place = platform::load(&tape.pool->owners[slot_of(tape)].records[0]);
  if (WARPTAPE_DETAIL_RARELY(platform::now() - platform::join(place.low, place.payload) > ~0U))
    add_running_total(tape, RunningTotals::kWrapped, {1, 0, 0, 0});
}

}  // namespace warptape::detail
