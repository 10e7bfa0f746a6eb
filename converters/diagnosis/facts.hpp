// What the rules may ask about a job. A fact blames nobody, and does not depend on what any rule has concluded.
#pragma once

#include <functional>

#include "diagnosis/finding.hpp"
#include "diagnosis/job_stop.hpp"
#include "diagnosis/lateness.hpp"
#include "diagnosis/mismatches.hpp"
#include "diagnosis/wait_graph.hpp"

namespace warptape::diagnosis {

/// The queries that read the events of the job's captures. They are slow, so they run only if a rule needs them.
struct EventQueries {
  std::function<analysis::OpenScopes()> find_open_scopes;
  /// Sets the entries' `waited_ns` from the kernels' wait scopes. Returns whether it found any.
  std::function<bool()> measure_device_waits;
  /// The most severe finding about another attempt of the job, if it has any.
  std::function<std::optional<Finding>(int attempt)> judge_attempt;
};

/// What the ranks' instrumented kernels were doing at the dump, judged by each channel's innermost open scope.
struct KernelStates {
  std::set<int> busy;      ///< A channel of these ranks has long been in a scope that is not a wait.
  std::set<int> spinning;  ///< A channel of these ranks is in a wait.
};

/// Each fact is computed when it is first asked for, and then kept.
class Facts {
 public:
  Facts(const Evidence& evidence, EventQueries queries) : evidence_(evidence), queries_(std::move(queries)) {}

  [[nodiscard]] const Evidence& evidence() const { return evidence_; }
  /// Whether some rank's process has failed.
  [[nodiscard]] bool has_dead_rank() const;
  /// Whether the rank had waited past the hang threshold when its process ended.
  [[nodiscard]] bool ended_after_long_wait(const RankEvidence& rank) const;
  /// The ranks that are waited for, and are not seen to wait themselves.
  [[nodiscard]] std::set<int> awaited_idle_ranks() const;
  [[nodiscard]] const WaitGraph& graph() const;
  [[nodiscard]] const JobStop& stop() const;
  [[nodiscard]] const Mismatches& mismatches() const;
  /// Empty if no rank waits, has died or has left a GPU core dump.
  [[nodiscard]] const analysis::OpenScopes& open_scopes() const;
  [[nodiscard]] const KernelStates& kernels() const;
  /// Uses the kernels' wait scopes where the captures have them.
  [[nodiscard]] const Lateness& lateness() const;
  /// Returns `lateness()` if that has been computed. Otherwise it uses the entries alone, and reads no events.
  [[nodiscard]] const Lateness& lateness_at_hand() const;

  /// As EventQueries::judge_attempt.
  [[nodiscard]] std::optional<Finding> first_finding_of(int attempt) const {
    return queries_.judge_attempt ? queries_.judge_attempt(attempt) : std::nullopt;
  }

  /// A wait that is shorter than this is no sign of a hang.
  [[nodiscard]] int64_t hang_threshold_ns() const;
  /// Whether the wait is known to have timed out, or to have lasted past the threshold.
  [[nodiscard]] bool is_overdue(const Wait& wait) const;
  /// Whether the wait is overdue, or is of unknown age in a job that shows no sign of running.
  [[nodiscard]] bool is_hung(const Wait& wait) const;
  /// Whether the members disagree on this operation, or all that wait in it are at fault for a mismatch in its group.
  [[nodiscard]] bool is_mismatched(const Wait& wait) const;

  /// Whether a call in the log may be the wait's operation. Not every line names its group.
  [[nodiscard]] bool is_same_call(const Wait& wait, const model::LoggedCall& call) const {
    return call.sequence == wait.entry->sequence &&
           (call.group.name.empty() || call.group.name == evidence_.groups[wait.group].name);
  }

  [[nodiscard]] Subject subject_of(const Wait& wait) const { return {evidence_, *wait.rank, *wait.entry}; }

 private:
  [[nodiscard]] bool may_be_running() const;

  const Evidence& evidence_;
  EventQueries queries_;
  mutable std::optional<WaitGraph> graph_;
  mutable std::optional<JobStop> stop_;
  mutable std::optional<Mismatches> mismatches_;
  mutable std::optional<analysis::OpenScopes> open_scopes_;
  mutable std::optional<KernelStates> kernels_;
  mutable std::optional<Lateness> lateness_;
  mutable std::optional<int64_t> hang_threshold_ns_;
  mutable std::optional<bool> may_be_running_;
};

}  // namespace warptape::diagnosis
