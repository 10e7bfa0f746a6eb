// The ranks that say how they ended, and failed first, are at fault. Ranks that the launcher ended afterwards, or that
// only lost their peer, are not.
#include <algorithm>
#include <ranges>

#include "diagnosis/crash_findings.hpp"
#include "diagnosis/end_text.hpp"
#include "diagnosis/rule_table.hpp"

namespace warptape::diagnosis::rules {
namespace {

using model::ProcessEnd;

/// A process is seen to have gone only once the system has freed its GPU memory, and its peers may fail before that.
constexpr int64_t kMaxTeardownNs = 5'000'000'000;
/// A launcher may notice a death a little before the exit watcher has noted it.
constexpr int64_t kMaxNoticeNs = 1'000'000'000;

/// A checkpoint numbers the members of its own group. Those numbers are the job's only if every rank took part.
bool have_all_raised_alike(const Evidence& evidence) {
  return evidence.ranks.size() == evidence.world.size() && std::ranges::all_of(evidence.ranks, [&](const auto& each) {
           return each.second.process.end.type == evidence.ranks.begin()->second.process.end.type;
         });
}

std::vector<const RankEvidence*> failed_ranks(const Facts& facts, bool has_mismatch) {
  model::Time shutdown = model::kEndOfTime;
  for (const RankEvidence& rank : std::views::values(facts.evidence().ranks)) {
    const ProcessEnd& end = rank.process.end;
    if (end.kind == ProcessEnd::Kind::terminated) shutdown = std::min(shutdown, end.time + kMaxNoticeNs);
  }
  const bool trusts_checkpoint = have_all_raised_alike(facts.evidence());
  std::vector<const RankEvidence*> failed;
  for (const RankEvidence& rank : std::views::values(facts.evidence().ranks)) {
    const ProcessEnd& end = rank.process.end;
    if (!end.is_failure() || end.kind == ProcessEnd::Kind::vanished || end.is_communication_error() ||
        rank.has_failed_call || end.time > shutdown ||
        (end.may_be_a_reaction() && (has_mismatch || facts.ended_after_long_wait(rank))))
      continue;
    if (end.fault != ProcessEnd::Fault::listed_by_checkpoint || trusts_checkpoint) failed.push_back(&rank);
  }
  std::ranges::stable_sort(failed, {}, [](const RankEvidence* rank) { return rank->process.end.time; });
  return failed;
}

/// Those that failed at about the time of the first, with the possible reactions left out if there is anything else.
std::vector<const RankEvidence*> first_of(std::vector<const RankEvidence*> failed) {
  const model::Time first = failed.front()->process.end.time;
  std::erase_if(failed, [&](const RankEvidence* rank) { return rank->process.end.time - first > kMaxTeardownNs; });
  const auto is_reaction = [](const RankEvidence* rank) { return rank->process.end.may_be_a_reaction(); };
  if (!std::ranges::all_of(failed, is_reaction)) {
    std::erase_if(failed, is_reaction);
  } else {
    failed.resize(1);
  }
  return failed;
}

/// Whether somebody killed the job: either all its ranks, or ranks that had already waited past the timeout.
bool was_job_killed(const Facts& facts, const std::vector<const RankEvidence*>& first) {
  const auto is_killed = [](const RankEvidence* rank) { return rank->process.end.kind == ProcessEnd::Kind::killed; };
  if (!std::ranges::all_of(first, is_killed)) return false;
  if (first.size() > 1 && first.size() == facts.evidence().ranks.size()) return true;
  // A killed rank's last dump may be from a pause after which the job went on.
  const model::Time last_call = facts.evidence().last_call();
  std::set<int> still;
  for (const RankEvidence* rank : first) {
    if (rank->history.dumped_at >= last_call) still.insert(rank->rank);
  }
  return std::ranges::any_of(facts.graph().waits,
                             [&](const Wait& wait) { return wait.has_timed_out && any_rank_in(wait.waiting, still); });
}

/// DDP compares each rank's model with the first rank's, and raises an error on those that differ.
bool do_all_differ_from_rank_0(const Evidence& evidence, const std::vector<const RankEvidence*>& first) {
  return first.size() > 1 && first.size() + 1 == evidence.world.size() &&
         std::ranges::all_of(first, [](const auto* rank) {
           return rank->rank != 0 && rank->process.end.fault == ProcessEnd::Fault::unlike_rank_0;
         });
}

}  // namespace

void first_to_fail(const Facts& facts, Conclusions& conclusions) {
  const std::vector<const RankEvidence*> failed = failed_ranks(facts, conclusions.has(Finding::Kind::mismatch));
  if (failed.empty()) return;
  const std::vector<const RankEvidence*> first = first_of(failed);
  if (was_job_killed(facts, first)) return;
  if (do_all_differ_from_rank_0(facts.evidence(), first)) {
    conclusions.add({.kind = Finding::Kind::mismatch,
                     .culprits = {0},
                     .summary = "rank 0 has another model than the rest, which " + end_text(first.front()->process.end),
                     .differs_in = Difference::size});
    conclusions.add_roots(facts.evidence().world);
    return;
  }

  std::vector<std::pair<int, const ProcessEnd*>> ends;
  ends.reserve(first.size());
  for (const RankEvidence* rank : first) ends.emplace_back(rank->rank, &rank->process.end);
  for (Finding& finding : crash_findings(ends)) conclusions.add_crash(std::move(finding));
}

}  // namespace warptape::diagnosis::rules
