// Some ranks wait for one another, and for no other rank. That is a deadlock, unless the cycle shows which of them
// caused it.
#include <fmt/format.h>

#include "diagnosis/reach.hpp"
#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {
namespace {

/// What the rank did at the earlier times that it had made the call before its wait.
struct Habit {
  size_t as_now = 0;
  size_t to_other = 0;             ///< It went to the group that now waits for it.
  bool has_called_before = false;  ///< It has made the call in which it waits, at some point.
};

Habit habit_of(const RankEvidence& rank, uint32_t own_group, uint32_t other_group) {
  const std::vector<HistoryEntry>& entries = rank.history.entries;
  const auto group_of = [&](const HistoryEntry& entry) { return rank.group_of_series[entry.series]; };
  const auto are_alike = [&](const HistoryEntry& one, const HistoryEntry& other) {
    return one.series == other.series && rank.history.call_of(one).signature == rank.history.call_of(other).signature;
  };
  const auto now = std::ranges::find_if(
      entries, [&](const HistoryEntry& entry) { return !entry.is_finished() && group_of(entry) == own_group; });
  Habit habit;
  if (now == entries.end() || now == entries.begin()) return habit;
  for (auto next = entries.begin() + 1; next != now; ++next) {
    habit.has_called_before = habit.has_called_before || are_alike(*next, *now);
    if (!are_alike(next[-1], now[-1])) continue;
    habit.as_now += group_of(*next) == own_group ? 1 : 0;
    habit.to_other += group_of(*next) == other_group ? 1 : 0;
  }
  return habit;
}

/// If the ranks split between two collectives: the side that went astray. That is the smaller side. Of equal sides, it
/// is one that has reversed two of its usual calls, while the other does as it always has. A side that makes a new call
/// may be right, as at a job's first checkpoint.
std::optional<size_t> stray_side(const Facts& facts, const std::vector<size_t>& waits,
                                 const std::vector<WaitEdge>& cycle, size_t ranks) {
  if (cycle.size() != 2 || !cycle[0].subject.sequence || !cycle[1].subject.sequence ||
      cycle[0].waiting.size() + cycle[1].waiting.size() != ranks)
    return std::nullopt;
  if (cycle[0].waiting.size() != cycle[1].waiting.size())
    return cycle[0].waiting.size() < cycle[1].waiting.size() ? 0 : 1;
  const auto all_of_side = [&](size_t side, const auto& holds) {
    return std::ranges::all_of(cycle[side].waiting, [&](int rank) {
      return holds(habit_of(facts.evidence().ranks.at(rank), facts.graph().waits[waits[side]].group,
                            facts.graph().waits[waits[1 - side]].group));
    });
  };
  constexpr size_t kMinTimes = 2;
  for (const size_t side : {0, 1}) {
    if (all_of_side(
            side,
            [](Habit habit) { return habit.has_called_before && habit.as_now == 0 && habit.to_other >= kMinTimes; }) &&
        all_of_side(1 - side, [](Habit habit) { return habit.as_now >= kMinTimes; }))
      return side;
  }
  return std::nullopt;
}

void judge_cycle(const Facts& facts, const Reach& reach, const std::set<int>& ranks, Conclusions& conclusions) {
  const WaitGraph& graph = facts.graph();
  const std::set<int> unblocked = ranks_in(ranks, graph.maybe_unblocked);
  const std::vector<size_t> waits = reach.cycle_through(unblocked.empty() ? *ranks.begin() : *unblocked.begin());
  const Wait& last = graph.waits[waits.back()];
  if (!facts.is_hung(last)) return;
  // Ranks that have gone on past their unfinished operations are idle, and only seem to be in the cycle.
  if (!unblocked.empty() && unblocked.size() < ranks.size()) return conclusions.add_never_called(unblocked, last);

  std::vector<WaitEdge> cycle;
  for (const size_t index : waits) {
    const Wait& wait = graph.waits[index];
    cycle.push_back({ranks_in(wait.waiting, ranks), ranks_in(wait.missing, ranks), facts.subject_of(wait)});
  }
  const std::optional<size_t> stray = stray_side(facts, waits, cycle, ranks.size());
  if (!stray) {
    const std::string summary = model::ranks_text(ranks) + " wait for one another";
    conclusions.add_hang(Finding::Kind::deadlock, ranks, last, summary).cycle = std::move(cycle);
    return;
  }
  const size_t other = 1 - *stray;
  Finding& finding =
      conclusions.add_hang(Finding::Kind::mismatch, cycle[*stray].waiting, graph.waits[waits[other]],
                           fmt::format("{} went on to {} without {}", model::ranks_text(cycle[*stray].waiting),
                                       cycle[*stray].subject.text(), cycle[other].subject.text()));
  finding.differs_in = Difference::order;
  finding.cycle = std::move(cycle);
}

}  // namespace

void wait_cycle(const Facts& facts, Conclusions& conclusions) {
  const Reach reach(facts.graph(), conclusions.roots());
  for (const std::set<int>& ranks : reach.cycles()) judge_cycle(facts, reach, ranks, conclusions);
}

}  // namespace warptape::diagnosis::rules
