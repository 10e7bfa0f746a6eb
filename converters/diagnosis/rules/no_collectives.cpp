// Without collectives there is nothing to compare between ranks.
#include <algorithm>
#include <ranges>

#include "diagnosis/rule_table.hpp"

namespace warptape::diagnosis::rules {

void no_collectives(const Facts& facts, Conclusions& conclusions) {
  if (!facts.evidence().groups.empty() || facts.has_dead_rank()) return;
  const bool is_recorded = std::ranges::any_of(std::views::values(facts.evidence().ranks),
                                               [](const RankEvidence& rank) { return rank.process.is_recorded; });
  conclusions.add(
      {.kind = Finding::Kind::too_little_evidence,
       .summary = "the inputs have no numbered collective",
       .advice =
           is_recorded
               ? "see the warnings in the job's log; Gloo's sends and receives are recorded only from PyTorch 2.16"
               : "set TORCH_FR_BUFFER_SIZE=2000 and dump with all entries, or run the job under "
                 "`warptape record --flight`"});
}

}  // namespace warptape::diagnosis::rules
