#include "diagnosis/false_ends.hpp"

#include <algorithm>
#include <ranges>

namespace warptape::diagnosis {
namespace {

using Kind = model::ProcessEnd::Kind;

/// Dumps of a job that runs are made at different moments, but not this far from each rank's last call.
constexpr int64_t kMinStandstillNs = 2'000'000'000;

bool was_saved_at_exit(const RankEvidence& rank) {
  const model::ProcessEnd& end = rank.process.end;
  const bool has_exited = end.is_normal() || end.kind == Kind::exception || end.kind == Kind::exited;
  return rank.process.has_left_script || (has_exited && end.time - rank.history.dumped_at < 5 * kMinStandstillNs);
}

bool was_saved_at_signal(const RankEvidence& rank) {
  const model::ProcessEnd& end = rank.process.end;
  return end.kind == Kind::terminated && !rank.history.is_cut && rank.history.dumped_at >= end.time;
}

/// Whether the rank's history would have had a later call, if the rank had made one soon after its last.
bool is_final(const RankEvidence& rank) {
  const RankHistory& history = rank.history;
  const model::Time last_call = history.entries.empty() ? 0 : history.entries.back().arrived;
  if (history.is_cut || history.dumped_at == 0) return false;
  return was_saved_at_exit(rank) || history.dumped_at - last_call >= kMinStandstillNs;
}

/// The number of the member's last collective in the group. Zero if it has made none, and nothing if that is not sure.
std::optional<uint32_t> last_number_of(const Member& member) {
  if (member.evidence == nullptr || !(is_final(*member.evidence) || was_saved_at_signal(*member.evidence)))
    return std::nullopt;
  const RankHistory& history = member.evidence->history;
  for (const HistoryEntry& entry : std::views::reverse(history.entries)) {
    if (entry.series == member.series && !entry.is_p2p) return entry.sequence;
  }
  return history.is_whole ? std::optional(0U) : std::nullopt;
}

/// The first collective of a group that some member is sure not to have called.
struct Uncalled {
  int64_t sequence = INT64_MAX;
  model::Time until = 0;  ///< When that was last known to hold.
  /// If not, the members were running when they were told to end. That says nothing of ranks that ran as long.
  bool is_final = false;
};

Uncalled first_uncalled_in(const GroupEvidence& group) {
  Uncalled first;
  for (const Member& member : group.members) {
    const std::optional<uint32_t> last = last_number_of(member);
    if (!last || *last >= first.sequence) continue;
    if (int64_t{*last} + 1 < first.sequence) first = {int64_t{*last} + 1};
    const RankEvidence& rank = *member.evidence;
    const model::Time if_final = was_saved_at_exit(rank) ? model::kEndOfTime : rank.history.dumped_at;
    first.until = std::max(first.until, is_final(rank) ? if_final : rank.process.end.time);
    first.is_final = first.is_final || is_final(rank);
  }
  return first;
}

void reopen(HistoryEntry& entry, bool has_started) {
  entry.progress = has_started ? model::Progress::started : model::Progress::scheduled;
  entry.duration_ns = entry.seen_after_ns = HistoryEntry::kUnknown;
}

// The rank may have gone on past the collective, because aborting a communicator releases its kernels. The absent
// member's dump must then be from after that. An earlier one may only show a pause that has ended since.
void reopen_from(RankEvidence& rank, uint16_t series, const Uncalled& uncalled) {
  std::vector<HistoryEntry>& entries = rank.history.entries;
  const auto first = std::ranges::find_if(entries, [&](const HistoryEntry& entry) {
    return entry.series == series && !entry.is_p2p && entry.sequence >= uncalled.sequence &&
           rank.history.call_of(entry).synchronizes();
  });
  if (first == entries.end()) return;
  if (!uncalled.is_final && !(rank.process.end.is_failure() && rank.process.end.time <= uncalled.until)) return;
  const auto later = std::ranges::find_if(first + 1, entries.end(), &HistoryEntry::is_finished);
  const bool was_released =
      later != entries.end() && rank.process.end.kind != Kind::unknown && later->arrived < uncalled.until &&
      (uncalled.until == model::kEndOfTime || later->arrived - first->arrived >= kMinStandstillNs);
  if (later != entries.end() ? !was_released : !first->is_finished() || !is_final(rank)) return;
  const Series& own = rank.history.all_series[series];
  for (HistoryEntry& entry : std::ranges::subrange(first, entries.end())) {
    if (entry.series == series && entry.is_finished()) reopen(entry, &entry == &*first && own.is_timed);
  }
  // An older dump of the absent member may be from a pause that has ended since.
  rank.has_failed_call = own.library == model::Library::gloo && uncalled.until >= rank.history.dumped_at;
}

/// Whether a finished operation outlasted its timeout, and something else shows that an abort ended it: its process
/// ended soon after, or PyTorch's watchdog stopped counting just before it. One that the watchdog counted did finish.
bool was_aborted(const RankEvidence& rank, const HistoryEntry& entry) {
  constexpr int64_t kMaxAbortNs = 60'000'000'000;
  const RankHistory& history = rank.history;
  const double length_ns = std::max(entry.duration_ns, entry.seen_after_ns);
  if (history.timeout_ns == 0 || length_ns < static_cast<double>(history.timeout_ns)) return false;
  const auto status = history.statuses.find(history.all_series[entry.series].local_id);
  if (!entry.is_p2p && status != history.statuses.end() && status->second.completed >= int64_t{entry.sequence} - 1)
    return status->second.completed < entry.sequence;
  const model::ProcessEnd& end = rank.process.end;
  return (end.is_failure() || end.kind == Kind::terminated) && entry.arrived <= rank.process.timed_out_at &&
         static_cast<double>(end.time - entry.arrived - kMaxAbortNs) <= length_ns;
}

// At a timeout, PyTorch aborts NCCL's communicator, which releases its kernels. Finding that needs no other member's
// dump, so it also works when one is missing, or when every member had called the operation.
void reopen_aborted_calls(RankEvidence& rank) {
  std::vector<bool> is_aborted(rank.history.all_series.size());
  for (HistoryEntry& entry : rank.history.entries) {
    const Series& series = rank.history.all_series[entry.series];
    if (!entry.is_finished() || series.library != model::Library::nccl) continue;
    const bool is_first = !is_aborted[entry.series] && was_aborted(rank, entry);
    if (is_first) is_aborted[entry.series] = true;
    if (is_aborted[entry.series]) reopen(entry, is_first && series.is_timed);
  }
}

// Gloo raises its error in the function that made the call, which has the collective's name. DDP's gradients are
// reduced in the backward pass.
void reopen_call_that_raised(RankEvidence& rank) {
  if (!rank.process.end.is_communication_error() || rank.history.entries.empty() || !was_saved_at_exit(rank)) return;
  HistoryEntry& last = rank.history.entries.back();
  const model::Call& call = rank.history.call_of(last);
  const auto raised_in = [&](const std::string& function) {
    return rank.process.end.stack.starts_with(function + " (");
  };
  if (call.library == model::Library::gloo &&
      (raised_in(call.name.substr(call.name.find(':') + 1)) || raised_in("_engine_run_backward"))) {
    reopen(last, rank.history.all_series[last.series].is_timed);
    rank.has_failed_call = true;
  }
}

/// From PyTorch 2.16, a Gloo call that has failed stays unfinished. It is the likely cause if its rank then exited with
/// an error status, and left no uncaught exception that would say otherwise.
bool has_exited_in_gloo_call(const RankEvidence& rank) {
  const model::ProcessEnd& end = rank.process.end;
  if (end.kind != Kind::exited || !end.is_failure() || rank.history.entries.empty()) return false;
  const HistoryEntry& last = rank.history.entries.back();
  const model::Call& call = rank.history.call_of(last);
  return last.hides_start && !last.is_finished() && call.library == model::Library::gloo && call.synchronizes() &&
         was_saved_at_exit(rank);
}

/// Whether the member destroyed some group after its last call in this one.
bool may_have_left_group(const Member& member) {
  const RankHistory& history = member.evidence->history;
  return history.left_group_at != 0 && std::ranges::none_of(history.entries, [&](const HistoryEntry& entry) {
           return entry.series == member.series && entry.arrived > history.left_group_at;
         });
}

/// An asynchronous call that was still running looks the same. To fail, it must have timed out, or lost a peer
/// that never made it.
bool could_have_failed(const Evidence& evidence, const RankEvidence& rank, const HistoryEntry& call) {
  const auto may_have_closed = [&](const Member& member) {
    if (member.evidence == nullptr) return true;
    if (last_number_of(member).value_or(0) >= call.sequence) return false;
    const RankProcess& peer = member.evidence->process;
    const bool ran_on = peer.end.kind == Kind::unknown || peer.end.kind == Kind::terminated;
    return may_have_left_group(member) || peer.has_left_script || !ran_on ||
           peer.was_told_to_end_by(rank.history.dumped_at);
  };
  return rank.may_have_timed_out(call, rank.history.dumped_at) ||
         std::ranges::any_of(evidence.groups[rank.group_of_series[call.series]].members, may_have_closed);
}

// Once a job has failed, a handler of SIGTERM may still make calls. They do not show where its rank stood.
void drop_calls_of_handlers(Evidence& evidence) {
  model::Time failed = model::kEndOfTime;
  for (const RankEvidence& rank : std::views::values(evidence.ranks)) {
    if (rank.process.end.is_failure()) failed = std::min(failed, rank.process.end.time);
  }
  for (RankEvidence& rank : std::views::values(evidence.ranks)) {
    const model::ProcessEnd& end = rank.process.end;
    std::vector<HistoryEntry>& entries = rank.history.entries;
    if (end.kind != Kind::terminated || end.time < failed) continue;
    while (!entries.empty() && entries.back().arrived > end.time) entries.pop_back();
  }
}

}  // namespace

void reopen_false_ends(Evidence& evidence) {
  drop_calls_of_handlers(evidence);
  std::map<uint32_t, Uncalled> by_group;
  const auto uncalled_of = [&](const RankEvidence& rank, const HistoryEntry& entry) -> const Uncalled& {
    const auto [known, is_new] = by_group.try_emplace(rank.group_of_series[entry.series]);
    if (is_new) known->second = first_uncalled_in(evidence.groups[known->first]);
    return known->second;
  };
  for (RankEvidence& rank : std::views::values(evidence.ranks)) {
    reopen_aborted_calls(rank);
    const auto entries = std::views::reverse(rank.history.entries);
    const auto last = std::ranges::find_if(entries, &HistoryEntry::is_finished);
    // A rank that went on to exit normally was not held up.
    if (last == entries.end() || last->is_p2p || rank.process.end.is_normal()) continue;
    const Uncalled& uncalled = uncalled_of(rank, *last);
    if (last->sequence >= uncalled.sequence) reopen_from(rank, last->series, uncalled);
  }
  for (RankEvidence& rank : std::views::values(evidence.ranks)) {
    reopen_call_that_raised(rank);
    if (!has_exited_in_gloo_call(rank)) continue;
    const HistoryEntry& last = rank.history.entries.back();
    const Uncalled& uncalled = uncalled_of(rank, last);
    if (last.sequence >= uncalled.sequence && uncalled.until >= rank.process.end.time &&
        could_have_failed(evidence, rank, last))
      rank.has_failed_call = true;
  }
}

}  // namespace warptape::diagnosis
