#include "diagnosis/wait_graph.hpp"

#include <algorithm>
#include <ranges>

#include "diagnosis/matching.hpp"
#include "diagnosis/p2p.hpp"

namespace warptape::diagnosis {
namespace {

using model::Progress;

/// The entries that block a rank. Its host runs ahead of its GPU, so its other unfinished entries are only queued.
struct Blockers {
  std::vector<const HistoryEntry*> entries;
  bool are_all_overtaken = true;  ///< A later entry has finished.
  bool may_have_started = false;  ///< The GPU has started one of them, or one of them would not say so.

  explicit Blockers(const RankHistory& history) {
    const std::vector<HistoryEntry>& all = history.entries;
    // The index after the last finished entry. Entries beyond it block only if they have started.
    size_t passed = all.size();
    while (passed > 0 && !all[passed - 1].is_finished() && !all[passed - 1].precedes_gap) --passed;
    std::vector<int64_t> last_finished(history.all_series.size(), -1);
    for (const HistoryEntry& entry : all) {
      if (entry.is_finished() && !entry.is_p2p) last_finished[entry.series] = entry.sequence;
    }
    std::vector<bool> is_blocked(history.all_series.size());
    bool can_block = false;
    for (size_t index = 0; index < all.size(); ++index) {
      const HistoryEntry& entry = all[index];
      can_block = entry.joins_batch ? can_block : index <= passed || entry.progress == Progress::started;
      if (entry.is_finished() || !can_block) continue;
      if (!entry.is_p2p && (is_blocked[entry.series] || entry.sequence < last_finished[entry.series])) continue;
      if (!entry.is_p2p) is_blocked[entry.series] = true;
      entries.push_back(&entry);
      are_all_overtaken = are_all_overtaken && index < passed;
      may_have_started = may_have_started || entry.progress == Progress::started || entry.hides_start;
    }
  }

  [[nodiscard]] bool has(const HistoryEntry* entry) const { return std::ranges::binary_search(entries, entry); }
};

/// Whether the entry would say so if it had started, given that a peer's entry does. Ranks are assumed to have the same
/// settings, unless this history has entries that finished without timing.
bool reports_starts(const RankHistory& history, const HistoryEntry& entry) {
  return history.all_series[entry.series].is_timed ||
         std::ranges::none_of(history.entries, [&](const HistoryEntry& each) {
           return each.series == entry.series && each.seen_after_ns >= 0;
         });
}

// Gloo tells its recorder of a collective's end only after it has woken the caller. So the entry stays unfinished if
// the caller at once destroys the group or exits. That rank has not failed in the collective, and has gone on.
bool has_gone_on_from(const RankEvidence& rank, const HistoryEntry& entry) {
  const RankHistory& history = rank.history;
  if (history.call_of(entry).library != model::Library::gloo || rank.has_failed_call) return false;
  const std::span rest(&entry, history.entries.data() + history.entries.size());
  const auto next = std::ranges::find_if(rest, &HistoryEntry::is_finished);
  if (next != rest.end()) return !rank.may_have_timed_out(entry, next->arrived);
  return (rank.process.has_left_script || rank.process.end.is_normal()) &&
         !rank.may_have_timed_out(entry, history.dumped_at);
}

class GraphBuilder {
 public:
  explicit GraphBuilder(const Evidence& evidence) : evidence_(evidence) {}

  WaitGraph build() && {
    for (const auto& [rank, own] : evidence_.ranks) {
      if (!own.history.is_cut) blockers_.emplace(rank, Blockers(own.history));
    }
    std::set<std::pair<uint32_t, uint32_t>> known;
    for (const auto& [rank, blockers] : blockers_) {
      const RankEvidence& own = evidence_.ranks.at(rank);
      if (blockers.are_all_overtaken && !blockers.entries.empty()) graph_.maybe_unblocked.insert(rank);
      // A rank with more blockers than this has a recorder that does not see operations end.
      constexpr size_t kMaxBlockers = 256;
      for (const HistoryEntry* entry :
           std::span(blockers.entries).last(std::min(blockers.entries.size(), kMaxBlockers))) {
        const uint32_t group = own.group_of_series[entry->series];
        if (entry->is_p2p) {
          add_p2p({group, &own, entry});
        } else if (known.emplace(group, entry->sequence).second) {
          add_collective({group, &own, entry});
        }
      }
    }
    return std::move(graph_);
  }

 private:
  /// Where a member stands relative to an operation.
  struct Position {
    const HistoryEntry* entry = nullptr;  ///< Null if its history has no entry for the operation.
    bool is_past = false;                 ///< It has finished the operation.
    bool is_counted = false;              ///< Only PyTorch's count of completed operations says that it is past.
  };

  // PyTorch keeps a group's count under a local id. If a rank's dump has no entry of the group, the id has to come from
  // a peer's entries. That is safe if both ranks have the same ids, since they then made their groups in the same
  // order.
  static bool counts_as_done(const RankHistory& history, int series, const Wait& wait) {
    const RankHistory& waiter = wait.rank->history;
    const auto is_p2p_of_group = [&](const HistoryEntry& each) {
      return each.is_p2p && each.series == wait.entry->series;
    };
    if (history.is_whole ||
        (series < 0 && !std::ranges::equal(std::views::keys(history.statuses), std::views::keys(waiter.statuses))) ||
        std::ranges::any_of(waiter.entries, is_p2p_of_group))
      return false;
    const auto status = history.statuses.find(
        (series < 0 ? waiter.all_series[wait.entry->series] : history.all_series[series]).local_id);
    return status != history.statuses.end() && status->second.completed >= wait.entry->sequence;
  }

  static Position position_of(const Member& member, const Wait& wait) {
    const RankHistory& history = member.evidence->history;
    bool has_later = false;
    bool is_past = false;
    for (const HistoryEntry& entry : std::views::reverse(history.entries)) {
      if (entry.series != member.series || entry.is_p2p) continue;
      if (entry.sequence < wait.entry->sequence) return {nullptr, has_later};
      if (entry.sequence == wait.entry->sequence) return {&entry, is_past || entry.is_finished()};
      has_later = true;
      is_past = is_past || entry.is_finished();
    }
    const bool is_counted = !has_later && counts_as_done(history, member.series, wait);
    return {nullptr, has_later || is_counted, is_counted};
  }

  // Only times of one rank are subtracted, because the ranks' clocks may differ.
  static void note_age(Wait& wait, const RankEvidence& rank, const HistoryEntry& entry, bool is_waiting) {
    const RankHistory& history = rank.history;
    wait.age_ns =
        std::max(wait.age_ns, std::max(history.last_time, is_waiting ? history.dumped_at : 0) - entry.arrived);
    wait.knows_age = wait.knows_age || (is_waiting && history.dumped_at != 0);
    wait.has_timed_out = wait.has_timed_out || (is_waiting && entry.arrived <= rank.process.timed_out_at);
  }

  void place(Wait& wait, const Member& member, Position position, bool has_started) {
    if (position.is_past) {
      wait.finished.insert(member.rank);
      if (position.entry != nullptr) note_age(wait, *member.evidence, *position.entry, false);
      return;
    }
    if (member.evidence == nullptr || member.evidence->history.is_cut)
      return static_cast<void>(wait.absent.insert(member.rank));
    const Blockers& blockers = blockers_.at(member.rank);
    const bool lags = position.entry != nullptr && has_started && position.entry->progress == Progress::scheduled &&
                      !position.entry->hides_start && reports_starts(member.evidence->history, *position.entry);
    if (lags && !blockers.may_have_started) wait.unstarted.insert(member.rank);
    if (lags || !blockers.has(position.entry)) return static_cast<void>(wait.missing.insert(member.rank));
    if (!wait.entry->is_p2p) add_waiter(wait, *member.evidence, *position.entry);
  }

  void add_waiter(Wait& wait, const RankEvidence& rank, const HistoryEntry& entry) {
    wait.waiting.insert(rank.rank);
    wait.is_reached =
        wait.is_reached || entry.progress == Progress::started || !rank.history.all_series[entry.series].is_timed;
    graph_.waits_of[rank.rank].push_back(graph_.waits.size());
    note_age(wait, rank, entry, true);
  }

  /// If one member has finished a collective that synchronizes, so have the members that went on from it.
  static void pass_those_gone_on(const Wait& wait, std::span<const Member> members, std::span<Position> positions) {
    if (!wait.rank->history.call_of(*wait.entry).synchronizes() || std::ranges::none_of(positions, &Position::is_past))
      return;
    for (size_t index = 0; index < members.size(); ++index) {
      Position& own = positions[index];
      if (own.entry != nullptr && !own.is_past) own.is_past = has_gone_on_from(*members[index].evidence, *own.entry);
    }
  }

  void add_collective(Wait wait) {
    const std::vector<Member>& members = evidence_.groups[wait.group].members;
    std::vector<Position> positions;
    bool has_started = false;
    bool is_uncalled = false;
    for (const Member& member : members) {
      const Position position =
          positions.emplace_back(member.evidence != nullptr ? position_of(member, wait) : Position());
      has_started = has_started ||
                    (position.entry != nullptr && !position.is_past && position.entry->progress == Progress::started);
      is_uncalled = is_uncalled || (member.evidence != nullptr && member.series >= 0 &&
                                    !member.evidence->history.is_cut && position.entry == nullptr && !position.is_past);
    }
    // A rank's count may include its sends and receives, so counts alone do not outweigh a large majority that waits.
    const auto is_counted = [](const Position& each) { return each.is_counted; };
    if (std::ranges::count_if(positions, is_counted) * 2 <
            std::ranges::count_if(positions,
                                  [](const Position& each) { return each.entry != nullptr && !each.is_past; }) &&
        std::ranges::none_of(positions, [](const Position& each) { return each.is_past && !each.is_counted; })) {
      std::ranges::replace_if(positions, is_counted, Position());
    }
    pass_those_gone_on(wait, members, positions);
    for (size_t index = 0; index < members.size(); ++index) place(wait, members[index], positions[index], has_started);
    if (wait.finished.contains(wait.rank->rank)) {
      if (wait.waiting.empty()) return;
      const auto waiter = std::ranges::find(members, *wait.waiting.begin(), &Member::rank);
      wait.rank = waiter->evidence;
      wait.entry = positions[static_cast<size_t>(waiter - members.begin())].entry;
    }
    const model::Call& call = wait.rank->history.call_of(*wait.entry);
    if (!wait.finished.empty() && call.operation == model::Operation::all_to_all) wait.absent.clear();
    if (!wait.finished.empty() && call.synchronizes()) {
      graph_.has_moved = graph_.has_moved || is_uncalled;
      wait.absent.clear();
      std::erase_if(wait.missing, [&](int rank) { return !wait.unstarted.contains(rank); });
    }
    graph_.waits.push_back(std::move(wait));
  }

  void add_p2p(Wait wait) {
    const Member* const peer = peer_of(*wait.rank, *wait.entry, evidence_);
    Position other;
    if (peer != nullptr && peer->evidence != nullptr)
      other.entry = other_half(*wait.rank, *wait.entry, *peer, evidence_);
    other.is_past = other.entry != nullptr && other.entry->is_finished();
    const bool has_only_peer_started = other.entry != nullptr && other.entry->progress == Progress::started &&
                                       wait.entry->progress == Progress::scheduled &&
                                       reports_starts(wait.rank->history, *wait.entry);
    // Then the peer waits for this rank, and the peer's entry adds that wait.
    if (has_only_peer_started) return;
    wait.has_unknown_peer = peer == nullptr;
    add_waiter(wait, *wait.rank, *wait.entry);
    if (peer != nullptr) place(wait, *peer, other, wait.entry->progress == Progress::started);
    graph_.waits.push_back(std::move(wait));
  }

  const Evidence& evidence_;
  std::map<int, Blockers> blockers_;
  WaitGraph graph_;
};

}  // namespace

bool WaitGraph::is_awaited(int rank) const {
  return std::ranges::any_of(waits, [&](const Wait& wait) { return wait.missing.contains(rank); });
}

WaitGraph build_wait_graph(const Evidence& evidence) { return GraphBuilder(evidence).build(); }

}  // namespace warptape::diagnosis
