#include "readers/capture/replay_splitter.hpp"

#include <algorithm>
#include <bit>

namespace warptape::readers {
namespace {

/// A few channels of a replay may have the number of the replay before, which is lower by one or two.
bool has_next_number(const Coverage& earlier, const Coverage& later) {
  if (earlier.replays == 0 || later.replays == 0) return false;
  const u64 next = (std::rotl(earlier.replays, 1) | std::rotl(earlier.replays, 2)) & ~earlier.replays;
  return (earlier.replays & later.replays) == 0 || (later.replays & next) != 0;
}

}  // namespace

void BusyInterval::absorb(const BusyInterval& other) {
  TickInterval::absorb(other);
  min_opener = std::min(min_opener, other.min_opener);
  opener_sum += other.opener_sum;
  coverage.absorb(other.coverage);
}

// A new replay has begun where the gate's number changes, or after a skip. A new replay has also begun if a warp opens
// a channel again. The boundary is then put at the longest pause since that warp was last seen.
void ReplaySplitter::add(const BusyInterval& interval, bool follows_skip) {
  const size_t index = intervals_.size();
  const bool begins_replay = rules_.can_repeat && index != 0 &&
                             (follows_skip || has_next_number(intervals_.back().coverage, interval.coverage));
  intervals_.push_back(interval);
  if (index != 0 && pause_before(index) >= rules_.min_gap) after_gap_ = index;
  if (begins_replay) {
    end_execution(index);
  } else if (const auto seen = last_seen_.find(interval.min_opener); seen != last_seen_.end()) {
    if (rules_.can_repeat) {
      end_execution(longest_pause_since(seen->second));
    } else {
      has_returning_warp_ = has_returning_warp_ || seen->second < after_gap_;
    }
  }
  if (first_ == index && index != 0) {
    intervals_.truncate(first_ = 0);
    intervals_.push_back(interval);
  }
  // The warps that open a replay are the first to come back, so it does no harm to pass over the later ones.
  constexpr size_t kMaxRemembered = 1 << 16;
  if (last_seen_.size() < kMaxRemembered) last_seen_[interval.min_opener] = intervals_.size() - 1;
}

bool ReplaySplitter::may_begin_replay(size_t index, const BusyInterval& so_far) const {
  const u64 pause = pause_before(index);
  return pause >= rules_.min_gap &&
         (pause > rules_.max_wave_gap || so_far.coverage.sample(0).channels < rules_.min_wave_channels);
}

/// Returns the index of the interval that follows the pause.
size_t ReplaySplitter::longest_pause_since(size_t index) const {
  size_t best = intervals_.size() - 1;
  u64 longest = pause_before(best);
  while (++index < intervals_.size() - 1) {
    if (pause_before(index) <= longest) continue;
    best = index;
    longest = pause_before(index);
  }
  return best;
}

void ReplaySplitter::end_execution(size_t next) {
  BusyInterval execution{{.begin = ~u64{0}}};
  bool has_gap = false;
  for (; first_ < next; ++first_) {
    const BusyInterval interval = intervals_[first_];
    execution.absorb(interval);
    has_gap = has_gap || (first_ + 1 < next && may_begin_replay(first_ + 1, execution));
    const auto seen = last_seen_.find(interval.min_opener);
    if (seen != last_seen_.end() && seen->second == first_) last_seen_.erase(seen);
  }
  use_(execution, rules_.can_repeat ? has_gap : has_returning_warp_);
}

void ReplaySplitter::finish() {
  if (!intervals_.empty()) end_execution(intervals_.size());
  intervals_.truncate(first_ = after_gap_ = 0);
  has_returning_warp_ = false;
}

}  // namespace warptape::readers
