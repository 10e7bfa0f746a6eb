// No collective is open, but the Python stacks show that every rank has long stood still. Ranks that stand in
// torch.distributed or wait for the GPU are waiting for the others, which are at fault.
#include <algorithm>

#include "diagnosis/rule_table.hpp"
#include "diagnosis/stack_groups.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {
namespace {

struct Standstill {
  std::set<int> waiting;  ///< For other ranks, or for the GPU.
  std::set<int> blocked;  ///< On anything else.
  std::set<int> busy;     ///< In a call that keeps the CPU busy. That may be a wait for the GPU too.
  bool waits_for_ranks = false;
  bool have_all_timed_out = true;
  int64_t min_still_ns = INT64_MAX;
};

std::optional<Standstill> find_standstill(const Facts& facts) {
  Standstill found;
  for (const auto& [rank, own] : facts.evidence().ranks) {
    const model::ProcessStacks* stacks = current_stacks_of(own);
    // A rank whose wait for its peers has timed out stood there until then.
    if (own.process.end.is_communication_error() && own.process.stacks) stacks = &*own.process.stacks;
    if (stacks == nullptr || stacks->still_ns < facts.hang_threshold_ns()) return std::nullopt;
    const model::Activity activity = stacks->activity;
    if (activity == model::Activity::waits_for_ranks || activity == model::Activity::waits_for_gpu) {
      found.waiting.insert(rank);
    } else {
      const bool runs = activity == model::Activity::own_code && stacks->threads.front().system_call.empty();
      (runs ? found.busy : found.blocked).insert(rank);
    }
    found.waits_for_ranks = found.waits_for_ranks || activity == model::Activity::waits_for_ranks;
    found.have_all_timed_out = found.have_all_timed_out && stacks->has_timed_out;
    found.min_still_ns = std::min(found.min_still_ns, stacks->still_ns);
  }
  return facts.evidence().ranks.empty() ? std::nullopt : std::optional(found);
}

}  // namespace

void blocked_in_python(const Facts& facts, Conclusions& conclusions) {
  const std::optional<Standstill> still = find_standstill(facts);
  if (!still) return;
  const std::set<int> absent = ranks_not_in(facts.evidence().world, facts.evidence().ranks);
  Finding finding{
      .kind = Finding::Kind::blocked, .waiting = still->waiting, .figures = {{"waited_ns", still->min_still_ns}}};
  const bool all_wait = still->blocked.empty() && still->busy.empty();
  if (all_wait && still->waits_for_ranks && !absent.empty()) {
    finding.kind = Finding::Kind::no_dump;
    finding.culprits = absent;
    finding.summary = model::ranks_text(absent) + " never joined the job, and the others wait in torch.distributed";
    finding.advice = "it may have failed before init_process_group; give the job's log as one more input";
  } else if (still->blocked.size() == facts.evidence().world.size() && still->have_all_timed_out) {
    finding.culprits = still->blocked;
    finding.summary = "every rank is blocked outside any collective";
    finding.advice = "suspect something that they share, such as the storage";
  } else if (!still->blocked.empty() && still->blocked.size() <= still->waiting.size() + still->busy.size() &&
             (still->waits_for_ranks || still->have_all_timed_out)) {
    finding.culprits = still->blocked;
    finding.summary = model::ranks_text(still->blocked) + " never reached the place where the others stand";
  } else {
    return;
  }
  conclusions.mark_stopped();
  conclusions.add(std::move(finding));
}

}  // namespace warptape::diagnosis::rules
