// The ranks that say how they ended, and failed first, are at fault. Ranks that the launcher ended afterwards, or that
// only lost their peer, are not.
#include <algorithm>
#include <ranges>

#include "diagnosis/crash_findings.hpp"
#include "diagnosis/end_text.hpp"
#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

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

bool is_killed(const RankEvidence* rank) { return rank->process.end.kind == ProcessEnd::Kind::killed; }

/// Whether one of the ranks saw its own wait time out, and the job never went on after that.
bool had_timed_out(const Facts& facts, const std::vector<const RankEvidence*>& killed) {
  const model::Time went_on_until = facts.evidence().went_on_until();
  return std::ranges::any_of(killed, [&](const RankEvidence* rank) {
    const auto waits = facts.graph().waits_of.find(rank->rank);
    return waits != facts.graph().waits_of.end() && rank->history.dumped_at >= went_on_until &&
           std::ranges::any_of(waits->second, [&](size_t index) {
             return facts.graph().waits[index].entry->arrived <= rank->process.timed_out_at;
           });
  });
}

Finding late_kill_note(const std::vector<const RankEvidence*>& killed) {
  std::set<int> ranks;
  for (const RankEvidence* rank : killed) ranks.insert(rank->rank);
  return {.kind = Finding::Kind::note,
          .summary = model::ranks_text(ranks) + " died of SIGKILL, after the job had already timed out",
          .advice = "if nobody killed the job, look in the host's kernel log (dmesg) for a lack of memory"};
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
  if (std::ranges::all_of(first, is_killed)) {
    const bool was_killed_whole = first.size() > 1 && first.size() == facts.evidence().ranks.size();
    if (was_killed_whole) return;
    if (had_timed_out(facts, first)) {
      conclusions.add(late_kill_note(first));
      return;
    }
  }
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
