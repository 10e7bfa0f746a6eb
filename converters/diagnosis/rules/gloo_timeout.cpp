// Gloo marks a collective that timed out as finished. So if some ranks' dumps end with a finished collective that
// another member never called, it probably timed out. Dumps of different moments look the same, so nobody is blamed.
#include <fmt/format.h>

#include <ranges>

#include "diagnosis/end_text.hpp"
#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {
namespace {

/// Null unless the member's dump is complete, and has a Gloo collective of the group.
const HistoryEntry* last_gloo_call(const Member& member) {
  if (member.series < 0 || member.evidence->history.is_cut ||
      member.evidence->history.all_series[member.series].library != model::Library::gloo)
    return nullptr;
  for (const HistoryEntry& entry : std::views::reverse(member.evidence->history.entries)) {
    if (entry.series == member.series && !entry.is_p2p) return &entry;
  }
  return nullptr;
}

}  // namespace

void gloo_timeout(const Facts& facts, Conclusions& conclusions) {
  const Evidence& evidence = facts.evidence();
  for (const GroupEvidence& group : evidence.groups) {
    std::map<uint32_t, std::set<int>> ranks_by_last;
    for (const Member& member : group.members) {
      if (const HistoryEntry* const last = last_gloo_call(member)) ranks_by_last[last->sequence].insert(member.rank);
    }
    if (ranks_by_last.size() != 2 || ranks_by_last.begin()->first + 1 != ranks_by_last.rbegin()->first) continue;
    const auto& [number, ahead] = *ranks_by_last.rbegin();
    const RankEvidence& rank = evidence.ranks.at(*ahead.begin());
    const HistoryEntry& entry = rank.history.entries.back();
    // PyTorch's recorder hook, which hides starts, leaves a collective that timed out unfinished.
    if (&evidence.groups[rank.group_of_series[entry.series]] != &group || !entry.is_finished() || entry.hides_start ||
        !rank.history.call_of(entry).synchronizes() || rank.process.was_told_to_end_by(entry.arrived))
      continue;
    const Subject subject(evidence, rank, entry);
    Finding& finding = conclusions.add(
        {.kind = Finding::Kind::unexplained,
         .suspects = ranks_by_last.begin()->second,
         .summary =
             fmt::format("{} never made {}, with which the dumps of {} end",
                         model::ranks_text(ranks_by_last.begin()->second), subject.text(), model::ranks_text(ahead)),
         .subject = subject,
         .waiting = ahead,
         .advice =
             "Gloo marks a collective that timed out as finished; if it did, the rank that never made it is at fault"});
    const RankEvidence& behind = evidence.ranks.at(*finding.suspects.begin());
    if (behind.process.end.kind != model::ProcessEnd::Kind::unknown)
      finding.summary += fmt::format("; rank {} {}", behind.rank, end_text(behind.process.end));
  }
}

}  // namespace warptape::diagnosis::rules
