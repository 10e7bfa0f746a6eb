// Every member has reached an overdue operation, and no earlier rule could say why it does not finish. The job has
// stopped, but nobody is blamed.
#include <fmt/format.h>

#include <algorithm>

#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {
namespace {

bool waits_for_nobody(const WaitGraph& graph, int rank) {
  return std::ranges::all_of(graph.waits_of.at(rank),
                             [&](size_t index) { return graph.waits[index].has_all_members(); });
}

void report_unexplained(const Facts& facts, const Wait& wait, Conclusions& conclusions) {
  const GroupEvidence& group = facts.evidence().groups[wait.group];
  const uint32_t size = facts.evidence().notes.at(group.key).size;
  const std::string subject = facts.subject_of(wait).text();
  const std::string waiting = model::ranks_text(wait.waiting);
  Finding& finding = conclusions.add_hang(Finding::Kind::unexplained, {}, wait, "");
  if (group.members.size() < size) {
    finding.summary = fmt::format("only {} of {} members are known to have reached {}, and {} never finished it",
                                  group.members.size(), size, subject, waiting);
    finding.advice = "NCCL does not say who the others are; add PyTorch's flight dumps, and every host's files";
    return;
  }
  finding.summary = fmt::format("every rank has reached {}, and {} never finished it", subject, waiting);
  if (wait.rank->history.call_of(*wait.entry).library == model::Library::gloo) {
    finding.advice = "check that the ranks agree on the arguments that are not recorded, such as the root";
    return;
  }
  finding.advice = wait.would_timing_help()
                       ? "set TORCH_NCCL_ENABLE_TIMING=1, which shows whose GPU has started it"
                       : "suspect the network or a kernel; `warptape record --flight` shows NCCL's proxy operations";
}

}  // namespace

void all_arrived(const Facts& facts, Conclusions& conclusions) {
  const WaitGraph& graph = facts.graph();
  for (const Wait& wait : graph.waits) {
    if (!wait.has_all_members() || !conclusions.needs_cause(wait) || !facts.is_overdue(wait) ||
        std::ranges::none_of(wait.waiting, [&](int rank) { return waits_for_nobody(graph, rank); }))
      continue;
    conclusions.mark_stopped();
    // Beside a named culprit, the finding would only distract.
    if (conclusions.culprits().empty()) report_unexplained(facts, wait, conclusions);
  }
}

}  // namespace warptape::diagnosis::rules
