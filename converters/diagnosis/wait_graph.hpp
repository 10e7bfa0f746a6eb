// Who waits for whom. Each rank points to the operations that block it, and each operation to the ranks that it lacks.
#pragma once

#include "diagnosis/evidence.hpp"

namespace warptape::diagnosis {

/// A collective, send or receive that blocks at least one rank.
struct Wait {
  uint32_t group;             ///< An index in `Evidence::groups`.
  const RankEvidence* rank;   ///< The first rank that was found blocked in it.
  const HistoryEntry* entry;  ///< That rank's entry for it.

  // The members, by where they stand:
  std::set<int> waiting;
  std::set<int> missing;  ///< They have not called it, or their GPUs have not reached it.
  std::set<int> absent;   ///< They left no dump, or one that is cut short.
  std::set<int> finished;
  std::set<int> unstarted;  ///< The missing ranks whose GPUs have not started it, though nothing else runs there.

  bool has_unknown_peer = false;  ///< It is a send or a receive, and its other end cannot be identified.
  bool is_reached = false;        ///< Some rank's GPU has reached it, or may have.
  int64_t age_ns = 0;             ///< A lower bound.
  bool knows_age = false;         ///< A waiting rank's dump says when it was made.
  bool has_timed_out = false;

  [[nodiscard]] bool has_all_members() const { return missing.empty() && absent.empty() && !has_unknown_peer; }
  /// Whether the waiting ranks would count as left behind, if the absent ones had finished.
  [[nodiscard]] bool has_few_waiters() const { return waiting.size() <= finished.size() + absent.size(); }
  /// Whether TORCH_NCCL_ENABLE_TIMING=1 would have told more about it.
  [[nodiscard]] bool would_timing_help() const {
    return !rank->history.all_series[entry->series].is_timed && !entry->hides_start;
  }
};

struct WaitGraph {
  std::vector<Wait> waits;
  std::map<int, std::vector<size_t>> waits_of;  ///< By rank: the indices of the waits that block it.
  /// Ranks that have finished later operations than all their waits, and so may not be blocked at all.
  std::set<int> maybe_unblocked;
  /// Some rank has finished a collective that another's dump does not have yet, so the job ran between the dumps.
  bool has_moved = false;

  /// Whether the rank is missing from some wait.
  [[nodiscard]] bool is_awaited(int rank) const;
};

WaitGraph build_wait_graph(const Evidence& evidence);

}  // namespace warptape::diagnosis
