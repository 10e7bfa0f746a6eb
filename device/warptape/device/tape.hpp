// A channel's state, and how it appends a record to its ring.
#pragma once

#include <warptape/device/pool.hpp>

namespace warptape::detail {

/// A begin, or a scope's end, has room for all of its time.
WARPTAPE_INLINE Record unstamped(u64 time, u32 site, u32 payload) {
  return {static_cast<u32>(time), static_cast<u32>(time >> 32), site, payload};
}

/// The state of one channel. It is meant to live in registers, where the members that a mode does not use cost nothing.
struct Tape {
  static constexpr u32 kIdle = 1;     ///< A value of `mask`: this thread would record, but has no open lease.
  static constexpr u32 kRefused = 2;  ///< A value of `mask`: no ring was free, so events are only counted.

  Pool* pool;
  u32 scratch_bias;  ///< As in Launch.
  /// The low half of the ring's address. The ring is aligned to its size, so the bits within `mask` are free: they hold
  /// the tier's two flags, and above those the cursor at the time of open, in KiB.
  u32 ring_low;
  u32 ring_high;
  u32 mask;  ///< The ring's size in bytes minus one, or zero in a thread that does not record.
  u32 cursor;
  u32 limit;          ///< In keep_oldest mode, the cursor at which the ring is full. See also totals_key().
  u64 dropped;        ///< How many events were dropped after the ring was full.
  u32 continuations;  ///< How many continuation records were written; those are not events.
  bool live;
  u32 ended;  ///< In lean mode, kLeanEnded while a scope's end waits to be written.
  u32 end;    ///< The cycle count at that end. In totals mode, the ticks that the ended scopes cover.

  [[nodiscard]] WARPTAPE_INLINE bool has_ring() const { return mask > kRefused; }

  /// In totals mode, a hash of the kernel and the role if the channel adds to the running totals, or else zero.
  [[nodiscard]] WARPTAPE_INLINE u32 totals_key() const { return limit; }
  WARPTAPE_INLINE void set_totals_key(u32 key) { limit = key; }

  /// The address of the next record.
  [[nodiscard]] WARPTAPE_INLINE u64 address() const {
    return platform::join(platform::select_bits(mask, cursor, ring_low), ring_high);
  }

  WARPTAPE_INLINE void append(Record record) {
    platform::store_if(live, address(), record);
    cursor += kRecordBytes;
  }

  [[nodiscard]] WARPTAPE_INLINE Record stamped(u64 time, u32 site, u32 payload) const {
    return {static_cast<u32>(time), platform::select_bits(mask, static_cast<u32>(time >> 32), cursor), site, payload};
  }

  WARPTAPE_INLINE void append_continuation(u32 first, u32 second) {
    append({first, cursor, control_word(Control::continuation, ++continuations), second});
  }

  WARPTAPE_INLINE void append_lean(u32 flags, u32 id, u32 payload) {
    append({end, cursor + ended + flags, site_word(id, Kind::lean), payload});
    ended = 0;
  }

  /// The next record must be a timed one, whose time was read together with `cycles`.
  WARPTAPE_INLINE void append_anchor(u64 cycles = platform::cycles(), u32 flags = 0) {
    append_lean(kLeanAnchor | flags, static_cast<u32>(cycles >> 32), static_cast<u32>(cycles));
  }

  WARPTAPE_INLINE void append_timed_anchor() {
    append_anchor();
    append(stamped(platform::now(), extended_word(Extension::anchor), 0));
  }
};

}  // namespace warptape::detail
