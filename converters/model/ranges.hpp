// Ranks, folded for a reader.
#pragma once

#include <set>
#include <string>

namespace warptape::model {

/// Such as "rank 3" or "ranks 0-2, 5". After `most` ranges it only counts.
inline std::string ranks_text(const std::set<int>& ranks, size_t most = 12) {
  std::string text;
  for (auto next = ranks.begin(); next != ranks.end(); --most) {
    if (most == 0) return "ranks " + text + " and " + std::to_string(std::distance(next, ranks.end())) + " more";
    const int first = *next;
    int last = first;
    for (++next; next != ranks.end() && *next - 1 == last; ++next) last = *next;
    text += (text.empty() ? "" : ", ") + std::to_string(first) + (last == first ? "" : "-" + std::to_string(last));
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + text;
}

}  // namespace warptape::model
