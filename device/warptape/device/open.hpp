// Opening a channel: whether it is recorded, and in which ring.
#pragma once

#include <warptape/device/lease.hpp>

namespace warptape::detail {

/// The ring of the warp's place in the hardware, which no other warp has now.
WARPTAPE_INLINE u32 hardware_ring(const Launch& launch) {
  return platform::processor() * launch.warps_per_processor + platform::warp_slot();
}

WARPTAPE_INLINE Choice choice_in(Tier tier, u32 ring) {
  return {tier, tier.first_slot() + (ring < tier.count() ? ring : platform::scale(ring * kScatter, tier.count()))};
}

/// In the tier of the largest rings that has enough for one block of every 2^bits. So each sample gets larger rings
/// than the one before, and is whole when that one has overflowed.
WARPTAPE_INLINE Choice first_choice(const Launch& launch, Seat seat, Unit unit, u32 bits) {
  const u32 per_block = unit == Unit::block ? 1 : seat.warps;
  const u32 channels = launch.channels != 0 ? ((launch.channels - 1) >> bits) + 1
                                            : (((seat.blocks - 1) >> bits) + 1) * per_block;
  const u32 at_once = (2 * launch.resident_warps >> bits) + (bits > 2 * kSampleBits ? per_block : 0);
  const u32 needed = (channels < at_once ? channels : at_once) << 16;
  Tier tier = launch.tiers[3];
  if (needed <= launch.tiers[2].rings) tier = launch.tiers[2];
  if (needed <= launch.tiers[1].rings) tier = launch.tiers[1];
  if (needed <= launch.tiers[0].rings) tier = launch.tiers[0];
  u32 ring = (seat.block >> bits) * per_block + (unit == Unit::block ? 0 : seat.warp);
  // Most lanes of a warp have no channel, so lanes are scattered and not counted.
  if (unit == Unit::thread) ring += platform::lane_index() * 67;
  if (channels <= tier.count()) {
    // Each launch starts somewhere else in its tier, which gives the drain time.
    ring += platform::scale(platform::grid_id() * kScatter, tier.count() - channels + 1);
  } else {
    ring = bits == 0 ? hardware_ring(launch) : ring + tier.count();
  }
  return choice_in(tier, ring);
}

/// A gated channel first tries so many rings that are well short of full, to spread a launch with few resident warps
/// over the whole tier. Then it starts again, and takes any ring that is not all but full.
constexpr u32 kChoosyTries = 3;

WARPTAPE_INLINE u32 most_unread(Tier tier, bool is_gated, u32 tries) {
  if (!is_gated) return ~0U;
  return (tries < kChoosyTries ? 10U : 15U) << (tier.shift() - 4);
}

/// A launch's later warps may read a stale switch, since so many would queue for the true one. A persistent kernel,
/// which needs to see it change, has none of those.
WARPTAPE_INLINE u32 read_switch(Pool& pool, const Launch& launch, Seat seat) {
  if (launch.switch_session == 0) return 0;
  const u32* const word = &pool.switches[platform::processor() % kSwitches].session;
  return seat.grid_warp() < launch.resident_warps ? platform::load(word) : platform::load_cached(word);
}

template <Mode kMode>
WARPTAPE_INLINE void open_ring(Tape& tape, const Launch& launch, Unit unit, Role role) {
  Gate& gate = gate_of(tape.pool);
  const Seat seat = find_seat();
  // Host threads outside a grid are not a launch.
  const Gating gating = platform::on_gpu() || platform::grid_id() != 0 ? launch.gating : Gating::none;
  const u32 session = read_switch(*tape.pool, launch, seat);
  bool is_gated = gating != Gating::none;
  GateView view{};
  if (is_gated) view = look_at_gate(gate, launch, seat);

  // These are worked out while the loads are on their way.
  const u32 chosen = is_gated ? chosen_bits(seat, launch.probe) : 0;
  const u32 block_bits = is_gated ? launch.block_bits : 0;
  const bool is_wanted = chosen >= block_bits && gating != Gating::unselected;
  const u32 depth = (chosen - block_bits) / kSampleBits;
  Opener opener{unit, role, launch.probe, depth < kLastSample ? depth : kLastSample, 0};
  Choice first = first_choice(launch, seat, unit, block_bits + opener.sample * kSampleBits);
  if (session != launch.switch_session) return;

  const auto turn_to_scratch = [&] {
    first = choice_in(launch.scratch, hardware_ring(launch));
    opener.sample = kSkipped;
    is_gated = false;
  };
  if (!is_wanted) {
    turn_to_scratch();
  } else if (is_gated) {
    const Verdict verdict = pass_gate(gate, launch, view, (role.site + static_cast<u32>(unit)) * kScatter);
    opener.replay = verdict.number();
    if (!verdict.admits(opener.sample)) {
      if (verdict.level() <= kNoWholeSample) platform::add(&gate.counts.channels_cut, 1);
      turn_to_scratch();
    }
  }

  Choice choice = first;
  for (u32 tries = 0; !try_ring<kMode>(tape, choice, most_unread(choice.tier, is_gated, tries));) {
    if (++tries == kChoosyTries) {
      choice = first;
    } else if (choice.tier.retry_step() != 0) {
      choice = next_choice(*tape.pool, choice);
    } else if (is_gated) {
      cut_to_next_sample(gate, launch, opener.replay, opener.sample);
      platform::add(&gate.counts.channels_cut, 1);
      turn_to_scratch();
      choice = first;
    } else if (opener.sample == kSkipped) {
      tape.mask = Tape::kIdle;
      platform::add(&gate.counts.scratch_refusals, 1);
      return;
    } else {
      return refuse_lease(tape);
    }
  }
  start_lease<kMode>(tape, choice, opener);
}

template <Mode kMode>
WARPTAPE_INLINE Tape open_tape(const Launch& launch, Recorder recorder, Role role) {
  Tape tape{};
  tape.pool = platform::on_gpu() ? launch.gpu_pool : launch.cpu_pool;
  tape.scratch_bias = launch.scratch_bias;
  tape.mask = recorder.records ? Tape::kIdle : 0;
  if (recorder.records && tape.pool != nullptr) open_ring<kMode>(tape, launch, recorder.unit, role);
  tape.live = tape.has_ring();
  return tape;
}

}  // namespace warptape::detail
