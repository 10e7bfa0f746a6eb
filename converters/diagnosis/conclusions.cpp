#include "diagnosis/conclusions.hpp"

#include <algorithm>
#include <ranges>

#include "diagnosis/end_text.hpp"
#include "diagnosis/rank_sets.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis {

Finding& Conclusions::add(Finding finding) {
  finding.rule = rule_;
  culprits_.insert(finding.culprits.begin(), finding.culprits.end());
  return findings_.emplace_back(std::move(finding));
}

void Conclusions::add_note(std::string summary, std::string advice) {
  add({.kind = Finding::Kind::note, .summary = std::move(summary), .advice = std::move(advice)});
}

Finding& Conclusions::add_hang(Finding::Kind kind, const std::set<int>& culprits, const Wait& wait,
                               std::string summary) {
  add_roots(culprits);
  mark_explained(wait);
  mark_stopped();
  Finding& finding = add({.kind = kind,
                          .culprits = culprits,
                          .summary = std::move(summary),
                          .subject = facts_.subject_of(wait),
                          .waiting = ranks_not_in(wait.waiting, culprits)});
  if (facts_.is_overdue(wait)) {
    finding.figures["waited_ns"] = wait.age_ns;
  } else {
    finding.advice = "the dumps do not say how long it has waited; if the job runs, dump it again";
  }
  return finding;
}

void Conclusions::add_never_called(const std::set<int>& culprits, const Wait& wait) {
  Finding& finding = add_hang(Finding::Kind::never_arrived, culprits, wait,
                              model::ranks_text(culprits) + " never arrived at " + facts_.subject_of(wait).text());
  const RankEvidence& first = facts_.evidence().ranks.at(*culprits.begin());
  const model::ProcessEnd& waiters_end = wait.rank->process.end;
  if (waiters_end.is_communication_error() && first.process.was_told_to_end_by(waiters_end.time))
    finding.summary += "; it had " + end_text(first.process.end);
  if (!first.history.entries.empty())
    finding.last_call = Subject(facts_.evidence(), first, first.history.entries.back());
}

void Conclusions::add_crash(Finding finding) {
  add_roots(finding.culprits);
  mark_stopped();
  // A rank that is known only from a log has no evidence of its own.
  const auto own = facts_.evidence().ranks.find(*finding.culprits.begin());
  if (own != facts_.evidence().ranks.end() && !own->second.history.entries.empty()) {
    const RankEvidence& rank = own->second;
    const std::vector<HistoryEntry>& entries = rank.history.entries;
    const auto open = std::ranges::find(entries, false, &HistoryEntry::is_finished);
    finding.subject = Subject(facts_.evidence(), rank, open != entries.end() ? *open : entries.back());
    // A known end says more than the place among the collectives.
    if (!finding.end && rank.process.end.kind == model::ProcessEnd::Kind::vanished)
      finding.summary += (open != entries.end() ? " in " : " after ") + finding.subject->text();
  }
  add(std::move(finding));
}

std::set<int> Conclusions::victims() const {
  std::set<int> victims;
  if (!has_stopped_) return victims;
  for (const int rank : std::views::keys(facts_.graph().waits_of)) {
    if (!culprits_.contains(rank) && !not_cleared_.contains(rank)) victims.insert(victims.end(), rank);
  }
  return victims;
}

bool Conclusions::has_only_notes() const {
  return std::ranges::all_of(findings_, [](const Finding& finding) { return finding.kind == Finding::Kind::note; });
}

bool Conclusions::has_fault() const {
  return std::ranges::any_of(findings_, [](const Finding& finding) { return finding.verdict() <= Verdict::hang; });
}

bool Conclusions::has(Finding::Kind kind) const {
  return std::ranges::find(findings_, kind, &Finding::kind) != findings_.end();
}

bool Conclusions::needs_cause(const Wait& wait) const {
  return !explained_.contains(&wait) && !(wait.finished.empty() && any_rank_in(wait.waiting, roots_));
}

}  // namespace warptape::diagnosis
