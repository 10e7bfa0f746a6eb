// The second half of the index pass: turns the intervals in which each grid was busy into executions, and decides how
// much of each execution to show.
#pragma once

#include "readers/capture/omissions.hpp"

namespace warptape::readers {

/// A collective that the channels of a grid named, with WARPTAPE_COLLECTIVE.
struct NamedCollective {
  GridId grid;
  u32 group;
  u32 sequence;

  auto operator<=>(const NamedCollective&) const = default;
};
using NamedIntervals = IntervalMerger<NamedCollective, TickInterval>;

/// What one execution did for a collective that its channels named.
struct NamedWork {
  u32 group;
  u32 sequence;
  const Execution& execution;
  TickInterval ticks;
};

class ExecutionFinder {
 public:
  using UseWork = std::function<void(const NamedWork&)>;

  ExecutionFinder(Catalog& catalog, const Omissions& omissions, NamedIntervals named, Executions& executions,
                  UseWork use_work);

  /// Intervals must come in order of grid, and then of time.
  void add(const GridId& id, const BusyInterval& interval);
  /// After the last add().
  void finish();

 private:
  struct Grid {
    Omissions::Grid facts;
    KernelTracks* tracks;
    u64 busy_until = 0;
    std::optional<BusyInterval> last_kept;  ///< The last replay that the gate kept.
    u64 kept = 0;
    std::optional<u64> opener_sum;  ///< Of a replay that is whole.
    bool warps_differ = false;      ///< Between replays that are whole.
  };
  struct Candidate {
    Execution execution;
    Omissions::Predecessor predecessor;
  };

  void add_execution(Grid& grid, const BusyInterval& interval, bool may_be_several);
  void see_overflow(const Execution& execution, const Coverage& coverage);
  void end_grid(const Grid& grid);
  void discard_doubtful_replays();
  void give_named_work(const GridId& id);

  Catalog& catalog_;
  const Omissions& omissions_;
  Executions& executions_;
  UseWork use_work_;
  model::PagedVector<NamedIntervals::Item> named_;
  size_t next_named_ = 0;
  u64 next_id_ = 0;
  ReplaySplitter splitter_;
  std::optional<Grid> grid_;
  model::PagedVector<Candidate> candidates_;  ///< The executions of that grid, in order of time.
};

}  // namespace warptape::readers
