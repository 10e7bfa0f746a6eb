#include "diagnosis/facts.hpp"

#include <algorithm>
#include <ranges>

#include "diagnosis/rank_sets.hpp"

namespace warptape::diagnosis {
namespace {

template <class Fact, class Compute>
const Fact& once(std::optional<Fact>& fact, const Compute& compute) {
  return fact ? *fact : fact.emplace(compute());
}

}  // namespace

bool Facts::has_dead_rank() const {
  return std::ranges::any_of(std::views::values(evidence_.ranks),
                             [](const RankEvidence& rank) { return rank.process.end.is_failure(); });
}

bool Facts::ended_after_long_wait(const RankEvidence& rank) const {
  const auto waits = graph().waits_of.find(rank.rank);
  return waits != graph().waits_of.end() && std::ranges::any_of(waits->second, [&](size_t index) {
           return rank.process.end.time - graph().waits[index].entry->arrived >= hang_threshold_ns();
         });
}

std::set<int> Facts::awaited_idle_ranks() const {
  std::set<int> ranks;
  for (const Wait& wait : graph().waits) {
    ranks.merge(ranks_not_in(wait.missing, graph().waits_of));
    ranks.insert(wait.absent.begin(), wait.absent.end());
  }
  return ranks;
}

const WaitGraph& Facts::graph() const {
  return once(graph_, [&] { return build_wait_graph(evidence_); });
}

const JobStop& Facts::stop() const {
  return once(stop_, [&] { return find_job_stop(evidence_, hang_threshold_ns()); });
}

const Mismatches& Facts::mismatches() const {
  return once(mismatches_, [&] { return find_mismatches(evidence_); });
}

const analysis::OpenScopes& Facts::open_scopes() const {
  return once(open_scopes_, [&] {
    const bool may_have_stopped = !graph().waits.empty() || has_dead_rank() || evidence_.warps.has_cores();
    return may_have_stopped ? queries_.find_open_scopes() : analysis::OpenScopes();
  });
}

const KernelStates& Facts::kernels() const {
  return once(kernels_, [&] {
    KernelStates states;
    for (const analysis::OpenChannel& channel : open_scopes().channels) {
      if (channel.kernel.empty() || channel.scopes.empty()) continue;
      const analysis::OpenScope& innermost = channel.scopes.back();
      if (innermost.is_wait) {
        states.spinning.insert(channel.rank);
      } else if (innermost.open_ns * 2 >= hang_threshold_ns()) {
        states.busy.insert(channel.rank);
      }
    }
    return states;
  });
}

const Lateness& Facts::lateness() const {
  return once(lateness_, [&] {
    const bool has_device_waits = queries_.measure_device_waits();
    return Lateness{measure_lateness(evidence_), has_device_waits};
  });
}

const Lateness& Facts::lateness_at_hand() const {
  return once(lateness_, [&] { return Lateness{measure_lateness(evidence_)}; });
}

// Twice the longest collective that finished, and at least 2 s, but never more than the shortest timeout.
int64_t Facts::hang_threshold_ns() const {
  return once(hang_threshold_ns_, [&] {
    constexpr float kMinNs = 2e9;
    float longest = 0;
    int64_t timeout = INT64_MAX;
    for (const RankEvidence& rank : std::views::values(evidence_.ranks)) {
      if (rank.history.timeout_ns != 0) timeout = std::min(timeout, rank.history.timeout_ns);
      // A group's first calls are slow because they also connect its ranks.
      for (const HistoryEntry& entry : rank.history.entries)
        longest = std::max(longest, entry.sequence > 2 ? entry.duration_ns : 0);
    }
    return std::min(static_cast<int64_t>(std::clamp(2 * longest, kMinNs, 1e18F)), timeout);
  });
}

bool Facts::is_overdue(const Wait& wait) const { return wait.has_timed_out || wait.age_ns >= hang_threshold_ns(); }

bool Facts::is_hung(const Wait& wait) const {
  return is_overdue(wait) || (!wait.knows_age && wait.is_reached && !may_be_running());
}

bool Facts::is_mismatched(const Wait& wait) const {
  const auto found = mismatches().by_group.find(wait.group);
  if (found == mismatches().by_group.end()) return false;
  const auto& [sequences, outliers] = found->second;
  return (!wait.entry->is_p2p && sequences.contains(wait.entry->sequence)) || all_ranks_in(wait.waiting, outliers);
}

// Dumps often do not say when they were made, and then only their shape tells: in a hang, every operation that could
// finish has finished.
bool Facts::may_be_running() const {
  return once(may_be_running_, [&] {
    const WaitGraph& waits = graph();
    const auto has_just_called = [&](const RankEvidence& rank) {
      const RankHistory& history = rank.history;
      return !history.entries.empty() && history.dumped_at != 0 && !history.entries.back().is_finished() &&
             history.dumped_at - history.entries.back().arrived < hang_threshold_ns();
    };
    const auto could_finish = [&](size_t index) {
      const Wait& wait = waits.waits[index];
      return wait.has_all_members() && wait.finished.empty() && !is_mismatched(wait);
    };
    const auto could_go_on = [&](const auto& rank) { return std::ranges::all_of(rank.second, could_finish); };
    return std::ranges::none_of(waits.waits, [&](const Wait& wait) { return is_overdue(wait); }) &&
           (waits.has_moved || std::ranges::any_of(std::views::values(evidence_.ranks), has_just_called) ||
            std::ranges::any_of(waits.waits_of, could_go_on));
  });
}

}  // namespace warptape::diagnosis
