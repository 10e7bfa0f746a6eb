#include "readers/flight_recorder_state.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "readers/format.hpp"

namespace warptape::readers {
namespace {

using enum DumpedEntry::Key;

template <class Number>
Number number_in(std::string_view text, Number otherwise) {
  std::from_chars(text.data(), text.data() + text.size(), otherwise);
  return otherwise;
}

}  // namespace

// PyTorch looks at an entry only when it retires it and when it dumps. So the times in an entry that is not retired are
// those of the dump, whose time is written nowhere else.
void RecorderStateReader::note_times(const DumpedEntry& entry) {
  const model::Time started = valid_time(entry[time_discovered_started_ns].integer()).value_or(0);
  const model::Time completed = entry.seen_completed.value_or(0);
  state_.last_time = std::max({state_.last_time, entry.created, started, completed});
  const int64_t limit_ms = std::clamp<int64_t>(entry[timeout_ms].integer().value_or(0), 0, 1LL << 40);
  state_.timeout_ns = std::max(state_.timeout_ns, limit_ms * 1'000'000);
  if (entry[retired].is_true()) {
    retires_ = true;
    discovers_late_ = discovers_late_ || (started != 0 && completed - started < entry.duration_ns.value_or(0) / 2);
  } else if (entry[retired]) {
    state_.dumped_at = std::max(state_.dumped_at, completed);
    seen_running_ = std::max(seen_running_, started);
  }
}

bool RecorderStateReader::add(const DumpedEntry& entry) {
  const std::optional<int64_t> record = entry[record_id].integer();
  if (!std::exchange(has_entries_, true)) state_.is_whole = record == 0;
  const bool follows_gap = record && next_record_ && record > next_record_;
  if (follows_gap) state_.is_whole = false;
  next_record_ = record && record < INT64_MAX ? std::optional(*record + 1) : std::nullopt;
  note_times(entry);
  if (entry.is_from_hook) {
    const auto local_id = static_cast<int>(entry[pg_id].integer().value_or(-1));
    bool& is_plain = counts_by_op_id_.try_emplace(local_id, true).first->second;
    is_plain = is_plain && entry[p2p_seq_id].integer().value_or(0) == 0 &&
               entry[op_id].integer() == static_cast<int64_t>(entry.sequence - 1);
  }
  return follows_gap;
}

void RecorderStateReader::add_group(const DumpedEntry& entry, const model::CallSite& site) {
  const auto local_id = static_cast<int>(entry[pg_id].integer().value_or(-1));
  if (local_id >= 0) state_.local_ids.try_emplace({site.group.string(), site.call.back_end}, local_id);
}

// An `op_id` starts at 0, and also counts sends, receives and calls that were captured into a graph.
void RecorderStateReader::read_statuses(Json statuses) {
  for (const auto& [id, status] : statuses.members()) {
    model::GroupStatus counts{number_in<int64_t>(status["last_enqueued_collective"].text(), -1),
                              number_in<int64_t>(status["last_completed_collective"].text(), -1)};
    if (const auto hooked = counts_by_op_id_.find(number_in(id, -1)); hooked != counts_by_op_id_.end()) {
      const auto sequence_of = [&](int64_t last) { return hooked->second && last < INT64_MAX ? last + 1 : -1; };
      counts = {sequence_of(counts.enqueued), sequence_of(counts.completed)};
    }
    state_.statuses[number_in(id, -1)] = counts;
  }
}

model::RecorderState RecorderStateReader::finish(Json root, bool is_cut) && {
  read_statuses(root["pg_status"]);
  if (!retires_) state_.dumped_at = 0;
  if (discovers_late_) state_.dumped_at = std::max(state_.dumped_at, seen_running_);
  state_.dumped_at = valid_time(root["warptape"]["time"].integer()).value_or(state_.dumped_at);
  state_.left_group_at = valid_time(root["warptape"]["left_group"].integer()).value_or(0);
  // A dump may be made without its entries.
  state_.is_cut = is_cut || (!has_entries_ && std::ranges::any_of(state_.statuses, [](const auto& each) {
                    return each.second.enqueued > std::max<int64_t>(each.second.completed, 0);
                  }));
  return std::move(state_);
}

}  // namespace warptape::readers
