#include "diagnosis/evidence.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "diagnosis/false_ends.hpp"
#include "diagnosis/p2p.hpp"
#include "diagnosis/source_histories.hpp"

namespace warptape::diagnosis {
namespace {

bool share_a_series(const RankHistory& one, const RankHistory& other) {
  std::set<std::pair<std::string_view, std::string_view>> all_series;
  for (const Series& series : one.all_series) all_series.emplace(series.group, series.name);
  return std::ranges::any_of(other.all_series,
                             [&](const Series& series) { return all_series.contains({series.group, series.name}); });
}

void merge_into(RankHistory& history, RankHistory other) {
  history.groups.merge(other.groups);
  if (other.entries.empty() || history.all_series.size() + other.all_series.size() > UINT16_MAX) return;
  const auto own = std::ssize(history.entries);
  for (HistoryEntry entry : other.entries) {
    entry.call += static_cast<uint32_t>(history.calls.size());
    entry.series = static_cast<uint16_t>(entry.series + history.all_series.size());
    history.entries.push_back(entry);
  }
  // Neither need be sorted, and each keeps its order.
  std::vector<HistoryEntry> merged;
  auto left = history.entries.begin();
  const auto middle = left + own;
  for (auto right = middle; left != middle || right != history.entries.end();)
    merged.push_back(right == history.entries.end() || (left != middle && left->arrived <= right->arrived) ? *left++
                                                                                                           : *right++);
  history.entries = std::move(merged);
  for (auto [key, surplus] : other.surpluses) {
    key.first = static_cast<uint16_t>(key.first + history.all_series.size());
    history.surpluses.emplace_back(key, surplus);
  }
  history.has_own_numbers = history.has_own_numbers || other.has_own_numbers;
  std::ranges::move(other.calls, std::back_inserter(history.calls));
  for (Series& series : other.all_series) history.all_series.emplace_back(std::move(series)).local_id = -1;
  history.is_whole = history.is_whole && other.is_whole;
  history.is_cut = history.is_cut || other.is_cut;
  history.left_group_at = std::max(history.left_group_at, other.left_group_at);
  history.last_time = std::max(history.last_time, other.last_time);
  history.dumped_at = std::max(history.dumped_at, other.dumped_at);
}

// Of several dumps of one recorder the latest is kept, or else the one with stacks. Those of other recorders are added.
RankHistory combined(std::vector<SourceHistory> histories) {
  const auto worth = [](const SourceHistory& each) {
    const RankHistory& history = each.history;
    const bool has_stacks = !history.calls.empty() && !history.calls.front()->stack.empty();
    return std::tuple(!history.entries.empty(), !each.is_secondhand, history.last_time,
                      std::ranges::count_if(history.entries, &HistoryEntry::is_finished), has_stacks);
  };
  if (histories.size() > 1) std::ranges::stable_sort(histories, std::greater(), worth);
  RankHistory history = std::move(histories.front().history);
  const auto is_nccl = [](const Series& series) { return series.library == model::Library::nccl; };
  for (SourceHistory& other : std::span(histories).subspan(1)) {
    if (!share_a_series(history, other.history) &&
        !(other.is_secondhand && std::ranges::any_of(history.all_series, is_nccl)))
      merge_into(history, std::move(other.history));
  }
  return history;
}

void gather_ranks(Evidence& evidence, const timeline::Timeline& timeline) {
  std::map<int, RankProcess> processes = rank_processes(timeline, evidence.sources);
  std::set<int> ended_normally;
  for (const auto& [rank, process] : processes) {
    if (process.end.is_normal()) ended_normally.insert(rank);
  }
  std::map<int, std::vector<SourceHistory>> histories;
  for (SourceHistory& each : source_histories(timeline, evidence.sources, ended_normally)) {
    const model::Summary& summary = timeline.source(each.source).summary;
    evidence.has_nameless_dumps |= summary.kind == model::SourceKind::flight_dump && summary.rank_is_given;
    histories[each.rank].push_back(std::move(each));
  }
  for (auto& [rank, own] : histories) evidence.ranks[rank] = {rank, combined(std::move(own))};
  for (const size_t index : evidence.sources) {
    const model::Summary& summary = timeline.source(index).summary;
    if (summary.kind == model::SourceKind::capture) evidence.captures.push_back(index);
    if (summary.kind != model::SourceKind::process_report) continue;
    const int rank = summary.ranks.front();
    // Its calls are not known, but its end or its stacks may be.
    if (const auto [place, is_new] = evidence.ranks.try_emplace(rank, RankEvidence{rank}); is_new)
      place->second.history.is_cut = true;
    constexpr int kMaxWorld = 1 << 20;
    for (int other = std::min(summary.world_size, kMaxWorld) - 1; other >= 0; --other) {
      if (!evidence.world.insert(other).second) break;
    }
  }
  for (auto& [rank, own] : evidence.ranks) {
    own.process = std::move(processes[rank]);
    if (std::ranges::any_of(own.history.entries, [](const auto& entry) { return entry.has_timed_out; }))
      own.process.timed_out_at = model::kEndOfTime;
  }
}

/// The key in `Evidence::notes` of one of the rank's groups.
std::string key_of(const RankEvidence& rank, const std::string& group, const std::set<std::string>& shared_names) {
  const auto note = shared_names.contains(group) ? rank.history.groups.find(group) : rank.history.groups.end();
  if (note == rank.history.groups.end() || !note->second.members) return group;
  return group + '\0' + std::to_string(note->second.members->front());
}

void gather_world(Evidence& evidence, const std::set<std::string>& shared_names) {
  for (auto& [rank, own] : evidence.ranks) {
    evidence.world.insert(rank);
    for (const auto& [name, note] : own.history.groups) {
      model::GroupNote& known = evidence.notes[key_of(own, name, shared_names)];
      if (known.description.empty()) known.description = note.description;
      known.size = std::max(known.size, note.size);
      if (known.members || !note.members) continue;
      known.members = note.members;
      evidence.world.insert(note.members->begin(), note.members->end());
    }
  }
  // Gloo lists no members, but ranks are numbered with no gaps. A number far past the others' is no rank.
  const bool lists_members =
      std::ranges::any_of(evidence.notes, [](const auto& note) { return note.second.members != nullptr; });
  if (lists_members || evidence.world.empty() || *evidence.world.rbegin() > 2 * std::ssize(evidence.world) + 2) return;
  for (int rank = *evidence.world.rbegin(); rank-- > 0;) evidence.world.insert(rank);
}

void gather_groups(Evidence& evidence, const std::set<std::string>& shared_names) {
  std::map<std::pair<std::string, std::string>, std::map<int, int>> all_series;
  std::map<std::string, std::set<int>> seen;
  for (auto& [rank, own] : evidence.ranks) {
    own.group_of_series.resize(own.history.all_series.size());
    for (const Series& series : own.history.all_series) {
      const std::string key = key_of(own, series.group, shared_names);
      all_series[{key, series.name}][rank] = static_cast<int>(&series - own.history.all_series.data());
      seen[key].insert(rank);
    }
    own.history.groups.clear();
  }
  for (const auto& [key, series_of] : all_series) {
    const model::GroupNote& note = evidence.notes[key.first];
    const bool is_world = note.description == "default_pg" || note.size == evidence.world.size();
    const std::set<int>& guessed = is_world ? evidence.world : seen[key.first];
    std::vector<int> ranks = note.members ? *note.members : std::vector(guessed.begin(), guessed.end());
    const std::set<int> listed(ranks.begin(), ranks.end());
    for (const auto& [rank, series] : series_of) {
      evidence.ranks[rank].group_of_series[series] = static_cast<uint32_t>(evidence.groups.size());
      if (listed.contains(rank)) continue;
      evidence.strangers.insert(rank);
      ranks.push_back(rank);
    }
    GroupEvidence& group =
        evidence.groups.emplace_back(GroupEvidence{key.first.substr(0, key.first.find('\0')),
                                                   note.description == "undefined" ? "" : note.description,
                                                   {},
                                                   key.first,
                                                   note.members || is_world});
    for (const int rank : ranks) {
      const auto own = evidence.ranks.find(rank);
      group.members.push_back({rank, own != evidence.ranks.end() ? &own->second : nullptr,
                               series_of.contains(rank) ? series_of.at(rank) : -1});
    }
  }
}

void gather_logs(Evidence& evidence, const timeline::Timeline& timeline) {
  const auto is_report = [&](size_t index) {
    return timeline.source(index).summary.kind == model::SourceKind::process_report;
  };
  // A rank that fails before it joins the job leaves no report.
  if (std::ranges::any_of(evidence.sources, is_report) && evidence.ranks.size() == evidence.world.size()) return;
  model::Time last_seen = 0;
  for (const RankEvidence& rank : std::views::values(evidence.ranks)) last_seen = std::max(last_seen, rank.last_seen());
  evidence.logs = join_logs(timeline.logs(), last_seen);
}

}  // namespace

model::Time Evidence::went_on_until() const {
  model::Time until = model::kEndOfTime;
  for (const auto& [rank, own] : ranks) {
    if (own.process.end.kind != model::ProcessEnd::Kind::killed)
      until = std::min(until, own.history.entries.empty() ? 0 : own.history.entries.back().arrived);
  }
  return until == model::kEndOfTime ? 0 : until;
}

Evidence gather_evidence(const timeline::Timeline& timeline, std::optional<int> attempt) {
  const std::vector<timeline::JobRun>& runs = timeline.runs();
  if (runs.empty() && !attempt) {
    Evidence evidence;
    evidence.logs = join_logs(timeline.logs(), 0);
    evidence.has_only_logs = true;
    return evidence;
  }
  const auto chosen = std::ranges::find_if(
      std::views::reverse(runs), [&](const timeline::JobRun& run) { return !attempt || run.attempt == attempt; });
  if (chosen == runs.rend())
    throw model::UsageError("the inputs have no attempt " + std::to_string(attempt.value_or(0)) +
                            "; leave out --attempt for the latest");
  Evidence evidence;
  evidence.job = chosen->job;
  evidence.attempt = chosen->attempt;
  evidence.sources = chosen->sources;
  evidence.other_runs = runs.size() - 1;
  for (const timeline::JobRun& run : runs) {
    if (run.job == chosen->job && run.attempt != chosen->attempt &&
        std::ranges::count(evidence.other_attempts, run.attempt) == 0)
      evidence.other_attempts.push_back(run.attempt);
  }
  gather_ranks(evidence, timeline);
  gather_world(evidence, chosen->shared_group_names);
  gather_groups(evidence, chosen->shared_group_names);
  reopen_unanswered_p2p(evidence);
  reopen_false_ends(evidence);
  evidence.warps = analysis::group_warps(timeline, evidence.sources);
  evidence.unread_ranks = timeline.unread_ranks();
  if (chosen == runs.rbegin()) gather_logs(evidence, timeline);
  return evidence;
}

}  // namespace warptape::diagnosis
