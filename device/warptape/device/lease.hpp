// Taking a ring and giving it back. Neither waits.
//
// Invariant: only the thread that set a lease word's kLeased bit writes the ring and its owner records,
// until it stores the word again. There is no fence. A record that arrives late has the wrong stamp for
// its slot, so the host reads it on a later pass or counts it as lost.
#pragma once

#include <warptape/device/pool.hpp>
#include <warptape/device/recorder.hpp>

namespace warptape::detail {

enum class Mode { off, keep_newest, keep_oldest };

/// What a launch's kernel needs to know of its session.
struct Launch {
  Pool* gpu_pool = nullptr;  ///< At most one is set, so a probe opened on the wrong side does nothing.
  Pool* cpu_pool = nullptr;
  Tier tiers[kTiers];
  u32 warps_per_processor = 0;
  u32 probe = 0;
  u32 channels = 0;        ///< How many the user expects. Zero: as many as the grid has room for.
  u32 switch_session = 0;  ///< If not zero, record only while it equals Pool::recording_session.
};

/// A channel's state. It is meant to live in registers, where unused members cost nothing.
struct Tape {
  static constexpr u32 kIdle = 1;     ///< As `mask`: the thread would record, but recording is off.
  static constexpr u32 kRefused = 2;  ///< As `mask`: no ring was free, so events are only counted.

  Pool* pool;
  u32 ring_low;
  u32 ring_high;
  u32 mask;  ///< The ring's bytes less one; or zero in a thread that does not record.
  u32 cursor;
  u32 limit;          ///< In keep_oldest mode, the cursor at which the ring is full.
  u32 continuations;  ///< How many records were not events.
  bool live;

  [[nodiscard]] WARPTAPE_INLINE bool has_ring() const { return mask > kRefused; }

  WARPTAPE_INLINE void append(Record record) {
    platform::store_if(live, platform::join((cursor & mask) | ring_low, ring_high), record);
    cursor += kRecordBytes;
  }

  [[nodiscard]] WARPTAPE_INLINE Record stamped(u64 time, u32 site, u32 payload) const {
    return {static_cast<u32>(time), platform::select_bits(mask, static_cast<u32>(time >> 32), cursor), site, payload};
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

/// A keep_oldest channel leaves room for its tally and trailer, and spares the last record that the host read.
constexpr u32 kClosingBytes = (kTrailerRecords + 2) * kRecordBytes;
constexpr u32 kScatter = 0x9e3779b1;

template <Mode kMode>
WARPTAPE_INLINE void write_owner(Owner& owner, u32 cursor, u32 probe, Unit unit, Role role) {
  const auto address = reinterpret_cast<u64>(&owner);
  platform::store_if(true, address + u64{2} * kRecordBytes,
                     {probe, cursor, control_word(Control::owner_launch), role.site});
  const Dim3 block = platform::block_index();
  platform::store_if(
      true, address + kRecordBytes,
      {block.x, cursor, control_word(Control::owner_block, platform::grid_id()), block.y | block.z << 16});
  const u64 time = platform::now();
  const u32 place = pack_place({platform::thread_index(), platform::processor(), unit, kMode == Mode::keep_oldest});
  platform::store_if(
      true, address,
      {static_cast<u32>(time), cursor, control_word(Control::owner_place, place), static_cast<u32>(time >> 32)});
}

/// Tries the tier of the largest rings that has one for every channel of the launch, then the pool's retries.
template <Mode kMode>
WARPTAPE_INLINE void lease_ring(Tape& tape, const Launch& launch, Unit unit, Role role) {
  const Census census = take_census(unit);
  const u32 channels = launch.channels != 0 ? launch.channels : census.channels;
  Tier tier = launch.tiers[3];
  if (channels <= launch.tiers[2].count()) tier = launch.tiers[2];
  if (channels <= launch.tiers[1].count()) tier = launch.tiers[1];
  if (channels <= launch.tiers[0].count()) tier = launch.tiers[0];
  // Each launch starts somewhere else in its tier, which gives the drain time. A grid with more channels
  // than rings starts from the warp's place in the hardware, which no other resident warp has.
  u32 ring = channels <= tier.count()
                 ? platform::scale(platform::grid_id() * kScatter, tier.count() - channels + 1) + census.index
                 : platform::processor() * launch.warps_per_processor + platform::warp_slot();
  if (ring >= tier.count()) ring = platform::scale(ring * kScatter, tier.count());
  u32 slot = tier.first_slot() + ring;
  u32 cursor = 0;
  for (;;) {
    slot = platform::afresh(slot);
    cursor = platform::fetch_or(&tape.pool->leases[slot].cursor, kLeased);
    if constexpr (kMode == Mode::keep_oldest) {
      tape.limit = platform::load(&tape.pool->drained[slot]) + (1U << tier.shift()) - kClosingBytes;
      if ((cursor & kLeased) == 0 && static_cast<int>(tape.limit - cursor) <= 0) {
        platform::store_release(&tape.pool->leases[slot].cursor, cursor);
        cursor = kLeased;
      }
    }
    if ((cursor & kLeased) == 0) break;
    if (tier.retry_step() == 0) {
      tape.mask = Tape::kRefused;
      platform::add(&platform::afresh(tape.pool)->refusals.channels, 1);
      return;
    }
    tier = tape.pool->retries[tier.retry_step()];
    slot = tier.first_slot() + platform::scale((slot + tier.rules + platform::processor()) * kScatter, tier.count());
  }
  slot = platform::afresh(slot);
  write_owner<kMode>(tape.pool->owners[slot], cursor, launch.probe, unit, role);
  const u64 address = rings_address(tape.pool) + (u64{slot} << tier.shift());
  tape.ring_low = static_cast<u32>(address);
  tape.ring_high = static_cast<u32>(address >> 32);
  tape.mask = (1U << tier.shift()) - 1;
  tape.cursor = cursor;
}

template <Mode kMode>
WARPTAPE_INLINE Tape open_tape(const Launch& launch, Recorder recorder, Role role) {
  Tape tape{platform::on_gpu() ? launch.gpu_pool : launch.cpu_pool, 0, 0, 0, 0, 0, 0, false};
  if (recorder.records) {
    tape.mask = Tape::kIdle;
    if (tape.pool != nullptr &&
        (launch.switch_session == 0 ||
         launch.switch_session == platform::load(&platform::afresh(tape.pool)->recording_session))) {
      lease_ring<kMode>(tape, launch, recorder.unit, role);
    }
  }
  tape.live = tape.has_ring();
  return tape;
}

template <Mode kMode>
WARPTAPE_INLINE void return_ring(Tape& tape) {
  u32 dropped = 0;
  if (kMode == Mode::keep_oldest && !tape.live) {
    dropped = (tape.cursor - tape.limit) / kRecordBytes;
    tape.cursor = tape.limit;
  }
  tape.live = true;
  u32 overhead = kTrailerRecords;
  if (tape.continuations != 0 || dropped != 0) {
    tape.append({tape.continuations, tape.cursor, control_word(Control::tally), dropped});
    overhead += tape.continuations + 1;
  }
  const u64 offset = platform::join(tape.ring_low, tape.ring_high) - rings_address(tape.pool);
  const u32 slot = platform::afresh(static_cast<u32>(offset >> platform::count_ones(tape.mask)));
  const u32 overhead_at_open = platform::load(&tape.pool->leases[slot].overhead);
  // Unrolled, or with a counter of its own, this loop and not the events would set a small kernel's register count.
  constexpr u32 kStride = sizeof(Owner) / kRecordBytes;
  u32 index = slot * kStride;
  Record part{};
  WARPTAPE_DETAIL_ROLLED
  do {
    part = platform::load(reinterpret_cast<const Record*>(tape.pool->owners) + index);
    tape.append(part);
    tape.cursor = platform::afresh(tape.cursor);
    index = platform::afresh(index + 1);
  } while (index % kStride != kOwnerRecords);
  tape.append(tape.stamped(platform::now(), control_word(Control::close, overhead_at_open), part.high));
  platform::store_pair(&tape.pool->leases[index / kStride].cursor, tape.cursor, overhead_at_open + overhead);
}

template <Mode kMode>
WARPTAPE_INLINE void close_tape(Tape& tape) {
  if (tape.has_ring()) {
    return_ring<kMode>(tape);
  } else if (tape.mask == Tape::kRefused) {
    platform::add(&platform::afresh(tape.pool)->refusals.events, tape.cursor / kRecordBytes - tape.continuations);
  }
  tape.mask = tape.mask != 0 ? Tape::kIdle : 0;
  tape.live = false;
}

}  // namespace warptape::detail
