// The memory that holds a device's rings. It contains no pointer, so a copy of it reads like the original.
#pragma once

#include <warptape/device/record.hpp>

namespace warptape::detail {

constexpr u32 kTiers = 4;
constexpr u32 kSlots = 32768;
constexpr u32 kMinRingShift = 11;
constexpr u32 kMaxRingShift = 24;
constexpr u64 kMaxPoolBytes = u64{1} << 36;
constexpr u32 kRetrySteps = 32;

/// Rings of one size. A few large ones come first and many small ones last. A ring of 2^shift bytes has the
/// slot `offset >> shift`, which that order makes unique, so a channel needs no register for its slot.
/// Scratch rings lie after all others, and add a constant to that, which moves them to slots that no tier uses.
struct alignas(8) Tier {
  static constexpr u32 kScratch = 1;  ///< For skipped launches. Only dumps and the flight recorder read its rings.
  static constexpr u32 kGated = 2;    ///< Its rings count towards the gate's backlog.
  static constexpr u32 kFlagsShift = 5;
  static constexpr u32 kOwnRing = 1 << 7;  ///< In a retry: not a random ring, but that of the warp's place.

  u32 rings = 0;  ///< The first slot, and above 16 bits the number of rings.
  /// The shift, the flags and kOwnRing. Above 8 bits, the step of Pool::retries to try next, or zero to give up.
  /// Above 16 bits, with how many sixteenths unread a ring is passed over, or zero for never.
  u32 rules = 0;

  [[nodiscard]] WARPTAPE_INLINE u32 first_slot() const { return rings & 0xffff; }
  [[nodiscard]] WARPTAPE_INLINE u32 count() const { return rings >> 16; }
  [[nodiscard]] WARPTAPE_INLINE u32 shift() const { return rules & 31; }
  [[nodiscard]] WARPTAPE_INLINE u32 flags() const { return rules >> kFlagsShift & (kScratch | kGated); }
  [[nodiscard]] WARPTAPE_INLINE u32 retry_step() const { return rules >> 8 & 255; }
  [[nodiscard]] WARPTAPE_INLINE u32 max_unread() const { return ((rules >> 16) << (shift() - 4)) - 1; }
  [[nodiscard]] WARPTAPE_INLINE Tier without_limit() const { return {rings, rules & 0xffff}; }
};

/// The ring's state at its last close.
struct alignas(8) Lease {
  u32 cursor;    ///< With kLeased set while the ring has an owner.
  u32 overhead;  ///< How many records of its closed leases were not events, so that losses can be given in events.
};
constexpr u32 kLeased = 1;

/// Who holds or last held a ring. It is a copy of the lease's header, whose stamps show a torn read.
struct alignas(64) Owner {
  Record records[kOwnerRecords];
};

struct alignas(16) Refusals {
  u64 channels;
  u64 events;
};

/// Written by the host: its session's number, or zero when stopped. Warps would queue for a single copy.
struct alignas(128) Switch {
  u32 session;
};
constexpr u32 kSwitches = 32;

/// It ends where the rings begin, on a multiple of the largest ring's size. A Gate lies before it.
/// Black boxes hold it as it is, so its layout is part of the file format.
struct Pool {
  Owner owners[kSlots];
  u32 drained[kSlots];  ///< Written by the host: the cursor up to which it has read each ring.
  Lease leases[kSlots];
  Refusals refusals;
  Tier retries[kRetrySteps];  ///< Written by the host: where to look when a ring is taken.
  Switch switches[kSwitches];
};

WARPTAPE_INLINE u64 rings_address(const Pool* pool) { return reinterpret_cast<u64>(pool + 1); }

}  // namespace warptape::detail
