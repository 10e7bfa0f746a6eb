// What the sixteen bytes of a record mean.
//
// A ring's cursor counts the bytes ever written to it. It lives in the owner's register, and a hung warp
// never publishes it, so records carry it as a stamp, from which the host finds the head and the losses.
// Each kind keeps its stamp where that costs the fewest instructions:
//
//   kind           low        high                                payload
//   begins         time       time                                the user's     no stamp: the next record vouches for
//   it scope end      time       time                                the cursor other events   time       time below
//   the ring's size, the cursor's lap above    the user's owner          data       the cursor at open data no stamp:
//   the close vouches for it other control  data       the cursor's lap, as for events     data
#pragma once

#include <warptape/device/platform.hpp>

namespace warptape::detail {

constexpr u32 kRecordBytes = sizeof(Record);

/// The low three bits of a record's site word. The rest is the call site's id.
enum class Kind : u32 { control, scope_begin, scope_end, pair_begin, pair_end, mark, counter };
constexpr u32 kKindBits = 3;
constexpr u32 kSiteIdMask = ~0U >> kKindBits;

/// The next three bits of a control record. The 26 above them are data.
enum class Control : u32 {
  never_written,
  continuation,  ///< Two more payload words of the event before it.
  collective,    ///< Timed like an event. Data: the group. Payload: the sequence number.
  tally,         ///< Low: the lease's continuation records. Payload: records that a full ring refused.
  owner_place,   ///< Low and payload: the time of open. Data: see pack_place.
  owner_block,   ///< Low: block x. Payload: block y and z. Data: the grid id.
  owner_launch,  ///< Low: the probe. Payload: the role.
  close,         ///< Timed like an event. Payload: the cursor at open. Data: Lease::overhead at open.
};
constexpr u32 kControlBits = 6;
constexpr u32 kControlDataMask = ~0U >> kControlBits;

/// A lease ends with its three owner records and a close. They follow the events so that they outlive them.
constexpr u32 kOwnerRecords = 3;
constexpr u32 kTrailerRecords = kOwnerRecords + 1;

/// What one channel stands for.
enum class Unit : u32 { warp, block, thread };

WARPTAPE_INLINE constexpr u32 site_word(u32 id, Kind kind) { return id << kKindBits | static_cast<u32>(kind); }
WARPTAPE_INLINE constexpr u32 control_word(Control control, u32 data = 0) {
  return data << kControlBits | static_cast<u32>(control) << kKindBits;
}
WARPTAPE_INLINE constexpr Kind kind_of(u32 site) { return static_cast<Kind>(site & 7); }
WARPTAPE_INLINE constexpr u32 id_of(u32 site) { return site >> kKindBits; }
WARPTAPE_INLINE constexpr u32 data_of(u32 site) { return site >> kControlBits; }
WARPTAPE_INLINE constexpr bool is_control(u32 site, Control control) { return (site & 63) == control_word(control); }
WARPTAPE_INLINE constexpr bool is_begin(Kind kind) { return kind == Kind::scope_begin || kind == Kind::pair_begin; }

struct OwnerPlace {
  u32 thread;
  u32 processor;
  Unit unit;
  bool keeps_oldest;
};

WARPTAPE_INLINE constexpr u32 pack_place(OwnerPlace place) {
  return (place.thread & 1023) | (place.processor & 4095) << 10 | static_cast<u32>(place.unit) << 22 |
         static_cast<u32>(place.keeps_oldest) << 24;
}
WARPTAPE_INLINE constexpr OwnerPlace unpack_place(u32 data) {
  return {data & 1023, data >> 10 & 4095, static_cast<Unit>(data >> 22 & 3), (data >> 24 & 1) != 0};
}

/// How a site's payload is laid out: one byte for each field, the first field lowest. The byte is
/// `meaning << 4 | type`. The fields' low words come first, then the high words of the 64-bit ones.
/// The event holds word 0 and each continuation two more; those that would hold only zero high words are left out.
enum class Meaning : u32 { none, bytes, peer, step, value, key };
enum class NumberType : u32 { int32, uint32, float32, int64, uint64, float64 };
constexpr u32 kMaxFields = 5;

WARPTAPE_INLINE constexpr bool is_wide(NumberType type) { return type >= NumberType::int64; }

}  // namespace warptape::detail
