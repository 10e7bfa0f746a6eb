// A rank that left no dump is at fault if some operation waits only for such ranks. But a victim's dump can be lost
// too, so a rank is cleared if it could itself be waiting, unseen, for another culprit.
#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "diagnosis/reach.hpp"
#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {
namespace {

/// With more causes than this, a search behind each would take long and clear few ranks.
constexpr size_t kMaxCauses = 64;

/// The ranks that share a group with a blocked rank, and so could be blocked too. The group of all ranks counts only if
/// it carries sends and receives: its collectives are few, and come at the end of a step.
std::set<int> group_peers_of(const std::set<int>& blocked, const Facts& facts) {
  const Evidence& evidence = facts.evidence();
  std::set<std::string> with_p2p;
  for (const Wait& wait : facts.graph().waits) {
    if (wait.entry->is_p2p) with_p2p.insert(evidence.groups[wait.group].key);
  }
  std::set<int> peers;
  for (const auto& [name, note] : evidence.notes) {
    if (!note.members || (note.members->size() == evidence.world.size() && !with_p2p.contains(name))) continue;
    if (std::ranges::any_of(*note.members, [&](int rank) { return blocked.contains(rank); }))
      peers.insert(note.members->begin(), note.members->end());
  }
  return peers;
}

/// Whether the rank is one of three consecutive ranks with no dump. A host's ranks are consecutive, and fail together.
bool is_on_lost_host(const std::set<int>& absent, int64_t rank) {
  const auto lacks = [&](int64_t step) { return absent.contains(static_cast<int>(rank + step)); };
  return lacks(-1) ? lacks(-2) || lacks(1) : lacks(1) && lacks(2);
}

/// The waits that lack only ranks with no dump. Those that lack the fewest come first, and then the earliest.
std::vector<const Wait*> waits_for_absent_ranks(const WaitGraph& graph, const std::set<int>& roots) {
  std::vector<const Wait*> waits;
  for (const Wait& wait : graph.waits) {
    if (wait.missing.empty() && !wait.absent.empty() && !all_ranks_in(wait.waiting, roots)) waits.push_back(&wait);
  }
  std::ranges::stable_sort(waits, {},
                           [](const Wait* wait) { return std::pair(wait->absent.size(), wait->entry->arrived); });
  return waits;
}

/// The ranks at fault, by the wait that shows it.
std::map<const Wait*, std::set<int>> choose_absent_culprits(const Facts& facts, const std::set<int>& roots) {
  const WaitGraph& graph = facts.graph();
  std::set<int> absent;
  for (const Wait& wait : graph.waits) absent.insert(wait.absent.begin(), wait.absent.end());
  if (absent.empty()) return {};

  const Reach reach(graph, roots);
  std::map<const Wait*, std::set<int>> blamed;
  std::set<int> causes;
  std::set<int> cleared = group_peers_of(reach.behind(roots), facts);
  for (const Wait* wait : waits_for_absent_ranks(graph, roots)) {
    if (any_rank_in(wait->absent, causes)) continue;
    std::set<int> ranks =
        ranks_where(wait->absent, [&](int rank) { return !cleared.contains(rank) || is_on_lost_host(absent, rank); });
    if (ranks.empty()) continue;
    blamed[wait] = ranks;
    causes.insert(ranks.begin(), ranks.end());
    if (blamed.size() > kMaxCauses) continue;
    const int first = *ranks.begin();
    for (const Wait& other : graph.waits) {
      if (other.absent.contains(first)) ranks.insert(other.waiting.begin(), other.waiting.end());
    }
    cleared.merge(group_peers_of(reach.behind(ranks), facts));
  }
  return blamed;
}

/// The absent ranks may have arrived too, so the shape of the waits alone does not show that the job has stopped.
bool is_known_to_have_stopped(const Facts& facts, const Conclusions& conclusions) {
  const Evidence& evidence = facts.evidence();
  const model::JobLog& log = evidence.logs.joined;
  const auto has_failed = [&](const Wait& wait) {
    const auto is_of_wait = [&](const model::LoggedCall& call) { return facts.is_same_call(wait, call); };
    return facts.is_overdue(wait) || (!log.went_on && std::ranges::any_of(log.calls, is_of_wait));
  };
  const auto has_faulted = [](const analysis::WarpGroup& group) { return group.state.fault != model::WarpFault::none; };
  return conclusions.has_stopped() || facts.stop().is_certain || std::ranges::any_of(facts.graph().waits, has_failed) ||
         std::ranges::any_of(evidence.warps.groups, has_faulted);
}

/// Whether the log shows that the rank's process was still running when the job timed out.
bool outlived_wait(int rank, const model::JobLog& log) {
  return std::ranges::count(log.calls, rank, &model::LoggedCall::rank) > 0 ||
         std::ranges::any_of(log.progress, [&](const model::LoggedProgress& each) { return each.rank == rank; });
}

/// The ranks that may be at fault in place of `ranks`. Those could be waiting, unseen, for another rank that left no
/// dump, or for a peer that is in no operation. And ranks that are still in what most have finished may have been left
/// behind. A rank that has only lost its dump may be among those that have finished.
std::set<int> rivals_of(const std::set<int>& ranks, const Wait& wait, const Facts& facts, const std::set<int>& blamed) {
  const std::set<int> absent = ranks_not_in(facts.evidence().world, facts.evidence().ranks);
  if (is_on_lost_host(absent, *ranks.begin())) return {};
  std::set<int> rivals = ranks_not_in(group_peers_of(ranks, facts), facts.graph().waits_of);
  for (const Wait* other : waits_for_absent_ranks(facts.graph(), blamed))
    rivals.insert(other->absent.begin(), other->absent.end());
  const std::set<int> alive =
      ranks_where(wait.absent, [&](int rank) { return outlived_wait(rank, facts.evidence().logs.joined); });
  if (wait.waiting.size() <= wait.finished.size() + alive.size())
    rivals.insert(wait.waiting.begin(), wait.waiting.end());
  return ranks_not_in(rivals, blamed);
}

// A missing dump is how a death looks, and that takes one fault. If few ranks wait, two faults look the same: one in a
// waiting rank's GPU, and the loss of its peer's file.
void blame(const std::set<int>& ranks, const Wait& wait, std::string summary, Conclusions& conclusions) {
  Finding& finding = conclusions.add_hang(Finding::Kind::no_dump, ranks, wait, std::move(summary));
  if (!wait.has_few_waiters()) return;
  finding.advice +=
      fmt::format("{}if {} did not die and only the dump is lost, {} may be at fault instead",
                  finding.advice.empty() ? "" : "; ", model::ranks_text(ranks), model::ranks_text(wait.waiting));
}

}  // namespace

void no_dump(const Facts& facts, Conclusions& conclusions) {
  const bool has_stopped = is_known_to_have_stopped(facts, conclusions);
  const std::map<const Wait*, std::set<int>> chosen = choose_absent_culprits(facts, conclusions.roots());
  std::set<int> blamed = conclusions.roots();
  for (const std::set<int>& ranks : std::views::values(chosen)) blamed.insert(ranks.begin(), ranks.end());

  for (const auto& [wait, ranks] : chosen) {
    if (!facts.is_hung(*wait)) continue;
    const Subject subject = facts.subject_of(*wait);
    Finding doubt{.kind = Finding::Kind::unexplained,
                  .suspects = ranks,
                  .summary = fmt::format("{} wrote no dump, or only part of one, and {} lacks no other rank",
                                         model::ranks_text(ranks), subject.text()),
                  .subject = subject,
                  .waiting = wait->waiting};
    const std::set<int> rivals = chosen.size() <= kMaxCauses ? rivals_of(ranks, *wait, facts, blamed) : std::set<int>();
    // A dump that exists and could not be read is no evidence against its rank.
    if (const std::set<int> unread = ranks_in(ranks, facts.evidence().unread_ranks); !unread.empty()) {
      doubt.summary =
          fmt::format("{} waits, and the dump of {} could not be read", subject.text(), model::ranks_text(unread));
      doubt.advice = "see the warnings, and copy the file again";
    } else if (!rivals.empty()) {
      doubt.suspects.insert(rivals.begin(), rivals.end());
      doubt.summary += fmt::format(", but {} may have stopped first", model::ranks_text(rivals));
      doubt.advice = "check whether the process or the host of one of these ranks died";
    } else if (!has_stopped) {
      doubt.summary += ", but the dumps do not show that the job had stopped";
      doubt.advice = "add the job's log, which shows whether it timed out; if the job runs, dump it again";
    } else {
      blame(ranks, *wait, doubt.summary, conclusions);
      continue;
    }
    conclusions.mark_explained(*wait);
    conclusions.add(std::move(doubt));
  }
}

}  // namespace warptape::diagnosis::rules
