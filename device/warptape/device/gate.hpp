// Decides whether a launch is kept or skipped, so that all its channels agree. No channel waits for another.
//
// The host cannot decide: it makes probes long before their kernels run, and has no part in a graph's replay. So the
// first channel of a launch to arrive writes a verdict, and the others follow it. The verdict depends on the backlog,
// which closing channels raise and the drain lowers. The larger it is, the fewer launches are kept, which spreads
// them over a run even if the drain does not get to run at all.
#pragma once

#include <warptape/device/launch.hpp>

namespace warptape::detail {

/// A backlog is the unread part of the fullest ring, in 2^-kBacklogBits of that ring.
constexpr u32 kBacklogBits = 5;
constexpr u32 kThinningBacklog = 8;  ///< From here, a quarter of the launches are kept.
constexpr u32 kSteepBacklog = 18;    ///< From here, a sixteenth, and half as many at each further step.
constexpr u32 kClosingBacklog = 22;  ///< None is.
constexpr u32 kFullBacklog = 30;     ///< No launch is kept that would take it past this.

/// A verdict's level is the first sample that is recorded, or kSkipped, or this if the settings leave the launch out.
constexpr u32 kUnselected = kSkipped - 1;

/// The launch's tag; above 32 bits the level; and above that, how many launches have used this word.
struct Verdict {
  u64 word;

  WARPTAPE_INLINE static Verdict of(u32 tag, u32 number, u32 level) {
    return {platform::join(tag, number << 3 | level)};
  }
  [[nodiscard]] WARPTAPE_INLINE u32 tag() const { return static_cast<u32>(word); }
  [[nodiscard]] WARPTAPE_INLINE u32 level() const { return static_cast<u32>(word >> 32) & 7; }
  [[nodiscard]] WARPTAPE_INLINE u32 number() const { return static_cast<u32>(word >> 35); }
};

/// Verdicts that leave something out, for the host. If it is late, the oldest are overwritten and only `count` tells.
///   low: the time      high: 16 more bits of it, the log's lap from 1 in 10 bits, and the replay
///   site: the grid id, and above kLevelShift the level      payload: the probe
template <u32 kSize>
struct alignas(128) VerdictLog {
  static constexpr u32 kLapShift = 16;
  static constexpr u32 kLapMask = 1023;
  static constexpr u32 kReplayShift = 26;
  static constexpr u32 kLevelShift = 26;

  Record entries[kSize];

  WARPTAPE_INLINE static u32 lap_of(u32 index) { return (index / kSize + 1) & kLapMask; }

  WARPTAPE_INLINE void add(u32& count, u32 probe, Verdict verdict) {
    const u32 index = platform::fetch_add(&count, 1);
    const u64 time = platform::now();
    const u32 high =
        (static_cast<u32>(time >> 32) & 0xffff) | lap_of(index) << kLapShift | verdict.number() << kReplayShift;
    const u32 site = (platform::grid_id() & kControlDataMask) | verdict.level() << kLevelShift;
    platform::store_if(true, reinterpret_cast<u64>(&entries[index % kSize]),
                       {static_cast<u32>(time), high, site, probe});
  }
};

/// How far the launches of one name have got in a Selection.
struct Tally {
  u32 to_pass;  ///< Before the next is taken.
  u32 taken;
};

/// Stamps lie before it: for each verdict that replays use, one word for each warp that can be resident.
struct Gate {
  static constexpr u32 kSingleVerdicts = 1024;
  static constexpr u32 kMaxReplayVerdicts = 64;
  static constexpr u32 kTallies = 1024;

  /// Written by the host.
  struct Selection {
    u32 every;
    u32 first;  ///< Zero: no limit.
  };
  struct Counts {
    u32 skips;
    u32 cuts;
    u64 channels_cut;      ///< Those that went to scratch rings because their launch did not fit.
    u64 scratch_refusals;  ///< Those that found no scratch ring, and so are in no dump.
  };

  /// The host clears it once the backlog is below kThinningBacklog.
  struct Pressure {
    u32 backlog;
    u32 peak;          ///< The drain does not lower this one.
    u32 last_kept_at;  ///< The backlog at which a launch was last kept.
    u32 largest_step;  ///< The most that a launch has been seen to add.
  };

  alignas(128) Pressure pressure;
  Selection selection;
  alignas(128) Counts counts;
  alignas(128) u64 verdicts[kMaxReplayVerdicts + kSingleVerdicts];
  Tally tallies[kTallies];
  VerdictLog<4096> skips;  ///< Of whole launches.
  VerdictLog<1024> cuts;   ///< Of launches that did not fit, down to a sample.
};

WARPTAPE_INLINE Gate& gate_of(Pool* pool) { return reinterpret_cast<Gate*>(pool)[-1]; }

WARPTAPE_INLINE u32 tag_of(const Launch& launch) { return launch.probe * kScatter + platform::grid_id(); }

/// Launches that follow one another get different words, whether or not they share a probe.
WARPTAPE_INLINE u32 verdict_index(const Launch& launch) {
  return launch.first_verdict + ((launch.probe * 2 + platform::grid_id()) & launch.verdict_mask);
}

/// Whether to keep a launch, if it is no larger than those before it.
WARPTAPE_INLINE bool has_room_for(Gate::Pressure& pressure, u32 ticket, u32 backlog) {
  if (backlog < kThinningBacklog) return true;
  const u32 rarity = backlog < kSteepBacklog ? 2 : 4 + backlog - kSteepBacklog;
  if (backlog >= kClosingBacklog || ticket >> (32 - rarity) != 0) return false;
  const u32 peak = platform::load_cached(&pressure.peak);
  const u32 step = peak - platform::load_cached(&pressure.last_kept_at);
  const u32 largest = platform::load_cached(&pressure.largest_step);
  return backlog + largest <= kFullBacklog && (step > peak || backlog + step <= kFullBacklog);
}

/// For the channel that has written a launch's verdict.
WARPTAPE_INLINE void note_kept(Gate::Pressure& pressure, u32 backlog) {
  const u32 peak = platform::load(&pressure.peak);
  const u32 before = platform::load(&pressure.last_kept_at);
  if (peak > before) platform::raise(&pressure.largest_step, peak - before);
  platform::store(&pressure.last_kept_at, backlog);
  platform::store(&pressure.peak, backlog);
}

WARPTAPE_INLINE bool is_selected(const Gate& gate, const Tally& tally) {
  return platform::load(&tally.to_pass) == 0 &&
         platform::load(&gate.selection.first) - 1 >= platform::load(&tally.taken);
}

WARPTAPE_INLINE void count_launch(const Gate& gate, Tally& tally, bool is_taken) {
  const u32 to_pass = platform::load(&tally.to_pass);
  platform::store(&tally.to_pass, (to_pass != 0 ? to_pass : platform::load(&gate.selection.every)) - 1);
  if (is_taken) platform::store(&tally.taken, platform::load(&tally.taken) + 1);
}

/// For a channel that has seen no verdict on its launch, when launches are being left out. `stale` is what it saw.
WARPTAPE_INLINE Verdict agree_on_verdict(Gate& gate, const Launch& launch, Verdict stale, u32 backlog) {
  // The next number may be in stamps already: see pass_gate.
  const u32 number = stale.number() + 2;
  const u32 ticket = launch.ticket + (launch.gating == Gating::single ? 0 : number * kScatter);
  u32 level = launch.gating == Gating::awaited || has_room_for(gate.pressure, ticket, backlog) ? 0 : kSkipped;
  if (launch.gating == Gating::counted && !is_selected(gate, gate.tallies[launch.tally])) level = kUnselected;
  const Verdict mine = Verdict::of(tag_of(launch), number, level);
  WARPTAPE_DETAIL_ROLLED
  for (;;) {
    const Verdict found{platform::compare_exchange(&gate.verdicts[verdict_index(launch)], stale.word, mine.word)};
    if (found.word == stale.word) break;
    if (found.tag() == mine.tag() && found.number() != number - 2) return found;
    stale = found;
  }
  platform::keep_order();
  if (launch.gating == Gating::counted) count_launch(gate, gate.tallies[launch.tally], level != kUnselected);
  platform::keep_order();
  if (level == 0 && backlog != 0) note_kept(gate.pressure, backlog);
  // If the replay before was kept, this may be the same one, with a channel that is opened again. Readers can tell.
  const bool follows_kept = stale.tag() == mine.tag() && stale.level() <= kLastSample;
  if (level == kSkipped || (level == kUnselected && follows_kept))
    gate.skips.add(gate.counts.skips, launch.probe, mine);
  return mine;
}

/// What a channel reads of the gate. The loads are started early, and their results used late.
struct GateView {
  Verdict verdict;
  u32 backlog;
  u32 stamp;
};

/// A replay looks like the one before it, so each of the first warps stamps a word of its own with the verdict's
/// number. One that finds its stamp already there is in the next replay.
WARPTAPE_INLINE u32* stamp_word(Gate& gate, const Launch& launch, u32 grid_warp) {
  return reinterpret_cast<u32*>(&gate) + static_cast<int>(~(verdict_index(launch) * launch.stamped_warps + grid_warp));
}

WARPTAPE_INLINE GateView look_at_gate(Gate& gate, const Launch& launch, u32 grid_warp) {
  GateView view{
      {platform::load_cached(&gate.verdicts[verdict_index(launch)])}, platform::load_cached(&gate.pressure.backlog), 0};
  if (grid_warp < launch.stamped_warps) view.stamp = platform::load(stamp_word(gate, launch, grid_warp));
  return view;
}

/// `opener` tells a warp's channels apart.
WARPTAPE_INLINE Verdict pass_gate(Gate& gate, const Launch& launch, const GateView& view, u32 grid_warp, u32 sample,
                                  u32 opener) {
  constexpr u32 kOpenerBits = 6;
  constexpr u32 kNextStamp = 1 << kOpenerBits;
  const auto stamp_of = [&](Verdict verdict) {
    return verdict.number() << kOpenerBits | opener * kScatter >> (32 - kOpenerBits);
  };
  Verdict verdict = view.verdict;
  const bool has_stamp = grid_warp < launch.stamped_warps;
  // A stamp is one ahead if, in the last replay, none of the blocks that write the verdict opened a channel.
  // It is one behind a skip if the warp assumed that the skipped replay was kept.
  u32 lead = has_stamp ? view.stamp - stamp_of(verdict) : 1;
  if (lead + kNextStamp == 0 && verdict.level() >= kUnselected) lead = 0;
  if (verdict.tag() != tag_of(launch) || (lead & ~kNextStamp) == 0) {
    if (WARPTAPE_DETAIL_RARELY((view.backlog | verdict.level()) != 0 || lead == kNextStamp ||
                               launch.gating == Gating::counted)) {
      verdict = agree_on_verdict(gate, launch, verdict, view.backlog);
    } else {
      // With no backlog, a channel assumes that its launch is kept. If a skip gets there first after all, readers drop
      // the channel. On a GPU only those of a few blocks write the verdict, since thousands would queue for its word.
      constexpr u32 kWritersSample = 2;
      verdict = Verdict::of(tag_of(launch), verdict.number() + 1, 0);
      platform::replace_if(sample >= kWritersSample || !platform::on_gpu(), &gate.verdicts[verdict_index(launch)],
                           view.verdict.word, verdict.word);
    }
  }
  // A stamp never goes back, though a warp's second channel may have read an older verdict than its first.
  if (has_stamp && view.stamp - verdict.number() * kNextStamp >= 3 * kNextStamp)
    platform::store(stamp_word(gate, launch, platform::afresh(grid_warp)), stamp_of(verdict));
  return verdict;
}

/// For a channel of `sample` that found no ring: from now on, only later samples of its launch are recorded.
WARPTAPE_INLINE void cut_to_next_sample(Gate& gate, const Launch& launch, u32 number, u32 sample) {
  const Verdict cut = Verdict::of(tag_of(launch), number, sample + 1);
  WARPTAPE_DETAIL_ROLLED
  for (Verdict expected = Verdict::of(cut.tag(), number, 0);;) {
    const Verdict found{platform::compare_exchange(&gate.verdicts[verdict_index(launch)], expected.word, cut.word)};
    if (found.word == expected.word) break;
    if (found.tag() == cut.tag() && found.number() == cut.number() && found.level() >= cut.level()) return;
    expected = found;
  }
  gate.cuts.add(gate.counts.cuts, launch.probe, cut);
}

}  // namespace warptape::detail
