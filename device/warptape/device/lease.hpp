// Taking a ring and giving it back. Neither waits.
//
// Invariant: only the thread that set a lease word's kLeased bit writes the ring and its owner records,
// until it stores the word again. There is no fence. A record that arrives late has the wrong stamp for
// its slot, so the host reads it on a later pass or counts it as lost.
//
// Opening waits for memory once, and closing a short lease not at all.
#pragma once

#include <warptape/device/mode.hpp>
#include <warptape/device/pool.hpp>
#include <warptape/device/recorder.hpp>

namespace warptape::detail {

/// What a launch's kernel needs to know of its session.
struct Launch {
  Pool* gpu_pool = nullptr;  ///< At most one is set, so a probe opened on the wrong side does nothing.
  Pool* cpu_pool = nullptr;
  Tier tiers[kTiers];
  u32 warps_per_processor = 0;
  u32 probe = 0;
  u32 channels = 0;        ///< How many the user expects. Zero: as many as the grid has room for.
  u32 switch_session = 0;  ///< If not zero, record only while it equals Pool::switches.
};

/// A channel's state. It is meant to live in registers, where unused members cost nothing.
struct Tape {
  static constexpr u32 kIdle = 1;     ///< As `mask`: the thread would record, but recording is off.
  static constexpr u32 kRefused = 2;  ///< As `mask`: no ring was free, so events are only counted.

  Pool* pool;
  u32 ring_low;  ///< Its bits within `mask` hold the cursor at open, in KiB.
  u32 ring_high;
  u32 mask;  ///< The ring's bytes less one; or zero in a thread that does not record.
  u32 cursor;
  u32 limit;          ///< In keep_oldest mode, the cursor at which the ring is full.
  u64 dropped;        ///< How many events came after that.
  u32 continuations;  ///< How many records were not events.
  bool live;
  u32 ended;  ///< In lean mode, kLeanEnded while a scope's end waits to be written.
  u32 end;    ///< That end's clock.

  [[nodiscard]] WARPTAPE_INLINE bool has_ring() const { return mask > kRefused; }

  WARPTAPE_INLINE void append(Record record) {
    platform::store_if(live, platform::join(platform::select_bits(mask, cursor, ring_low), ring_high), record);
    cursor += kRecordBytes;
  }

  [[nodiscard]] WARPTAPE_INLINE Record stamped(u64 time, u32 site, u32 payload) const {
    return {static_cast<u32>(time), platform::select_bits(mask, static_cast<u32>(time >> 32), cursor), site, payload};
  }

  WARPTAPE_INLINE void append_lean(u32 flags, u32 id, u32 payload) {
    append({end, cursor + ended + flags, site_word(id, Kind::lean), payload});
    ended = 0;
  }

  /// A timed record must follow at once.
  WARPTAPE_INLINE void append_anchor() {
    const u64 cycles = platform::cycles();
    append_lean(kLeanAnchor, static_cast<u32>(cycles >> 32), static_cast<u32>(cycles));
  }

  WARPTAPE_INLINE void append_timed_anchor() {
    append_anchor();
    append(stamped(platform::now(), control_word(Control::anchor), 0));
  }
};

/// The calling channel's number within its launch, and how many the launch has.
struct Census {
  u32 index;
  u32 channels;
};

WARPTAPE_INLINE Census take_census(Unit unit) {
  const Dim3 grid = platform::grid_size();
  const Dim3 block = platform::block_index();
  const u32 per_block = unit == Unit::block ? 1 : platform::block_warps();
  const u32 linear_block = block.x + grid.x * (block.y + grid.y * block.z);
  u32 index = linear_block * per_block + (unit == Unit::block ? 0 : platform::warp_index());
  // Most lanes of a warp have no channel, so lanes are scattered and not counted.
  if (unit == Unit::thread) index += platform::lane_index() * 67;
  return {index, grid.x * grid.y * grid.z * per_block};
}

/// A keep_oldest channel leaves room for its close, and spares the last record that the host read.
constexpr u32 kClosingBytes = 2 * kRecordBytes;
constexpr u32 kScatter = 0x9e3779b1;
constexpr u32 kKiBShift = 10;

/// Writes the header, and its copy in the table of owners. `place` is the first record's site word.
WARPTAPE_INLINE void write_owner(Tape& tape, Owner& owner, u32 place, u32 probe, Role role, u32 room) {
  const auto write = [&](u32 index, u32 low, u32 site, u32 payload) {
    const Record record{low, tape.cursor, site, payload};
    tape.append(record);
    platform::keep_order();
    platform::store_if(true, reinterpret_cast<u64>(&owner.records[index]), record);
    platform::keep_order();
  };
  const u64 time = platform::now();
  write(0, static_cast<u32>(time), place, static_cast<u32>(time >> 32));
  const Dim3 block = platform::block_index();
  write(1, block.x, control_word(Control::owner_block, platform::grid_id()), block.y | block.z << 16);
  write(2, probe, control_word(Control::owner_launch, room), role.site);
}

/// A tier, and the slot to try in it.
struct Choice {
  Tier tier;
  u32 slot;
};

/// In the tier of the largest rings that has one for every channel of the launch.
WARPTAPE_INLINE Choice first_choice(const Launch& launch, Unit unit) {
  const Census census = take_census(unit);
  const u32 channels = launch.channels != 0 ? launch.channels : census.channels;
  const u32 needed = (channels < 0xffff ? channels : 0xffff) << 16;
  Tier tier = launch.tiers[3];
  if (needed <= launch.tiers[2].rings) tier = launch.tiers[2];
  if (needed <= launch.tiers[1].rings) tier = launch.tiers[1];
  if (needed <= launch.tiers[0].rings) tier = launch.tiers[0];
  // Each launch starts somewhere else in its tier, which gives the drain time.
  u32 ring = platform::scale(platform::grid_id() * kScatter, tier.count() - channels + 1) + census.index;
  if (channels > tier.count() || ring >= tier.count()) {
    platform::keep_order();
    // A grid with more channels than rings starts from the warp's place in the hardware, which no other warp has now.
    if (channels > tier.count()) ring = platform::processor() * launch.warps_per_processor + platform::warp_slot();
    if (ring >= tier.count()) ring = platform::scale(ring * kScatter, tier.count());
  }
  return {tier, tier.first_slot() + ring};
}

/// Tries `choice`, then the pool's retries.
template <Mode kMode>
WARPTAPE_INLINE void lease_ring(Tape& tape, Choice choice, u32 probe, Unit unit, Role role) {
  Tier tier = choice.tier;
  u32 slot = choice.slot;
  u32 cursor = 0;
  u32 place = 0;
  for (;;) {
    slot = platform::afresh(slot);
    cursor = platform::fetch_or(&tape.pool->leases[slot].cursor, kLeased);
    // These are worked out while the answer is on its way.
    tape.mask = platform::afresh((1U << tier.shift()) - 1);
    place = platform::afresh(
        control_word(Control::owner_place, pack_place({platform::thread_index(), platform::processor(), unit})));
    if constexpr (kMode == Mode::keep_oldest) {
      tape.limit = platform::load(&tape.pool->drained[slot]) + tape.mask + 1 - kClosingBytes;
      if ((cursor & kLeased) == 0 && static_cast<int>(tape.limit - cursor) <= int{kOwnerRecords * kRecordBytes}) {
        platform::store(&tape.pool->leases[slot].cursor, cursor);
        cursor = kLeased;
      }
    }
    if ((cursor & kLeased) == 0) break;
    if (tier.retry_step() == 0) {
      tape.mask = Tape::kRefused;
      tape.limit = 0;
      platform::add(&platform::afresh(tape.pool)->refusals.channels, 1);
      return;
    }
    tier = tape.pool->retries[tier.retry_step()];
    slot = tier.first_slot() + platform::scale((slot + tier.rules + platform::processor()) * kScatter, tier.count());
  }
  slot = platform::afresh(slot);
  const u64 address = platform::afresh(rings_address(tape.pool) + (slot << tier.shift()));
  tape.ring_low = platform::select_bits(tape.mask, cursor >> kKiBShift, static_cast<u32>(address));
  tape.ring_high = static_cast<u32>(address >> 32);
  tape.cursor = cursor;
  tape.live = true;
  const u32 room = kMode == Mode::keep_oldest ? (tape.limit - cursor) / kRecordBytes - kOwnerRecords : 0;
  write_owner(tape, tape.pool->owners[slot], place, probe, role, room);
  if constexpr (kMode == Mode::lean) tape.append_timed_anchor();
}

template <Mode kMode>
WARPTAPE_INLINE Tape open_tape(const Launch& launch, Recorder recorder, Role role) {
  Tape tape{platform::on_gpu() ? launch.gpu_pool : launch.cpu_pool, 0, 0, 0, 0, 0, 0, 0, false, 0, 0};
  tape.mask = recorder.records ? Tape::kIdle : 0;
  if (recorder.records && tape.pool != nullptr) {
    // The choice is worked out while the switch is on its way.
    u32 session = launch.switch_session;
    if (session != 0)
      session = platform::load(&platform::afresh(tape.pool)->switches[platform::processor() % kSwitches].session);
    Choice choice = first_choice(launch, recorder.unit);
    choice.slot = platform::afresh(choice.slot);
    if (session == launch.switch_session) lease_ring<kMode>(tape, choice, launch.probe, recorder.unit, role);
  }
  tape.live = tape.has_ring();
  return tape;
}

/// Whether the lease has written about half its ring. After 1024 laps the answer repeats, and the host then
/// looks in the table of owners.
WARPTAPE_INLINE bool is_long(const Tape& tape) {
  return (((tape.cursor >> kKiBShift) - tape.ring_low) & tape.mask) > tape.mask >> (kKiBShift + 1);
}

constexpr u32 kStride = sizeof(Owner) / kRecordBytes;

/// `index` counts records from the start of the table of owners.
WARPTAPE_INLINE void write_trailer(Tape& tape, u32& index) {
  // Unrolled, or with a counter of its own, this loop and not the events would set a small kernel's register count.
  WARPTAPE_DETAIL_ROLLED
  do {
    Record part = platform::load(reinterpret_cast<const Record*>(tape.pool->owners) + index);
    part.high = platform::select_bits(tape.mask, part.high | kInTrailer, tape.cursor);
    tape.append(part);
    tape.cursor = platform::afresh(tape.cursor);
    index = platform::afresh(index + 1);
  } while (index % kStride != kOwnerRecords);
}

WARPTAPE_INLINE u32 slot_of(const Tape& tape) {
  return platform::afresh((tape.ring_low - static_cast<u32>(rings_address(tape.pool))) >>
                          platform::count_ones(tape.mask));
}

template <Mode kMode>
WARPTAPE_INLINE void return_ring(Tape& tape) {
  u32 payload = 0;
  if (kMode == Mode::keep_oldest && tape.dropped != 0) {
    platform::add(&tape.pool->refusals.events, tape.dropped);
    payload = tape.dropped < ~0U ? static_cast<u32>(tape.dropped) : ~0U;
  }
  tape.live = true;
  if constexpr (kMode == Mode::lean) tape.append_timed_anchor();
  u32 overhead = kOwnerRecords + 1;
  u32 index = slot_of(tape) * kStride;
  if (kMode != Mode::keep_oldest && is_long(tape)) {
    write_trailer(tape, index);
    payload = platform::load(&tape.pool->leases[platform::afresh(index / kStride)].cursor);
    overhead += kOwnerRecords;
  }
  tape.append(tape.stamped(platform::now(), control_word(Control::close, overhead), payload));
  Lease& lease = tape.pool->leases[platform::afresh(index / kStride)];
  platform::add(&lease.overhead, overhead + tape.continuations);
  platform::store(&lease.cursor, tape.cursor);
}

template <Mode kMode>
WARPTAPE_INLINE void close_tape(Tape& tape) {
  if (tape.has_ring()) {
    return_ring<kMode>(tape);
  } else if (tape.mask == Tape::kRefused) {
    const u32 events = (tape.cursor - tape.continuations * kRecordBytes) / kRecordBytes;
    platform::add(&platform::afresh(tape.pool)->refusals.events, kMode == Mode::keep_oldest ? tape.dropped : events);
  }
  tape.mask = tape.mask != 0 ? Tape::kIdle : 0;
  tape.live = false;
}

}  // namespace warptape::detail
