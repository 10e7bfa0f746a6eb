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
constexpr u32 kThinningBacklog = 8;  ///< Half of the launches are kept here, and half as many at each further step.
constexpr u32 kClosingBacklog = 16;  ///< None is.

/// A verdict's level is the first sample that is recorded, or one of these.
constexpr u32 kNoWholeSample = kLastSample + 1;  ///< The last sample is recorded, but some of it found no ring.
constexpr u32 kUnselected = kSkipped - 1;        ///< The settings do not ask for the launch.

/// The launch's tag; above 32 bits the level; and above that, how many launches have used this word.
struct Verdict {
  u64 word;

  WARPTAPE_INLINE static Verdict of(u32 tag, u32 number, u32 level) { return {platform::join(tag, number << 3 | level)}; }
  [[nodiscard]] WARPTAPE_INLINE u32 tag() const { return static_cast<u32>(word); }
  [[nodiscard]] WARPTAPE_INLINE u32 level() const { return static_cast<u32>(word >> 32) & 7; }
  [[nodiscard]] WARPTAPE_INLINE u32 number() const { return static_cast<u32>(word >> 35); }
  /// Whether a channel whose block is in `sample` and no later one is recorded.
  [[nodiscard]] WARPTAPE_INLINE bool admits(u32 sample) const {
    return level() <= sample || (level() == kNoWholeSample && sample == kLastSample);
  }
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
    const u32 high = (static_cast<u32>(time >> 32) & 0xffff) | lap_of(index) << kLapShift |
                     verdict.number() << kReplayShift;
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

/// Stamps lie before it: for each of `replay_verdicts` in use, one word for each warp that can be resident.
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

  alignas(128) u32 backlog;
  Selection selection;
  alignas(128) Counts counts;
  alignas(128) u64 single_verdicts[kSingleVerdicts];
  u64 replay_verdicts[kMaxReplayVerdicts];
  Tally tallies[kTallies];
  VerdictLog<4096> skips;  ///< Of whole launches.
  VerdictLog<1024> cuts;   ///< Of launches that did not fit, down to a sample.
};

WARPTAPE_INLINE Gate& gate_of(Pool* pool) { return reinterpret_cast<Gate*>(pool)[-1]; }

WARPTAPE_INLINE u32 tag_of(const Launch& launch) { return launch.probe * 2 + platform::grid_id() * kScatter; }

WARPTAPE_INLINE u64* verdict_word(Gate& gate, const Launch& launch) {
  // Launches that follow one another get different words, whether or not they share a probe.
  const u32 index = launch.probe * 2 + platform::grid_id();
  return launch.gating == Gating::single ? &gate.single_verdicts[index % Gate::kSingleVerdicts]
                                         : &gate.replay_verdicts[index & launch.replay_mask];
}

WARPTAPE_INLINE bool has_room_for(u32 ticket, u32 backlog) {
  return backlog < kThinningBacklog || (backlog < kClosingBacklog && ticket >> (31 + kThinningBacklog - backlog) == 0);
}

/// For a channel that has seen no verdict on its launch, when some launches are being left out. `stale` is what it saw.
WARPTAPE_INLINE Verdict agree_on_verdict(Gate& gate, const Launch& launch, Verdict stale, u32 backlog) {
  const u32 number = stale.number() + 1;
  const u32 ticket = launch.ticket + (launch.gating == Gating::single ? 0 : number * kScatter);
  u32 level = has_room_for(ticket, backlog) ? 0 : kSkipped;
  Tally& tally = gate.tallies[launch.tally];
  Tally before{};
  if (launch.gating == Gating::counted) {
    before = {platform::load(&tally.to_pass), platform::load(&tally.taken)};
    if (before.to_pass != 0 || platform::load(&gate.selection.first) - 1 < before.taken) level = kUnselected;
  }
  const Verdict mine = Verdict::of(tag_of(launch), number, level);
  u64* const word = verdict_word(gate, launch);
  for (u64 expected = stale.word;;) {
    const Verdict found{platform::compare_exchange(word, expected, mine.word)};
    if (found.word == expected) break;
    if (found.tag() == mine.tag() && found.number() != stale.number()) return found;
    expected = found.word;
  }
  if (launch.gating == Gating::counted) {
    platform::store(&tally.to_pass, (before.to_pass != 0 ? before.to_pass : platform::load(&gate.selection.every)) - 1);
    if (level != kUnselected) platform::store(&tally.taken, before.taken + 1);
  }
  if (level == kSkipped) gate.skips.add(gate.counts.skips, launch.probe, mine);
  return mine;
}

/// What a channel reads of the gate. The loads are started early, and their results used late.
struct GateView {
  Verdict verdict;
  u32 backlog;
  u32* stamp_word;  ///< Null unless the warp may be among the first of a replay.
  u32 stamp;
};

WARPTAPE_INLINE GateView look_at_gate(Gate& gate, const Launch& launch, Seat seat) {
  u64* const word = verdict_word(gate, launch);
  GateView view{{platform::load_cached(word)}, platform::load_cached(&gate.backlog), nullptr, 0};
  if (launch.gating != Gating::single && seat.grid_warp() < launch.resident_warps) {
    const u32 first = static_cast<u32>(word - gate.replay_verdicts) * launch.resident_warps;
    view.stamp_word = reinterpret_cast<u32*>(&gate) - 1 - (first + seat.grid_warp());
    view.stamp = platform::load(view.stamp_word);
  }
  return view;
}

/// A replay looks like the one before it, so each of the first warps stamps a word of its own with the verdict's
/// number. One that finds its stamp already there is in the next replay. `opener` tells a warp's channels apart.
WARPTAPE_INLINE Verdict pass_gate(Gate& gate, const Launch& launch, const GateView& view, u32 opener) {
  constexpr u32 kOpenerBits = 6;
  const auto stamp_of = [&](Verdict verdict) { return verdict.number() << kOpenerBits | opener >> (32 - kOpenerBits); };
  Verdict verdict = view.verdict;
  if (verdict.tag() != tag_of(launch) || (view.stamp_word != nullptr && view.stamp == stamp_of(verdict))) {
    if (view.backlog < kThinningBacklog && launch.gating != Gating::counted) {
      // It does not wait for the answer. In the rare case that a skip gets there first, readers drop this channel.
      verdict = Verdict::of(tag_of(launch), verdict.number() + 1, 0);
      platform::compare_exchange(verdict_word(gate, launch), view.verdict.word, verdict.word);
    } else {
      verdict = agree_on_verdict(gate, launch, verdict, view.backlog);
    }
  }
  if (view.stamp_word != nullptr && (view.stamp ^ stamp_of(verdict)) >> kOpenerBits != 0)
    platform::store(view.stamp_word, stamp_of(verdict));
  return verdict;
}

/// For a channel of `sample` that found no ring: from now on, only later samples of its launch are recorded.
WARPTAPE_INLINE void cut_to_next_sample(Gate& gate, const Launch& launch, u32 number, u32 sample) {
  const Verdict cut = Verdict::of(tag_of(launch), number, sample + 1);
  for (Verdict expected = Verdict::of(cut.tag(), number, 0);;) {
    const Verdict found{platform::compare_exchange(verdict_word(gate, launch), expected.word, cut.word)};
    if (found.word == expected.word || found.tag() != cut.tag() || found.number() != cut.number()) break;
    if (found.level() >= cut.level()) return;
    expected = found;
  }
  gate.cuts.add(gate.counts.cuts, launch.probe, cut);
}

}  // namespace warptape::detail
