// Ranks failed in a Gloo collective before its timeout, so a peer had closed its connections. That peer never made the
// call. It has usually caught an exception and destroyed its group, and its victims may well exit before it does.
#include <fmt/format.h>

#include <algorithm>

#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {
namespace {

/// When the first rank failed that had been cut off in the wait.
std::optional<model::Time> first_failure_in(const Evidence& evidence, const Wait& wait) {
  if (wait.has_timed_out || wait.age_ns >= wait.rank->history.timeout_ns) return std::nullopt;
  std::optional<model::Time> first;
  for (const int rank : wait.waiting) {
    const RankEvidence& own = evidence.ranks.at(rank);
    if (own.has_failed_call && own.process.end.is_failure())
      first = std::min(first.value_or(model::kEndOfTime), own.process.end.time);
  }
  return first;
}

}  // namespace

void closed_early(const Facts& facts, Conclusions& conclusions) {
  if (conclusions.has_fault()) return;
  const Evidence& evidence = facts.evidence();
  for (const Wait& wait : facts.graph().waits) {
    const std::optional<model::Time> failed = first_failure_in(evidence, wait);
    if (!failed || !wait.absent.empty()) continue;
    // A rank that exits normally, is told to end, or has lost a peer elsewhere also closes its connections.
    const auto had_other_end = [&](int rank) {
      const RankProcess& process = evidence.ranks.at(rank).process;
      return process.end.is_normal() || process.end.is_communication_error() || process.was_told_to_end_by(*failed);
    };
    if (std::ranges::any_of(wait.missing, had_other_end)) continue;
    // Of several that are missing, those that were still in their scripts may only have been slower.
    const std::set<int> closed = ranks_where(ranks_not_in(wait.missing, facts.graph().waits_of), [&](int rank) {
      return wait.missing.size() == 1 || evidence.ranks.at(rank).process.has_left_script;
    });
    if (closed.empty()) continue;
    return conclusions.add_crash(
        {.kind = Finding::Kind::crashed,
         .culprits = closed,
         .summary = fmt::format("{} left the group before {}, in which {} then failed", model::ranks_text(closed),
                                facts.subject_of(wait).text(), model::ranks_text(wait.waiting)),
         .advice = "look in its output for an exception that it caught"});
  }
}

}  // namespace warptape::diagnosis::rules
