#include "diagnosis/stack_groups.hpp"

#include <algorithm>
#include <ranges>

namespace warptape::diagnosis {

const model::ProcessStacks* current_stacks_of(const RankEvidence& rank) {
  const RankProcess& process = rank.process;
  const std::vector<HistoryEntry>& entries = rank.history.entries;
  const bool has_left = process.end.is_normal() || process.end.kind == model::ProcessEnd::Kind::exception;
  if (!process.stacks || has_left || (!entries.empty() && entries.back().arrived > process.stacks->time))
    return nullptr;
  return &*process.stacks;
}

std::vector<StackGroup> group_stacks(const Evidence& evidence) {
  std::vector<StackGroup> groups;
  std::map<std::pair<std::string_view, std::string_view>, size_t> places;
  const model::Time went_on_until = evidence.went_on_until();
  for (const auto& [rank, own] : evidence.ranks) {
    const model::ProcessStacks* const stacks = current_stacks_of(own);
    // A killed rank saves nothing at its end, so its own entries cannot show that it went on after these stacks.
    if (stacks == nullptr || (own.process.end.kind == model::ProcessEnd::Kind::killed && stacks->time < went_on_until))
      continue;
    std::pair<std::string_view, std::string_view> key(*stacks->threads.front().stack, "");
    if (stacks->activity == model::Activity::waits_for_worker && stacks->busy_worker >= 0)
      key.second = *stacks->workers.at(stacks->busy_worker).stack;
    const auto [place, is_new] = places.try_emplace(key, groups.size());
    if (is_new) groups.push_back({{}, *stacks});
    groups[place->second].ranks.insert(rank);
  }
  std::ranges::stable_sort(groups, {}, [](const StackGroup& group) { return group.ranks.size(); });
  return groups;
}

std::string users_frame_in(const std::string& stack) {
  std::string first;
  for (const auto part : std::views::split(stack, '\n')) {
    std::string frame(part.begin(), part.end());
    const auto has = [&](const char* word) { return frame.find(word) != std::string::npos; };
    if (std::ranges::none_of(std::array{"/torch/", "/lib/python", "(<frozen ", "(<string>:", "warptape::", "c10d::"},
                             has))
      return frame;
    if (first.empty() && !has("/torch/")) first = frame;
  }
  return first.empty() ? stack.substr(0, stack.find('\n')) : first;
}

}  // namespace warptape::diagnosis
