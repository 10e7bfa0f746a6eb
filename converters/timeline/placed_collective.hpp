// The collectives of all sources together, on one clock.
#pragma once

#include <set>

#include "model/collective.hpp"
#include "model/paged_bytes.hpp"
#include "model/paged_vector.hpp"

namespace warptape::timeline {

/// A source's flow ids are moved to a range of their own, which starts here. Lower ids link the ranks.
inline uint64_t first_flow_of(size_t source) { return (uint64_t{source} + 1) << 32; }

struct PlacedCollective : model::Collective {
  static constexpr uint32_t kNone = UINT32_MAX;

  uint64_t own_details = 0;  ///< Their offset in JobCollectives::own_details.
  uint32_t own_details_size = 0;
  uint32_t source = 0;
  uint32_t index = 0;            ///< In JobCollectives::records.
  uint32_t next_joined = kNone;  ///< The records that were joined to this one form a list. It draws their flows.
  uint32_t library_call =
      kNone;                    ///< The first call that was joined to this flight entry. It shows that call's details.
  uint32_t flow_from_rank = 0;  ///< The flow from the rank that started before this one. Zero for none.
  uint32_t flow_to_rank = 0;
  int group_variant = 0;        ///< Tells apart the groups that share a name.
  bool is_hidden = false;       ///< It was joined to another record, or repeats one.
  bool has_call_times = false;  ///< It is a flight entry, and a library call has been joined to it.
  bool has_kernel = false;      ///< It is a library call, and a kernel has been joined to it.

  /// Applies `move` to each time that is known.
  template <class Move>
  void move_times(const Move& move) {
    for (model::Time* time : {&earliest_start, &start, &end}) *time = move(*time);
    if (created != 0) created = move(created);
    if (latest_end != model::kEndOfTime) latest_end = move(latest_end);
  }

  /// Takes the state from a record that knows better.
  void take_state(const model::Collective& other) {
    progress = other.progress;
    unfinished = other.unfinished;
    is_only_issued = false;
  }

  [[nodiscard]] std::pair<model::Time, uint32_t> key() const { return {start, index}; }
};

using Records = model::PagedVector<PlacedCollective>;

/// Hides the record `part`, and makes `owner` draw its flows.
inline void join_record(Records& records, uint32_t part, uint32_t owner) {
  uint32_t last = part;
  while (records[last].next_joined != PlacedCollective::kNone) last = records[last].next_joined;
  const uint32_t others = std::exchange(records.edit(owner).next_joined, part);
  records.edit(last).next_joined = others;
  records.edit(part).is_hidden = true;
}

/// An item of an index of the records, by rank and one of their times.
struct RankTime {
  using Key = std::pair<int, model::Time>;

  model::Time time;
  int rank;
  uint32_t index;

  [[nodiscard]] Key key() const { return {rank, time}; }
};

struct JobCollectives {
  Records records;  ///< Source by source. Once `shown` is filled, they are kept only if some were joined.
  Records shown;    ///< Those that are not hidden, with corrected times, in order of their starts.
  model::PagedBytes own_details;
  std::set<std::pair<int, bool>> tracks;  ///< Each rank, and whether the track is for times that are not exact.
};

}  // namespace warptape::timeline
