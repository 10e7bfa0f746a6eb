// The gate: the memory through which a launch's channels agree whether the launch is recorded, and report that to the
// host. admission.hpp has the rules, in these terms:
//
//   backlog   how far the drain is behind
//   verdict   the decision for one launch, which all its channels follow
//   sample    a subset of a launch's blocks; see record.hpp
//   level     the part of a verdict that says which blocks are recorded; 0 means all
//   cut       a rise in the level, when a launch has run out of rings
//   tag       a hash of the probe and the grid id, which identifies a launch but not a replay
//   ticket    a pseudo-random priority, which decides the launches that are skipped first
//   wave      about as many warps of a grid as the device can run at once
#pragma once

#include <warptape/device/pool.hpp>

namespace warptape::detail {

/// The backlog is the unread part of the fullest ring, in units of 2^-kBacklogBits of that ring's size.
constexpr u32 kBacklogBits = 5;
/// A smaller backlog counts as none.
constexpr u32 kMinBacklog = 8;

/// A verdict's level is the number of the largest sample that is recorded, or kSkipped if the drain is behind, or
/// kUnselected if the settings leave the launch out.
constexpr u32 kUnselected = kSkipped - 1;

/// One word, so that it can be replaced atomically. The low half is the launch's tag. The high half has the level in 3
/// bits, then the flags, and then a number that grows with each launch that uses this word.
struct Verdict {
  static constexpr u32 kOfFirstWave = 8;  ///< Written by a warp of the grid's first wave.
  static constexpr u32 kAfterSkip = 16;   ///< The previous replay was skipped.
  static constexpr u32 kNumberShift = 5;

  u64 word;

  WARPTAPE_INLINE static Verdict of(u32 tag, u32 number, u32 level_and_flags) {
    return {platform::join(tag, number << kNumberShift | level_and_flags)};
  }
  [[nodiscard]] WARPTAPE_INLINE u32 tag() const { return static_cast<u32>(word); }
  [[nodiscard]] WARPTAPE_INLINE u32 level() const { return static_cast<u32>(word >> 32) & 7; }
  [[nodiscard]] WARPTAPE_INLINE bool has(u32 flag) const { return (static_cast<u32>(word >> 32) & flag) != 0; }
  [[nodiscard]] WARPTAPE_INLINE u32 number() const { return static_cast<u32>(word >> 32) >> kNumberShift; }
};

/// A circular log of the verdicts that left something out, which the host reads. If the host is late, the oldest
/// entries are overwritten, and only `count` shows that they existed. The words of an entry are:
///
///   low       the time's low 32 bits
///   high      16 more bits of the time, then the log's lap (from 1) in 10 bits, then the replay
///   site      the grid id, and the level above kLevelShift
///   payload   the probe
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

/// Counts the launches of one name, to apply a Gate::Selection to them.
struct Tally {
  u32 to_pass;  ///< How many launches to pass over before the next one is recorded.
  u32 taken;
};

/// A hash table with the sums of skipped launches in totals mode. running_totals.hpp adds to it.
struct RunningTotals {
  static constexpr u32 kEntries = 2048;
  static constexpr u32 kCopies = 8;  ///< Of the sums, because all SMs would contend for a single one.

  // These stand in place of a site's id. Their `count` is a number of channels.
  static constexpr u32 kOtherEvents = kSiteIdMask + 1;  ///< They also had marks or pairs, which are lost.
  static constexpr u32 kWrapped = kSiteIdMask + 2;      ///< Their sums may have wrapped.
  static constexpr u32 kRefused = kSiteIdMask + 3;      ///< They found no entry. Only the host's notes have it.

  struct Sums {
    u64 count;
    u64 ticks;
    u64 inner_ticks;
    u64 bytes;
  };

  u64 keys[kEntries];      ///< Tape::totals_key in the high half, and the site in the low half. Zero if free.
  Record names[kEntries];  ///< The probe and the role of the channel that made the entry, and the site.
  Sums sums[kCopies][kEntries];
};

/// The replay stamps lie just before the Gate in memory: Launch::stamps words for each verdict that replays can use.
struct Gate {
  static constexpr u32 kSingleVerdicts = 1024;
  static constexpr u32 kMaxReplayVerdicts = 64;
  static constexpr u32 kTallies = 1024;

  /// The settings launch_every and launch_first. Written by the host.
  struct Selection {
    u32 every;
    u32 first;  ///< Zero: no limit.
  };
  struct Counts {
    u32 skips;
    u32 cuts;
    u64 channels_cut;      ///< Channels that used scratch rings because their launch did not fit.
    u64 scratch_refusals;  ///< Channels that found no scratch ring, and so appear in no dump.
    u32 totals_entries;    ///< How many entries of `totals` were made.
    u32 totals_refusals;   ///< How often a channel found no room there.
  };

  /// The backlog is the larger of two words, because the host must lower it without atomic operations. A closing
  /// channel first stores its lease word, and then raises both words. The host clears `recent`, then reads the lease
  /// words, and then writes the backlog that it found to `standing`.
  ///
  /// Invariant: the larger word is never too low. A channel that raised `recent` before it was cleared is seen in the
  /// lease words. A channel that raised it afterwards is still in `recent`, even if the host overwrites `standing`.
  struct Backlog {
    u32 standing;
    u32 recent;
  };
  /// Estimates how much one launch adds to the backlog. The host clears it when there is no backlog.
  struct Growth {
    u32 peak;          ///< The highest backlog since a launch was last kept.
    u32 last_kept_at;  ///< The backlog at that time.
    u32 largest_step;  ///< The most that a launch has been seen to add.
  };

  alignas(128) Backlog backlog;
  Growth growth;
  Selection selection;
  alignas(128) Counts counts;
  alignas(128) u64 verdicts[kMaxReplayVerdicts + kSingleVerdicts];
  u32 varying_tags[kMaxReplayVerdicts];  ///< Tags of graphs whose recording warps vary between replays.
  Tally tallies[kTallies];
  VerdictLog<4096> skips;  ///< Launches that were left out whole.
  VerdictLog<1024> cuts;   ///< Launches that did not fit, and were cut down to a sample.
  alignas(128) RunningTotals totals;
};

WARPTAPE_INLINE Gate& gate_of(Pool* pool) { return reinterpret_cast<Gate*>(pool)[-1]; }

}  // namespace warptape::detail
