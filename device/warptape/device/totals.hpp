// The sums of a channel in totals mode.
//
// Each call site has a slot in an array. Once the macros are inlined every index is a constant, so the compiler keeps
// the slots that are used in registers, and drops the rest.
#pragma once

#include <warptape/device/running_totals.hpp>

namespace warptape::detail {

constexpr u32 kTotalSlots = kUniqueRange;

/// `counter` numbers the macros of a source file, so sites that are near each other get different slots. `name` is a
/// place in the site's table of names.
WARPTAPE_INLINE constexpr u32 total_slot(u32 counter, u32 name) { return (counter + 13 * name) % kTotalSlots; }

struct SiteTotal {
  u32 count = 0;
  u32 ticks = 0;
  u32 inner_ticks = 0;
  u64 bytes = 0;
  /// It has a value only while `count` is not zero. With no first value, the compiler sees that a slot with one site
  /// has only one id, which then needs neither a register nor a test.
  u32 id;
};

/// Writes the sums, and clears them.
WARPTAPE_INLINE void write_total(Tape& tape, SiteTotal& total) {
  const auto high_bytes = static_cast<u32>(total.bytes >> 32);
  const u32 continuations = 1 + ((total.inner_ticks | total.bytes) != 0 ? 1 : 0) + (high_bytes != 0 ? 1 : 0);
  tape.append(tape.stamped(platform::now(), extended_word(Extension::total, continuations), total.id));
  tape.append_continuation(total.count, total.ticks);
  if (continuations > 1) tape.append_continuation(total.inner_ticks, static_cast<u32>(total.bytes));
  if (continuations > 2) tape.append_continuation(high_bytes, 0);
  total.count = total.ticks = total.inner_ticks = 0;
  total.bytes = 0;
}

WARPTAPE_INLINE void add_running_total(const Tape& tape, const SiteTotal& total) {
  add_running_total(tape, total.id & kSiteIdMask, {total.count, total.ticks, total.inner_ticks, total.bytes});
}

/// Channels in other modes have none.
template <bool kHasTotals>
class Totals {
 protected:
  WARPTAPE_INLINE void write_totals(Tape& /*tape*/) {}
  WARPTAPE_INLINE void close_totals(Tape& /*tape*/) {}
  WARPTAPE_INLINE void note_other_event() {}
};

template <>
class Totals<true> {
 protected:
  /// If two sites share a slot, each writes the other's sums out. That is slower, and still right.
  template <u32 kSlot>
  WARPTAPE_INLINE void add_to_slot(Tape& tape, const SiteTotal& more) {
    SiteTotal& total = slots_[kSlot];
    if (WARPTAPE_DETAIL_RARELY(total.count != 0 && total.id != more.id)) {
      const u32 lanes = platform::active_lanes();
      if (tape.totals_key() != 0) add_running_total(tape, total);
      platform::rejoin(lanes);
      write_total(tape, total);
    }
    total = {total.count + more.count, total.ticks + more.ticks, total.inner_ticks + more.inner_ticks,
             total.bytes + more.bytes, more.id};
  }

  WARPTAPE_INLINE void write_totals(Tape& tape) {
    const u32 lanes = platform::active_lanes();
    if (WARPTAPE_DETAIL_RARELY(tape.totals_key() != 0)) add_running_totals(tape);
    platform::rejoin(lanes);
    has_other_events_ = false;
    WARPTAPE_DETAIL_UNROLLED
    for (u32 slot = 0; slot != kTotalSlots; ++slot) {  // NOLINT(modernize-loop-convert): it must be unrolled.
      if (slots_[slot].count != 0) write_total(tape, slots_[slot]);
    }
  }

  WARPTAPE_INLINE void close_totals(Tape& tape) {
    if (open_scopes_ != 0) {
      tape.append(tape.stamped(platform::now(), extended_word(Extension::open_totals), open_scopes_));
      note_other_event();
    }
    write_totals(tape);
    tape.set_totals_key(0);
  }

  /// For a record that is no sum, and so is lost if the launch is skipped.
  WARPTAPE_INLINE void note_other_event() { has_other_events_ = true; }

  WARPTAPE_INLINE void count_open_scopes(u32 change) { open_scopes_ += change; }

 private:
  WARPTAPE_INLINE void add_running_totals(const Tape& tape) const {
    WARPTAPE_DETAIL_UNROLLED
    for (u32 slot = 0; slot != kTotalSlots; ++slot) {  // NOLINT(modernize-loop-convert): it must be unrolled.
      if (slots_[slot].count != 0) add_running_total(tape, slots_[slot]);
    }
    if (has_other_events_) add_running_total(tape, RunningTotals::kOtherEvents, {1, 0, 0, 0});
    check_for_wrap(tape);
  }

  SiteTotal slots_[kTotalSlots];
  u32 open_scopes_ = 0;
  bool has_other_events_ = false;
};

}  // namespace warptape::detail
