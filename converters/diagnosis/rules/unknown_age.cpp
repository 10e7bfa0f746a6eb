// Ranks stand in an operation, and the dumps say neither for how long, nor that the job moved while they were made. A
// timeout with PyTorch's default settings leaves just such dumps, but so can a job that runs. A short wait says no more
// if it lacks only ranks that left no dump: they may have just died.
#include <fmt/format.h>

#include <algorithm>

#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {

void unknown_age(const Facts& facts, Conclusions& conclusions) {
  const WaitGraph& graph = facts.graph();
  if (graph.has_moved) return;
  const Wait* oldest = nullptr;
  for (const Wait& wait : graph.waits) {
    const bool lacks_only_dumps = wait.missing.empty() && !wait.absent.empty();
    if (wait.knows_age && !lacks_only_dumps) continue;
    // A rank that has finished later operations is not held up by this one.
    if (!wait.finished.empty() || all_ranks_in(wait.waiting, graph.maybe_unblocked)) continue;
    const auto order = [](const Wait& each) { return std::pair(!each.has_all_members(), each.entry->arrived); };
    if (oldest == nullptr || order(wait) < order(*oldest)) oldest = &wait;
  }
  if (oldest == nullptr) return;
  const Subject subject = facts.subject_of(*oldest);
  const std::string doubt = oldest->knows_age ? model::ranks_text(oldest->absent) + " may have died before it"
                                              : "the dumps do not say for how long";
  conclusions.add(
      {.kind = Finding::Kind::unexplained,
       .suspects = facts.awaited_idle_ranks(),
       .summary = fmt::format("{} {} not finished {}, and {}", model::ranks_text(oldest->waiting),
                              oldest->waiting.size() == 1 ? "has" : "have", subject.text(), doubt),
       .subject = subject,
       .waiting = oldest->waiting,
       .advice = oldest->would_timing_help()
                     ? "if the job runs, dump it again; TORCH_NCCL_ENABLE_TIMING=1 shows whose GPU has started"
                     : "if the job runs, dump it again"});
}

}  // namespace warptape::diagnosis::rules
