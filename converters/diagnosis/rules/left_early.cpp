// A rank exited, with no sign of a failure, while others wait for it in an operation that it never called.
#include <algorithm>
#include <ranges>

#include "diagnosis/end_text.hpp"
#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {
namespace {

using model::ProcessEnd;

// Without the status, only the launcher's reaction shows a failure: it ends all the other ranks at once, and soon.
bool were_others_ended(const Facts& facts, const Wait& wait, const std::set<int>& gone) {
  if (wait.has_timed_out) return false;
  model::Time first = model::kEndOfTime;
  model::Time last = 0;
  int64_t tolerance_ns = 200'000'000;
  for (const auto& [rank, own] : facts.evidence().ranks) {
    if (gone.contains(rank)) continue;
    if (own.process.is_running || own.process.seen_until == 0 || own.process.end.is_normal()) return false;
    // Without a black box, a capture loses up to its last half second.
    if (own.process.end.kind == ProcessEnd::Kind::unknown) tolerance_ns = 600'000'000;
    first = std::min(first, own.last_seen());
    last = std::max(last, own.last_seen());
  }
  constexpr int64_t kMaxShutdownNs = 30'000'000'000;
  const ProcessEnd& end = facts.evidence().ranks.at(*gone.begin()).process.end;
  return end.kind == ProcessEnd::Kind::closed && last - first <= tolerance_ns && last - end.time < kMaxShutdownNs;
}

}  // namespace

void left_early(const Facts& facts, Conclusions& conclusions) {
  const Evidence& evidence = facts.evidence();
  const WaitGraph& graph = facts.graph();
  for (const Wait& wait : graph.waits) {
    const auto has_exited = [&](int rank) {
      return evidence.ranks.contains(rank) && evidence.ranks.at(rank).process.end.is_normal();
    };
    std::set<int> gone = ranks_not_in(ranks_where(wait.missing, has_exited), graph.waits_of);
    // A rank that calls _exit saves no entries. Its peers' errors then show that it was still needed.
    if (wait.rank->has_failed_call) gone.merge(ranks_where(wait.absent, has_exited));
    // A rank that has exited too was not held up.
    if (gone.empty() || all_ranks_in(gone, conclusions.roots()) || std::ranges::all_of(wait.waiting, has_exited))
      continue;
    const std::string summary = model::ranks_text(gone) + ' ' + end_text(evidence.ranks.at(*gone.begin()).process.end);
    if (wait.rank->process.is_recorded && were_others_ended(facts, wait, gone)) {
      return conclusions.add_crash({.kind = Finding::Kind::crashed,
                                    .culprits = gone,
                                    .summary = summary + " first, and the others were then ended",
                                    .advice = "its error is in the launcher's log"});
    }
    Finding& finding = conclusions.add_hang(Finding::Kind::never_arrived, gone, wait,
                                            summary + ", and never arrived at " + facts.subject_of(wait).text());
    finding.advice = "make sure that every rank has the same number of steps";
    // Any other rank that has yet to arrive may only have been slower.
    if (!facts.is_overdue(wait)) conclusions.add_roots(wait.missing);
  }
}

}  // namespace warptape::diagnosis::rules
