// Damage and loss that a command works around, counts and reports. The table in problems.cpp describes each kind.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace warptape::model {

/// To add one, add its row to the table in problems.cpp. The test that checks the manual's list prints the new list.
enum class Problem : uint8_t {
  activity_gaps,
  activity_interrupted,
  activity_lost,
  activity_unfinished,
  activity_without_call,
  captures_full,
  captures_not_closed,
  channel_times_stale,
  channels_cut,
  channels_full,
  channels_not_in_dump,
  channels_refused,
  clocks_aligned_by_order,
  clocks_contradicted,
  collectives_not_matched,
  cuts_not_named,
  damaged_chunks,
  damaged_inputs,
  damaged_records,
  devices_without_clock,
  duplicate_inputs,
  events_lost,
  events_past_limit,
  events_with_colliding_names,
  events_without_names,
  events_without_sync,
  inputs_without_date,
  inputs_without_rank,
  kernels_overrun,
  last_moments_only,
  launches_in_doubt,
  launches_skipped,
  launches_summed,
  lean_times_in_doubt,
  names_dropped,
  notes_dropped,
  npkit_buffers_full,
  npkit_files_missing,
  npkit_gpu_rate_doubtful,
  npkit_ids_unknown,
  npkit_ranks_with_only_sync_events,
  npkit_ranks_without_gpu_events,
  npkit_ranks_without_records,
  npkit_records_of_other_size,
  pairs_in_doubt,
  picks_outside_table,
  proxy_operations_lost,
  ranges_without_names,
  ranks_do_not_overlap,
  records_overwritten,
  rings_not_read,
  scopes_outliving_channel,
  several_runs,
  skips_not_named,
  span_begins_lost,
  span_ends_lost,
  times_out_of_order,
  too_many_open_spans,
  totals_in_doubt,
  tracing_switched_off,
  unknown_launches,
  unknown_records,
  unreadable_inputs,
  count_  ///< The number of kinds.
};
constexpr size_t kProblemCount = static_cast<size_t>(Problem::count_);

/// From the most severe.
enum class Severity : uint8_t {
  loss,   ///< Data are missing from the output.
  doubt,  ///< The data are there, but their times, names or links may be wrong.
  notice  ///< Only labels or decoration are missing, or the input never had the data.
};

struct ProblemInfo {
  Problem id;
  std::string_view name;  ///< In JSON, in traces and in captures.
  Severity severity;
  std::string_view counts;  ///< What is counted, in Markdown, for docs/traces.md.
  std::string_view advice;  ///< The text of the warning: the effect, and the remedy if there is one.
};

/// In the order of `Problem`.
std::span<const ProblemInfo> problem_table();
std::string_view name_of(Problem problem);
std::string_view name_of(Severity severity);
/// Null for a name that this version does not know.
const ProblemInfo* find_problem(std::string_view name);

/// How often each problem occurred.
class Problems {
 public:
  /// The form in which counts are stored in captures, written as JSON and sent between processes.
  using ByName = std::map<std::string, uint64_t>;

  uint64_t& operator[](Problem problem) { return counts_.at(static_cast<size_t>(problem)); }
  uint64_t operator[](Problem problem) const { return counts_.at(static_cast<size_t>(problem)); }

  Problems& operator+=(const Problems& other);
  /// Names that a later version wrote are kept too, and `by_name` returns them.
  template <class Count>
  Problems& operator+=(const std::map<std::string, Count>& counts) {
    for (const auto& [name, count] : counts) add(name, count);
    return *this;
  }

  /// Leaves out counts of zero.
  [[nodiscard]] ByName by_name() const;
  [[nodiscard]] uint64_t total() const;
  [[nodiscard]] bool empty() const { return by_name().empty(); }

 private:
  void add(const std::string& name, uint64_t count);

  std::array<uint64_t, kProblemCount> counts_{};
  ByName unknown_;
};

}  // namespace warptape::model
