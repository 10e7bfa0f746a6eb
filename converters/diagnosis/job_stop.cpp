#include "diagnosis/job_stop.hpp"

#include <algorithm>
#include <ranges>

namespace warptape::diagnosis {
namespace {

using model::ProcessEnd;

bool has_broken_off(const RankProcess& process) {
  // `record` has the job dump just before it passes on SIGTERM. The dumps at a timeout are no such sign.
  constexpr int64_t kJustNs = 5'000'000'000;
  const bool was_just_dumped =
      process.dumped_at - process.timed_out_at > kJustNs && process.seen_until - process.dumped_at < kJustNs;
  if (process.end.kind == ProcessEnd::Kind::vanished) return !(was_just_dumped && process.is_recorded);
  if (process.end.kind == ProcessEnd::Kind::unknown)
    return process.seen_until != 0 && !process.is_running && !was_just_dumped;
  return process.end.is_failure();
}

int64_t idle_time_of(const Evidence& evidence, int64_t hang_threshold_ns) {
  model::Time last_call = 0;
  model::Time last_seen = 0;
  int64_t longest_gap = 0;
  for (const RankEvidence& rank : std::views::values(evidence.ranks)) {
    const RankProcess& process = rank.process;
    if (process.is_recorded && !process.end.is_normal())
      last_seen =
          std::max(last_seen, process.end.kind == ProcessEnd::Kind::terminated ? process.end.time : process.dumped_at);
  }
  if (last_seen == 0) return 0;
  for (const RankEvidence& rank : std::views::values(evidence.ranks)) {
    const std::vector<HistoryEntry>& entries = rank.history.entries;
    for (size_t index = 0; index < entries.size(); ++index) {
      last_call = std::max(last_call, entries[index].arrived);
      if (index != 0) longest_gap = std::max(longest_gap, entries[index].arrived - entries[index - 1].arrived);
    }
  }
  const int64_t idle_ns = last_seen - last_call;
  return idle_ns / 2 > longest_gap && idle_ns >= hang_threshold_ns ? idle_ns : 0;
}

}  // namespace

JobStop find_job_stop(const Evidence& evidence, int64_t hang_threshold_ns) {
  JobStop stop{.idle_ns = idle_time_of(evidence, hang_threshold_ns)};
  stop.is_certain = stop.idle_ns != 0;
  for (const auto& [rank, own] : evidence.ranks) {
    if (!has_broken_off(own.process)) continue;
    stop.broken_off.insert(rank);
    stop.is_certain = stop.is_certain || own.process.end.is_failure();
  }
  return stop;
}

}  // namespace warptape::diagnosis
