// A recorded job stands still and is still alive, so a GPU core dump could show where its warps are.
#include <algorithm>
#include <ranges>

#include "diagnosis/rule_table.hpp"

namespace warptape::diagnosis::rules {

void core_advice(const Facts& facts, Conclusions& conclusions) {
  const Evidence& evidence = facts.evidence();
  const bool has_live_gpu = std::ranges::any_of(std::views::values(evidence.ranks), [](const RankEvidence& rank) {
    return rank.process.is_recorded && rank.process.is_running && !rank.process.gpus.empty();
  });
  if (!conclusions.has_stopped() || conclusions.has(Finding::Kind::crashed) || !has_live_gpu ||
      evidence.warps.has_cores())
    return;
  conclusions.add_note("the job is still alive",
                       "under `record --cores`, `warptape dump --core` shows where the warps of an NVIDIA GPU stand; "
                       "it ends the job");
}

}  // namespace warptape::diagnosis::rules
