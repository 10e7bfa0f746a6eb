// Walks through a group's collectives, with each member's part in them.
#pragma once

#include <algorithm>

#include "diagnosis/evidence.hpp"

namespace warptape::diagnosis {

/// One member's entry for a collective.
struct Part {
  size_t member;  ///< An index in the group's members.
  RankEvidence* evidence;
  HistoryEntry* entry;
  /// The rank's entries since its previous collective of the group. `data()` is null if the history lacks that
  /// collective.
  std::span<const HistoryEntry> between;

  [[nodiscard]] const model::Call& call() const { return evidence->history.call_of(*entry); }
};

/// Calls `use(parts)` for each sequence number that some member has, in order.
template <class Use>
void for_each_collective(const GroupEvidence& group, const Use& use) {
  struct Cursor {
    Part part;
    HistoryEntry* end;
    int series;

    void seek(HistoryEntry* from) {
      while (from != end && (from->series != series || from->is_p2p)) ++from;
      part.entry = from;
    }
  };
  std::vector<Cursor> cursors;
  for (size_t index = 0; index < group.members.size(); ++index) {
    const Member& member = group.members[index];
    if (member.series < 0) continue;
    std::vector<HistoryEntry>& entries = member.evidence->history.entries;
    cursors.push_back({{index, member.evidence}, entries.data() + entries.size(), member.series});
    cursors.back().seek(entries.data());
  }
  for (std::vector<Part> parts;; parts.clear()) {
    std::erase_if(cursors, [](const Cursor& cursor) { return cursor.part.entry == cursor.end; });
    if (cursors.empty()) return;
    uint32_t next = UINT32_MAX;
    for (const Cursor& cursor : cursors) next = std::min(next, cursor.part.entry->sequence);
    for (Cursor& cursor : cursors) {
      if (cursor.part.entry->sequence != next) continue;
      parts.push_back(cursor.part);
      HistoryEntry* const after = cursor.part.entry + 1;
      cursor.seek(after);
      cursor.part.between = {after, cursor.part.entry};
    }
    use(std::span<const Part>(parts));
  }
}

/// Whether each rank waits for all others in the call.
inline bool can_show_lateness(const model::Call& call) {
  return call.synchronizes() || call.operation == model::Operation::all_to_all;
}

/// Whether the parts' times show who was late. A group's first collective is left out, because it also connects the
/// ranks.
inline bool is_comparable(std::span<const Part> parts) {
  return parts.size() > 1 && can_show_lateness(parts[0].call()) && std::ranges::all_of(parts, [](const Part& part) {
           return part.entry->is_finished() && part.between.data() != nullptr;
         });
}

/// Subtracts from each value the median of the other values. There must be at least two.
inline std::vector<float> above_the_others(std::vector<float> values) {
  std::vector<float> sorted = values;
  const auto middle = sorted.begin() + std::ssize(sorted) / 2;
  std::ranges::nth_element(sorted, middle);
  const float lower = *std::max_element(sorted.begin(), middle);
  for (float& value : values) value -= value < *middle ? *middle : lower;
  return values;
}

/// The other end of a send or a receive, or null if it cannot be identified.
inline const Member* peer_of(const RankEvidence& rank, const HistoryEntry& p2p, const Evidence& evidence) {
  const GroupEvidence& group = evidence.groups[rank.group_of_series[p2p.series]];
  const auto peer = static_cast<size_t>(rank.history.call_of(p2p).peer);
  return group.knows_order && peer < group.members.size() ? &group.members[peer] : nullptr;
}

}  // namespace warptape::diagnosis
