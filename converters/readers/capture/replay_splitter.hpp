// Groups the channels of one probe and grid id into executions of a kernel.
//
// Every replay of a graph's node has the same probe and grid id. Only a gated pool numbers the replays, and it has to
// guess the number as each channel opens. But replays do not overlap, and most have the same warps, so the channels'
// times show where one replay ends and the next begins.
//
// Two cases look exactly like one launch with a pause in it: replays that have no warp in common, and replays of a
// probe that was made for one launch. Such an execution is left in one piece, and is reported as being in doubt.
#pragma once

#include <functional>
#include <unordered_map>

#include "readers/capture/coverage.hpp"
#include "readers/capture/interval_merger.hpp"

namespace warptape::readers {

/// An interval of device time, and the channels that were open in it.
struct BusyInterval : TickInterval {
  /// The least Opener::hash of the channels. If it turns up again in a later interval, so has one of the warps.
  u64 min_opener = ~u64{0};
  u64 opener_sum = 0;  ///< The sum of those hashes. It differs between executions whose warps differ.
  Coverage coverage;

  void absorb(const BusyInterval& other);
};

class ReplaySplitter {
 public:
  using Use = std::function<void(const BusyInterval& execution, bool may_be_several)>;
  explicit ReplaySplitter(Use use) : use_(std::move(use)) {}

  struct Rules {
    bool can_repeat = false;  ///< The probe was made for a graph, or for any number of launches.
    u64 min_gap = ~u64{0};    ///< In ticks. A shorter pause leaves no time for another replay to start.
    /// Blocks that fill the GPU often end together, and the next wave starts after a short pause.
    u64 max_wave_gap = 0;
    u64 min_wave_channels = 0;
  };
  /// Before the first interval of each probe and grid id.
  void start(Rules rules) { rules_ = rules; }
  /// Intervals must come in order of time, with no channel open between them. `follows_skip` says that the gate left
  /// out a replay since the previous interval.
  void add(const BusyInterval& interval, bool follows_skip);
  /// Gives out the last execution.
  void finish();

 private:
  [[nodiscard]] u64 pause_before(size_t index) const { return intervals_[index].begin - intervals_[index - 1].end; }
  [[nodiscard]] bool may_begin_replay(size_t index, const BusyInterval& so_far) const;
  [[nodiscard]] size_t longest_pause_since(size_t index) const;
  void end_execution(size_t next);

  Use use_;
  Rules rules_;
  size_t after_gap_ = 0;             ///< The latest interval that follows a gap.
  bool has_returning_warp_ = false;  ///< After a gap, although the probe was made for one launch.
  model::PagedVector<BusyInterval> intervals_;
  size_t first_ = 0;                           ///< The first interval of the execution that has yet to be given out.
  std::unordered_map<u64, size_t> last_seen_;  ///< For each `min_opener` in that execution, its latest interval.
};

}  // namespace warptape::readers
