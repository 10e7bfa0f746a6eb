// Nothing was found, but some faults would not show in this evidence. Each note names one, and what would show it.
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "diagnosis/rule_table.hpp"

namespace warptape::diagnosis::rules {
namespace {

/// Whether the library has finished collectives in the group that could show who was late, and none has this time. One
/// member stands for all.
bool lacks_times(const GroupEvidence& group, model::Library library, float HistoryEntry::* time) {
  const auto member = std::ranges::find_if(group.members, [](const Member& each) { return each.series >= 0; });
  if (group.members.size() < 2 || member == group.members.end()) return false;
  const RankHistory& history = member->evidence->history;
  if (history.all_series[member->series].library != library) return false;
  bool can_compare = false;
  for (const HistoryEntry& entry : history.entries) {
    if (entry.series != member->series || !entry.is_finished() || !can_show_lateness(history.call_of(entry))) continue;
    if (entry.*time >= 0) return false;
    // A group's first collective is not compared.
    can_compare = can_compare || entry.sequence > 1;
  }
  return can_compare;
}

bool is_on_one_host(const GroupEvidence& group) {
  std::set<std::string_view> hosts;
  for (const Member& member : group.members) {
    if (member.evidence != nullptr) hosts.insert(member.evidence->process.host);
  }
  return hosts.size() == 1 && !hosts.begin()->empty();
}

bool may_lack_highest_ranks(const Evidence& evidence) {
  const auto is_bare_gloo = [](const RankEvidence& rank) {
    return !rank.process.is_recorded && std::ranges::any_of(rank.history.all_series, [](const Series& series) {
      return series.library == model::Library::gloo;
    });
  };
  return std::ranges::any_of(std::views::values(evidence.ranks), is_bare_gloo) &&
         std::ranges::none_of(std::views::values(evidence.notes),
                              [](const model::GroupNote& note) { return note.members || note.size != 0; });
}

}  // namespace

void blind_spots(const Facts& facts, Conclusions& conclusions) {
  const Evidence& evidence = facts.evidence();
  const auto hides_slow_gpu = [&](const GroupEvidence& group) {
    return lacks_times(group, model::Library::nccl, &HistoryEntry::duration_ns);
  };
  const auto hides_steady_delay = [&](const GroupEvidence& group) {
    return lacks_times(group, model::Library::gloo, &HistoryEntry::seen_after_ns) && !is_on_one_host(group);
  };
  if (std::ranges::any_of(evidence.groups, hides_slow_gpu) && !facts.lateness_at_hand().has_device_waits) {
    conclusions.add_note("a slow GPU cannot be ruled out: some groups' collectives have no durations",
                         "set TORCH_NCCL_ENABLE_TIMING=1, or run `warptape record` without --flight");
  }
  if (std::ranges::any_of(evidence.groups, hides_steady_delay)) {
    conclusions.add_note(
        "a rank that is late for every call cannot be ruled out: it would look like a host whose clock is ahead",
        "use PyTorch 2.16 or later, whose Gloo says when a collective ends");
  }
  if (may_lack_highest_ranks(evidence)) {
    conclusions.add_note(
        fmt::format("Gloo's dumps do not say how many ranks the job had, so a rank above {} may be missing",
                    *evidence.world.rbegin()),
        "check that each rank has left a dump");
  }
}

}  // namespace warptape::diagnosis::rules
