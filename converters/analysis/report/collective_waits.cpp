#include "analysis/report/collective_waits.hpp"

#include <algorithm>

namespace warptape::analysis {

// The ranks finish together, so the one with the shortest part came last. Lengths need no common clock.
void find_collective_waits(const timeline::Timeline& timeline, CollectiveReport& report) {
  using timeline::MatchedPart;
  const timeline::Filter& filter = timeline.filter();
  const auto length_of = [](const MatchedPart& part) { return static_cast<double>(part.end - part.start); };
  const auto is_wanted = [&](const MatchedPart& part) {
    return filter.wants_rank(part.rank) &&
           filter.time.meets(part.start - timeline.start(), part.end - timeline.start());
  };
  const timeline::Matches matches = timeline.matches();
  matches.for_each([&](std::span<MatchedPart> parts) {
    if (!model::synchronizes(parts.front().operation) || std::ranges::none_of(parts, is_wanted)) return;
    const MatchedPart& last = *std::ranges::min_element(parts, {}, length_of);
    const auto meets_last = [&](const MatchedPart& part) { return part.start <= last.end && last.start <= part.end; };
    const bool is_doubtful = last.numbering == model::Numbering::counted &&
                             !(matches.order_agrees(parts) && std::ranges::all_of(parts, meets_last));
    if (is_doubtful || !std::ranges::all_of(parts, &MatchedPart::has_length)) {
      ++report.unmeasured;
      return;
    }
    ++report.matched;
    // A rank that the inputs lack may have been later still.
    report.waits.is_partial |= parts.size() < last.group_size;
    for (const MatchedPart& part : parts) {
      if (!is_wanted(part)) continue;
      report.matched_ns += length_of(part);
      if (part.rank != last.rank) report.waits.add(part.rank, last.rank, length_of(part) - length_of(last));
    }
  });
  report.waits.is_partial |= report.unmeasured != 0 || !report.unfinished_ranks.empty();
}

}  // namespace warptape::analysis
