// At least half of the members have finished an operation, and the rest never did. Those ranks are at fault, unless
// their kernels are all seen to wait, or another member may have stopped. A member's kernel can end before its host
// has sent the last data, so a member that stops just then leaves the next ranks of the ring behind.
#include <fmt/format.h>

#include <algorithm>

#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {
namespace {

/// The sends and receives of a batch finish together, so one that could finish may be held up by another.
bool is_held_up_by_batch(const WaitGraph& graph, const Wait& wait) {
  return wait.entry->is_p2p && std::ranges::any_of(graph.waits_of.at(wait.rank->rank), [&](size_t index) {
           const Wait& other = graph.waits[index];
           return other.entry->is_p2p && other.entry->sequence == wait.entry->sequence &&
                  (!other.has_all_members() || other.finished.empty());
         });
}

/// The members that left no dump, or one from before they called the operation.
std::set<int> unseen_members(const Facts& facts, const Wait& wait) {
  std::set<int> ranks;
  if (wait.entry->is_p2p) return ranks;
  for (const Member& member : facts.evidence().groups[wait.group].members) {
    if (!wait.waiting.contains(member.rank) && !wait.finished.contains(member.rank)) ranks.insert(member.rank);
  }
  return ranks;
}

/// Whether one of the culprits is still in the operation, or finished it and then soon fell silent.
bool is_held_up_by(const std::set<int>& culprits, const Facts& facts, const Wait& wait) {
  return any_rank_in(wait.waiting, culprits) || std::ranges::any_of(ranks_in(culprits, wait.finished), [&](int rank) {
           const model::Time alive_until = facts.evidence().ranks.at(rank).last_wrote();
           return alive_until != 0 && alive_until - wait.entry->arrived < wait.age_ns / 2;
         });
}

void report(const Facts& facts, const Wait& wait, const std::set<int>& behind, Conclusions& conclusions) {
  const std::string summary = fmt::format("{} never finished {}, which {} finished", model::ranks_text(behind),
                                          facts.subject_of(wait).text(), model::ranks_text(wait.finished));
  const std::set<int> unseen = unseen_members(facts, wait);
  if (unseen.empty()) {
    conclusions.add_hang(Finding::Kind::never_finished, behind, wait, summary).blames_node = true;
    return;
  }
  conclusions.add_roots(behind);
  conclusions.add_roots(unseen);
  conclusions.mark_not_cleared(behind);
  Finding& finding = conclusions.add_hang(Finding::Kind::unexplained, {}, wait, summary);
  finding.suspects = behind;
  finding.suspects.insert(unseen.begin(), unseen.end());
  finding.summary += fmt::format("; {} may have stopped first, and no dump shows otherwise", model::ranks_text(unseen));
  finding.advice = "check whether the process or the host of " + model::ranks_text(unseen) + " died";
}

}  // namespace

void left_behind(const Facts& facts, Conclusions& conclusions) {
  const WaitGraph& graph = facts.graph();
  const std::set<int> earlier_culprits = conclusions.culprits();
  for (const Wait& wait : graph.waits) {
    if (!wait.has_all_members() || !conclusions.needs_cause(wait)) continue;
    if (is_held_up_by(earlier_culprits, facts, wait)) continue;
    const std::set<int> behind = ranks_not_in(wait.waiting, conclusions.roots());
    if (behind.empty() || behind.size() > wait.finished.size() || is_held_up_by_batch(graph, wait)) continue;
    // A wait of unknown age counts only if it holds up other ranks.
    if (!facts.is_overdue(wait) && !(facts.is_hung(wait) && graph.is_awaited(*behind.begin()))) continue;
    if (all_ranks_in(behind, facts.kernels().spinning)) continue;
    // On the CPU, ranks that disagree on the root leave the true root waiting too.
    const model::Call& call = wait.rank->history.call_of(*wait.entry);
    if (call.library == model::Library::gloo && call.operation == model::Operation::rooted) continue;
    report(facts, wait, behind, conclusions);
  }
}

}  // namespace warptape::diagnosis::rules
