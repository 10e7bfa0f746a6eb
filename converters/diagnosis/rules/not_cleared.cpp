// Some ranks wait only for ranks that left no dump and were not blamed. If those did finish the operation, the rule
// left_behind would blame the waiting ranks. So they are not listed as victims.
#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {

void not_cleared(const Facts& facts, Conclusions& conclusions) {
  std::set<int> doubtful;
  for (const Wait& wait : facts.graph().waits) {
    if (wait.missing.empty() && !wait.absent.empty() && !any_rank_in(wait.absent, conclusions.culprits()) &&
        wait.has_few_waiters())
      doubtful.insert(wait.waiting.begin(), wait.waiting.end());
  }
  doubtful = ranks_in(doubtful, conclusions.victims());
  if (doubtful.empty()) return;
  conclusions.mark_not_cleared(doubtful);
  conclusions.add_note("not cleared, and waiting only for ranks with no dump: " + model::ranks_text(doubtful));
}

}  // namespace warptape::diagnosis::rules
