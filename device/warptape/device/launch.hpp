// What a probe tells a kernel about its session, and the position of a channel in its grid.
#pragma once

#include <warptape/device/gate.hpp>

namespace warptape::detail {

/// How the gate treats a launch. gate.hpp has the terms, and admission.hpp the rules.
enum class Gating : u32 {
  none,      ///< Never skipped. Every channel takes a ring, and may overwrite what the drain has not read.
  single,    ///< The probe is for one launch, which its grid id identifies.
  awaited,   ///< Like `single`, but never skipped, because the host has waited for the drain.
  replayed,  ///< The grid id may repeat that of an earlier launch, as in the replays of a graph.
  counted,   ///< Like `replayed`, but only some launches are wanted: see Gate::selection.
};

/// The value of Launch::block_bits that selects no block at all.
constexpr u32 kNoBlock = 33;

/// The contents of a Probe. Some members could be derived from others, but storing them saves every warp instructions.
struct Launch {
  Pool* gpu_pool = nullptr;  ///< At most one pool is set, so a GPU probe does nothing on the CPU, and vice versa.
  Pool* cpu_pool = nullptr;
  u32 probe = 0;
  u32 switch_session = 0;  ///< If not zero, a channel records only if Pool::switches holds this number.
  Gating gating = Gating::none;
  u32 channels = 0;  ///< How many channels the user expects. Zero: as many as the grid could open.
  Tier tiers[kTiers];
  u32 warps_per_processor = 0;
  u32 resident_warps = 0;  ///< How many warps the device can run at once.
  /// resident_warps rounded up to a power of two, for a gated launch that may be replayed; otherwise zero.
  u32 stamps = 0;
  u32 block_bits = 0;     ///< One block of every 2^block_bits is wanted.
  u32 first_verdict = 0;  ///< With verdict_mask, the part of Gate::verdicts that this launch may use.
  u32 verdict_mask = 0;
  u32 scratch_bias = 0;  ///< A scratch ring's slot is its offset, counted in scratch rings, plus this.
  Tier scratch;
  u32 ticket = 0;     ///< Launches with low tickets are the last to be skipped.
  u32 tally = 0;      ///< Which of Gate::tallies counts these launches.
  u32 name_hash = 0;  ///< Of the probe's name, rank and session.
};

/// 2^32 divided by the golden ratio. Its multiples are spread evenly, however many are taken.
constexpr u32 kScatter = 0x9e3779b1;

WARPTAPE_INLINE u32 tag_of(const Launch& launch) { return launch.probe * kScatter + platform::grid_id(); }

/// Consecutive launches use different verdict words, whether or not they share a probe.
WARPTAPE_INLINE u32 verdict_index(const Launch& launch) {
  return launch.first_verdict + ((launch.probe * 2 + platform::grid_id()) & launch.verdict_mask);
}

/// The calling warp's place in its grid.
struct Seat {
  u32 block;
  u32 blocks;
  u32 warp;
  u32 warps;  ///< In a block.

  [[nodiscard]] WARPTAPE_INLINE u32 grid_warp() const { return block * warps + warp; }
};

WARPTAPE_INLINE Seat find_seat() {
  const Dim3 grid = platform::grid_size();
  const Dim3 block = platform::block_index();
  return {block.x + grid.x * (block.y + grid.y * block.z), grid.x * grid.y * grid.z, platform::warp_index(),
          platform::block_warps()};
}

/// Decides which samples a block belongs to. For every k up to the result, this block is the chosen one among the 2^k
/// blocks whose numbers differ only in the low k bits. The choice depends on the higher bits and on the probe, so it
/// favours no row or column of the grid. At least one block of the grid is chosen for every k.
WARPTAPE_INLINE u32 chosen_bits(Seat seat, u32 probe) {
  u32 bits = seat.block ^ platform::scale(probe * kScatter, seat.blocks);
  bits ^= bits >> 3;
  bits ^= bits >> 6;
  bits ^= bits >> 12;
  return platform::trailing_zeros(bits);
}

}  // namespace warptape::detail
