// What one run of a job left, by rank and by group.
#pragma once

#include <set>

#include "analysis/warp_groups.hpp"
#include "diagnosis/rank_history.hpp"
#include "diagnosis/rank_process.hpp"
#include "diagnosis/run_logs.hpp"

namespace warptape::diagnosis {

struct RankEvidence {
  int rank = 0;
  RankHistory history;
  std::vector<uint32_t> group_of_series;
  RankProcess process;
  /// Gloo ended one of its collectives with an error: a peer had closed its connection, or the time was up.
  bool has_failed_call = false;

  /// When it last showed a sign of life.
  [[nodiscard]] model::Time last_seen() const { return std::max(process.seen_until, history.last_time); }
  /// When the process itself last wrote something. Zero if that is not known.
  [[nodiscard]] model::Time last_wrote() const { return std::max(process.alive_until, history.dumped_at); }
  /// Whether its call would have timed out, if it had waited until then.
  [[nodiscard]] bool may_have_timed_out(const HistoryEntry& call, model::Time until) const {
    const bool had_alarm = call.arrived <= process.timed_out_at && process.timed_out_at <= until;
    return had_alarm || until - call.arrived >= history.timeout_ns;
  }
};

struct Member {
  int rank;
  RankEvidence* evidence = nullptr;  ///< Null if it left none.
  int series = -1;                   ///< Negative if it has no entry in the group.
};

/// One count of collectives that its members share.
struct GroupEvidence {
  std::string name;
  std::string description;
  std::vector<Member> members;
  std::string key;           ///< In `Evidence::notes`. It is the name, unless several groups have that.
  bool knows_order = false;  ///< The members are in the order of their group ranks, so a send's peer is known.
};

/// It can be moved, and not copied.
struct Evidence {
  Evidence() = default;
  Evidence(Evidence&&) = default;
  Evidence& operator=(Evidence&&) = default;

  std::string job;
  int attempt = 0;
  std::vector<int> other_attempts;
  size_t other_runs = 0;
  std::vector<size_t> sources;  ///< Of the timeline.
  std::vector<size_t> captures;
  std::map<int, RankEvidence> ranks;
  std::set<int> world;  ///< With those that left nothing.
  std::vector<GroupEvidence> groups;
  std::map<std::string, model::GroupNote> notes;  ///< Also of the groups that have no entry.
  std::set<int> strangers;                        ///< They have entries in a group that does not list them.
  bool has_nameless_dumps = false;                ///< Their ranks were made up.
  std::set<int> unread_ranks;                     ///< A file that is named for each of these could not be read.
  RunLogs logs;                                   ///< Empty if all ranks have reported their own ends, which says more.
  bool has_only_logs = false;
  analysis::WarpGroups warps;  ///< From GPU core dumps.

  /// Every rank that was not killed made a call at this time or later, so what a killed rank saved earlier is out of
  /// date. One rank's call would not show that, since it may be a reaction to the kill. Zero if there is no such time.
  [[nodiscard]] model::Time went_on_until() const;
};

/// Of the latest run, or of that attempt. Throws UsageError if there is no such attempt.
Evidence gather_evidence(const timeline::Timeline& timeline, std::optional<int> attempt);

}  // namespace warptape::diagnosis
