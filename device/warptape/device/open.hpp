// Opening a channel: whether it is recorded, and in which ring.
#pragma once

#include <warptape/device/lease.hpp>

namespace warptape::detail {

/// A ring number from the warp's SM and its slot on that SM. No other running warp has the same number.
WARPTAPE_INLINE u32 hardware_ring(const Launch& launch) {
  return platform::processor() * launch.warps_per_processor + platform::warp_slot();
}

/// Ring number `ring` of the tier. A number beyond the tier's size is hashed into it.
WARPTAPE_INLINE Choice choice_in(Tier tier, u32 ring) {
  return {tier, tier.first_slot() + (ring < tier.count() ? ring : platform::scale(ring * kScatter, tier.count()))};
}

/// The first ring that a channel tries. It is in the tier with the largest rings that has enough of them for one block
/// in every 2^bits. A smaller sample therefore gets larger rings, and stays complete when a larger sample overflows.
WARPTAPE_INLINE Choice first_choice(const Launch& launch, Seat seat, Unit unit, u32 bits) {
  const u32 per_block = unit == Unit::block ? 1 : seat.warps;
  const auto channels_in = [&](u32 shift) {
    return launch.channels != 0 ? ((launch.channels - 1) >> shift) + 1
                                : ((seat.blocks - 1) >> shift) * per_block + per_block;
  };
  u32 channels = channels_in(bits);
  const u32 at_once = ((launch.resident_warps + launch.resident_warps / 2) >> bits) + per_block;
  const u32 needed = (channels < at_once ? channels : at_once) << 16;
  Tier tier = launch.tiers[3];
  if (needed <= launch.tiers[2].rings) tier = launch.tiers[2];
  if (needed <= launch.tiers[1].rings) tier = launch.tiers[1];
  if (needed <= launch.tiers[0].rings) tier = launch.tiers[0];
  // Samples that share a tier must number their blocks in the same way, or they would take each other's rings.
  WARPTAPE_DETAIL_ROLLED
  while (bits != launch.block_bits && channels_in(bits - kSampleBits) <= tier.count())
    channels = channels_in(bits -= kSampleBits);
  u32 ring = (seat.block >> bits) * per_block + (unit == Unit::block ? 0 : seat.warp);
  // Most lanes of a warp open no channel, so lanes are scattered over the tier instead of each having a ring reserved.
  if (unit == Unit::thread) ring += platform::lane_index() * 67;
  // Each launch starts at a different ring of its tier, which gives the drain time to read the previous launch.
  const u32 start = platform::scale(platform::grid_id() * kScatter, tier.count() - channels + 1);
  const u32 in_large_grid = bits == 0 ? hardware_ring(launch) : ring + tier.count();
  return choice_in(tier, channels <= tier.count() ? start + ring : in_large_grid);
}

/// The next ring to try after `failed`, as Pool::retries prescribes.
WARPTAPE_INLINE Choice next_choice(const Pool& pool, const Launch& launch, Choice failed) {
  const Tier tier = pool.retries[failed.tier.retry_step()];
  u32 hash = (failed.slot + failed.tier.rules + platform::block_index().x * 1025 + platform::thread_index()) * kScatter;
  hash = (hash ^ hash >> 15) | 1U << 31;
  // In a tier of only a few rings, try them in order. Random tries could miss the last free one.
  if (const u32 next = failed.slot + 1 - tier.first_slot(); tier.count() <= 8) hash = next < tier.count() ? next : 0;
  return choice_in(launch.gating == Gating::none ? tier.without_limit() : tier,
                   (tier.rules & Tier::kOwnRing) != 0 ? hardware_ring(launch) : hash);
}

WARPTAPE_INLINE Choice scratch_choice(const Launch& launch) { return choice_in(launch.scratch, hardware_ring(launch)); }

/// After a failed claim, tries the rings that Pool::retries prescribes. Returns true with a good claim in `claim`, or
/// false if the channel gets no ring.
template <Mode kMode>
WARPTAPE_INLINE bool retry(Tape& tape, const Launch& launch, Opener& opener, Claim& claim) {
  Gate& gate = gate_of(tape.pool);
  WARPTAPE_DETAIL_ROLLED
  do {
    claim.withdraw(*tape.pool);
    if (claim.choice.tier.retry_step() != 0) {
      claim.choice = next_choice(*tape.pool, launch, claim.choice);
    } else if (launch.gating != Gating::none && opener.sample < kLastSample) {
      cut_to_next_sample(gate, launch, opener.replay, opener.sample);
      platform::add(&gate.counts.channels_cut, 1);
      opener.sample = kSkipped;
      claim.choice = scratch_choice(launch);
    } else {
      opener.sample == kSkipped ? platform::add(&gate.counts.scratch_refusals, 1) : refuse_lease(tape);
      return false;
    }
    claim = Claim::of(*tape.pool, claim.choice);
  } while (!claim.is_good<kMode>());
  return true;
}

template <Mode kMode>
WARPTAPE_INLINE void lease_ring(Tape& tape, const Launch& launch, Opener opener, Choice first) {
  Claim claim = Claim::of(*tape.pool, first);
  if (WARPTAPE_DETAIL_RARELY(!claim.is_good<kMode>()) && !retry<kMode>(tape, launch, opener, claim)) return;
  start_lease<kMode>(tape, claim, opener);
}

/// Reads the word that Session::start and stop set. Warps after the first wave use a cached load, which may be stale,
/// because so many uncached loads would contend. A persistent kernel must see the word change, but all its warps are in
/// the first wave.
WARPTAPE_INLINE u32 read_switch(Pool& pool, const Launch& launch, Seat seat) {
  if (launch.switch_session == 0) return 0;
  const u32* const word = &pool.switches[platform::processor() % kSwitches].session;
  return seat.grid_warp() < launch.resident_warps ? platform::load(word) : platform::load_cached(word);
}

template <Mode kMode>
WARPTAPE_INLINE void open_ring(Tape& tape, const Launch& launch, Unit unit, Role role) {
  Gate& gate = gate_of(tape.pool);
  Opener opener{unit, role, launch.probe, 0, 0};
  const Seat seat = find_seat();
  const u32 session = read_switch(*tape.pool, launch, seat);
  u32 level = kUnselected;
  if (launch.gating != Gating::none) {
    const GateView view = look_at_gate(gate, launch, seat.grid_warp());
    if (session != launch.switch_session) return;
    const u32 chosen = chosen_bits(seat, launch.probe);
    const u32 depth = (chosen - launch.block_bits) * 11 >> 5;
    static_assert(kSampleBits == 3, "the line above divides by it");
    opener.sample = depth < kLastSample ? depth : kLastSample;
    if (chosen >= launch.block_bits) {
      const Verdict verdict =
          pass_gate(gate, launch, view, seat.grid_warp(), opener.sample, role.site + static_cast<u32>(unit));
      opener.replay = verdict.number();
      level = verdict.level();
    }
    if (level > opener.sample) {
      if (WARPTAPE_DETAIL_RARELY(level <= kLastSample)) platform::add(&gate.counts.channels_cut, 1);
      opener.sample = kSkipped;
    }
  } else if (session != launch.switch_session) {
    return;
  }
  const Choice choice = opener.sample == kSkipped
                            ? scratch_choice(launch)
                            : first_choice(launch, seat, unit, launch.block_bits + opener.sample * kSampleBits);
  lease_ring<kMode>(tape, launch, opener, choice);
  if (kMode == Mode::totals && level == kSkipped && tape.has_ring())
    tape.set_totals_key((launch.name_hash + role.site * kScatter) | 1);
}

/// A host thread outside cpu::launch is not part of a launch, so it is never skipped, whatever its probe was made for.
WARPTAPE_INLINE Launch without_gate(Launch launch) {
  launch.gating = Gating::none;
  launch.block_bits = launch.stamps = 0;
  for (Tier& tier : launch.tiers) tier = tier.without_limit();
  return launch;
}

template <Mode kMode>
WARPTAPE_INLINE Tape open_tape(const Launch& launch, Recorder recorder, Role role) {
  Tape tape{};
  tape.pool = platform::on_gpu() ? launch.gpu_pool : launch.cpu_pool;
  tape.scratch_bias = launch.scratch_bias;
  tape.mask = recorder.records ? Tape::kIdle : 0;
  if (tape.pool != nullptr) {
    // The compiler treats a loop around an atomic operation as a spin-wait, and lets the other lanes run ahead of the
    // recording lane. Without the rejoin below, the warp would stay diverged, and run the rest of its kernel twice.
    const u32 lanes = platform::active_lanes();
    if (recorder.records) {
      const bool is_in_grid = platform::on_gpu() || platform::grid_id() != 0;
      open_ring<kMode>(tape, is_in_grid ? launch : without_gate(launch), recorder.unit, role);
    }
    platform::rejoin(lanes);
  }
  tape.live = tape.has_ring();
  return tape;
}

}  // namespace warptape::detail
