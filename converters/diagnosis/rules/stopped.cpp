// The job did not run to its end, and no earlier rule has found why. It is healthy only if it was still making progress
// when it was dumped, or when all its ranks were told to end.
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "diagnosis/end_text.hpp"
#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {
namespace {

using model::ProcessEnd;

constexpr int64_t kSecondNs = 1'000'000'000;

void report_break(const Facts& facts, const std::set<int>& ranks, Conclusions& conclusions) {
  const Evidence& evidence = facts.evidence();
  const RankEvidence& first =
      evidence.ranks.at(std::ranges::min(ranks, {}, [&](int rank) { return evidence.ranks.at(rank).last_seen(); }));
  const ProcessEnd& end = first.process.end;
  const std::set<int> alike = ranks_where(ranks, [&](int rank) {
    const ProcessEnd& own = evidence.ranks.at(rank).process.end;
    return own.kind == end.kind && own.code == end.code && own.type == end.type;
  });
  Finding finding{.kind = Finding::Kind::unexplained,
                  .summary = fmt::format("the job stopped, and the first to fail cannot be told: {} {}",
                                         model::ranks_text(alike), end_text(end)),
                  .advice = "look in the launcher's log for the first error, a signal or a time limit"};
  // Captures that break off lose their last moments, so who seems to be missing from the last call is chance.
  if (end.kind != ProcessEnd::Kind::unknown) finding.suspects = facts.awaited_idle_ranks();
  if (end.kind == ProcessEnd::Kind::exception) finding.end = end;
  conclusions.add(std::move(finding));
}

// A script's exit status is not known until Python has shut down, so a job that stops there may have failed.
void report_idleness(const Facts& facts, int64_t idle_ns, Conclusions& conclusions) {
  Finding finding{.kind = Finding::Kind::unexplained,
                  .suspects = facts.awaited_idle_ranks(),
                  .summary = fmt::format("no rank had called a collective for {} s", idle_ns / kSecondNs),
                  .advice = "if that is no pause that you expect, see where the ranks stand, and dump again"};
  if (std::ranges::all_of(std::views::values(facts.evidence().ranks),
                          [](const RankEvidence& rank) { return rank.process.has_left_script; })) {
    finding.summary += "; every rank's script had ended, and Python was still shutting down";
    finding.advice = "if the job's output is complete, only an exit handler or a destructor has hung";
  }
  conclusions.add(std::move(finding));
}

}  // namespace

void stopped(const Facts& facts, Conclusions& conclusions) {
  const Evidence& evidence = facts.evidence();
  const JobStop& stop = facts.stop();
  if (!stop.broken_off.empty()) return report_break(facts, stop.broken_off, conclusions);
  if (stop.idle_ns != 0) return report_idleness(facts, stop.idle_ns, conclusions);
  std::set<int> terminated;
  for (const auto& [rank, own] : evidence.ranks) {
    if (own.process.end.kind == ProcessEnd::Kind::terminated) terminated.insert(rank);
  }
  if (terminated.empty()) return;
  const std::string ending =
      model::ranks_text(terminated) + " " + end_text(evidence.ranks.at(*terminated.begin()).process.end);
  // A launcher also ends the other ranks when one fails, so only every rank's end shows that the job was cancelled.
  const std::set<int> absent = ranks_not_in(evidence.world, evidence.ranks);
  if (absent.empty()) return conclusions.add_note("the job was making progress when " + ending);
  conclusions.add({.kind = Finding::Kind::unexplained,
                   .suspects = absent,
                   .summary = fmt::format("{}, and {} may have failed before that", ending, model::ranks_text(absent)),
                   .advice = "add every host's files; the launcher's log says whether the job was cancelled"});
}

}  // namespace warptape::diagnosis::rules
