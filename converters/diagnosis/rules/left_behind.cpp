// At least half of the members have finished an operation, and the rest never did. Those ranks are at fault, unless
// their kernels are all seen to wait.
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

}  // namespace

void left_behind(const Facts& facts, Conclusions& conclusions) {
  const WaitGraph& graph = facts.graph();
  for (const Wait& wait : graph.waits) {
    if (!wait.has_all_members() || !conclusions.needs_cause(wait)) continue;
    const std::set<int> behind = ranks_not_in(wait.waiting, conclusions.roots());
    if (behind.empty() || behind.size() > wait.finished.size() || is_held_up_by_batch(graph, wait)) continue;
    // A wait of unknown age counts only if it holds up other ranks.
    if (!facts.is_overdue(wait) && !(facts.is_hung(wait) && graph.is_awaited(*behind.begin()))) continue;
    if (all_ranks_in(behind, facts.kernels().spinning)) continue;
    // On the CPU, ranks that disagree on the root leave the true root waiting too.
    const model::Call& call = wait.rank->history.call_of(*wait.entry);
    if (call.library == model::Library::gloo && call.operation == model::Operation::rooted) continue;
    conclusions
        .add_hang(Finding::Kind::never_finished, behind, wait,
                  fmt::format("{} never finished {}, which {} finished", model::ranks_text(behind),
                              facts.subject_of(wait).text(), model::ranks_text(wait.finished)))
        .blames_node = true;
  }
}

}  // namespace warptape::diagnosis::rules
