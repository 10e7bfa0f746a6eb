// The job did not run to its end, and no earlier rule has found why. It is healthy only if it was still making progress
// when it was dumped, or when it was told to end.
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

/// Whether the rank's evidence ends for a reason that is neither a normal exit, nor a request to end or to dump.
bool has_broken_off(const RankEvidence& rank) {
  const RankProcess& process = rank.process;
  // `record` has the job dump just before it passes on SIGTERM.
  const bool was_just_dumped = process.dumped_at != 0 && process.seen_until - process.dumped_at < 5 * kSecondNs;
  if (process.end.kind == ProcessEnd::Kind::vanished) return !(was_just_dumped && process.is_recorded);
  if (process.end.kind == ProcessEnd::Kind::unknown)
    return process.seen_until != 0 && !process.is_running && !was_just_dumped;
  return process.end.is_failure();
}

/// For how long no rank had made a call when the job was last seen. Zero if that is not unusually long.
int64_t idle_time_of(const Facts& facts) {
  model::Time last_call = 0;
  model::Time last_seen = 0;
  int64_t longest_gap = 0;
  for (const RankEvidence& rank : std::views::values(facts.evidence().ranks)) {
    const RankProcess& process = rank.process;
    if (process.is_recorded && !process.end.is_normal())
      last_seen =
          std::max(last_seen, process.end.kind == ProcessEnd::Kind::terminated ? process.end.time : process.dumped_at);
  }
  if (last_seen == 0) return 0;
  for (const RankEvidence& rank : std::views::values(facts.evidence().ranks)) {
    const std::vector<HistoryEntry>& entries = rank.history.entries;
    for (size_t index = 0; index < entries.size(); ++index) {
      last_call = std::max(last_call, entries[index].arrived);
      if (index != 0) longest_gap = std::max(longest_gap, entries[index].arrived - entries[index - 1].arrived);
    }
  }
  const int64_t idle_ns = last_seen - last_call;
  return idle_ns / 2 > longest_gap && idle_ns >= facts.hang_threshold_ns() ? idle_ns : 0;
}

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
  std::set<int> broken_off;
  std::set<int> terminated;
  for (const auto& [rank, own] : evidence.ranks) {
    if (has_broken_off(own)) broken_off.insert(rank);
    if (own.process.end.kind == ProcessEnd::Kind::terminated) terminated.insert(rank);
  }
  if (!broken_off.empty()) return report_break(facts, broken_off, conclusions);
  if (const int64_t idle_ns = idle_time_of(facts); idle_ns != 0) {
    report_idleness(facts, idle_ns, conclusions);
  } else if (!terminated.empty()) {
    conclusions.add_note(fmt::format("the job was making progress when {} {}", model::ranks_text(terminated),
                                     end_text(evidence.ranks.at(*terminated.begin()).process.end)));
  }
}

}  // namespace warptape::diagnosis::rules
