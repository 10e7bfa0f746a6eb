// In a job that has stopped, a rank that is in no operation could be a second culprit that nobody waits for yet.
#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {

void not_waiting(const Facts& facts, Conclusions& conclusions) {
  const WaitGraph& graph = facts.graph();
  if (!conclusions.has_stopped() || graph.waits.empty() || conclusions.has(Finding::Kind::crashed)) return;
  std::set<int> idle;
  for (const auto& [rank, own] : facts.evidence().ranks) {
    if (!own.history.is_cut && !graph.waits_of.contains(rank) && !conclusions.culprits().contains(rank) &&
        !own.process.end.is_communication_error())
      idle.insert(rank);
  }
  // The rule stalled_gpu reports these: they have queued an operation.
  for (const Wait& wait : graph.waits) {
    for (const int rank : wait.unstarted) idle.erase(rank);
  }
  if (!idle.empty())
    conclusions.add_note("in no collective, and not seen to be waited for: " + model::ranks_text(idle));
}

}  // namespace warptape::diagnosis::rules
