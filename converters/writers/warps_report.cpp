#include "writers/warps_report.hpp"

#include <fmt/format.h>

#include <climits>
#include <ranges>

#include "analysis/warp_text.hpp"
#include "model/ranges.hpp"
#include "writers/table.hpp"

namespace warptape::writers {
namespace {

std::set<int> lanes_in(uint32_t mask) {
  std::set<int> lanes;
  for (int lane = 0; lane < 32; ++lane) {
    if ((mask >> lane & 1) != 0) lanes.insert(lane);
  }
  return lanes;
}

std::string_view nccl_wait_of(const model::NcclWork& work) {
  if (work.waits_to_receive) return work.waits_to_send ? "both" : "receive";
  return work.waits_to_send ? "send" : "";
}

std::string nccl_work_text(const analysis::WarpGroup& group, const model::NcclWork& work) {
  std::set<int> channels;
  for (const analysis::CoreWarp& warp : group.warps) channels.insert(static_cast<int>(warp.id.block[0] & INT_MAX));
  const std::string_view wait = nccl_wait_of(work);
  return fmt::format("NCCL {}{}, {} of the launch{}{}", work.collective,
                     work.algorithm.empty() ? "" : fmt::format(" ({}, {})", work.algorithm, work.protocol),
                     model::numbers_text("channel", channels), wait.empty() ? "" : ": waits to ",
                     wait == "both" ? "receive and to send" : wait);
}

/// Empty if the first warp's origin is that of all.
std::string origins_text(const analysis::WarpGroup& group) {
  std::set<std::string_view> unranked;
  for (const analysis::CoreWarp& warp : group.warps) {
    if (!warp.origin.rank) unranked.insert(warp.origin.file_name);
  }
  const std::set<int> ranks = group.ranks();
  if (ranks.size() + unranked.size() <= 1) return "";
  if (unranked.empty()) return ", in " + model::ranks_text(ranks);
  return fmt::format(", in {} core dumps", ranks.size() + unranked.size());
}

std::string warp_group_text(const analysis::WarpGroup& group) {
  constexpr size_t kMaxLaneGroups = 4;
  const model::WarpState& state = group.state;
  const analysis::CoreWarp& first = group.warps.front();
  std::string text;
  const auto add = [&](const std::string& line) { text += printable(line) + '\n'; };
  add(fmt::format(
      "{}{}, {}: {}{}", describe(first.origin), first.id.device != 0 ? fmt::format(", GPU {}", first.id.device) : "",
      state.kernel.empty() ? "an unknown kernel" : state.kernel, analysis::describe(first.id),
      group.warps.size() == 1 ? "" : fmt::format(" and {} more{}", group.warps.size() - 1, origins_text(group))));
  if (state.fault != model::WarpFault::none)
    add(fmt::format("    {}{}", analysis::describe(state.fault),
                    state.is_fault_imprecise ? ", at or before this place" : ""));
  if (state.nccl) add("    " + nccl_work_text(group, *state.nccl));
  const bool has_diverged = state.lane_groups.size() > 1;
  for (const auto& [lanes, frames] : state.lane_groups | std::views::take(kMaxLaneGroups)) {
    if (has_diverged) add("    " + model::numbers_text("lane", lanes_in(lanes)) + ':');
    for (const model::DeviceFrame& frame : frames)
      add(fmt::format("    {}{} {}", has_diverged ? "    " : "", &frame == frames.data() ? "in" : "from",
                      analysis::describe(frame)));
  }
  if (state.lane_groups.size() > kMaxLaneGroups)
    add(fmt::format("    and lanes at {} more places", state.lane_groups.size() - kMaxLaneGroups));
  return text;
}

nlohmann::ordered_json lane_group_json(const model::LaneGroup& group) {
  nlohmann::ordered_json item = {{"lanes", lanes_in(group.lanes)}};
  for (const auto& [function, file, line, offset] : group.frames) {
    nlohmann::ordered_json& frame = item["frames"].emplace_back(nlohmann::ordered_json{{"function", function}});
    if (!file.empty()) frame.update({{"file", file}, {"line", line}});
    if (offset) frame["offset"] = *offset;
  }
  return item;
}

nlohmann::ordered_json warp_json(const analysis::CoreWarp& warp) {
  const auto& [origin, id] = warp;
  nlohmann::ordered_json item = {
      {"rank", origin.rank ? nlohmann::ordered_json(*origin.rank) : nlohmann::ordered_json()},
      {"core", origin.file_name},
      {"gpu", id.device},
      {"sm", id.sm ? nlohmann::ordered_json(*id.sm) : nlohmann::ordered_json()}};
  if (!id.has_exited) item.update({{"block", id.block}, {"warp", id.warp}});
  return item;
}

}  // namespace

std::string warps_text(const analysis::WarpGroups& warps, size_t most) {
  std::string text;
  for (const analysis::WarpGroup& group : warps.groups | std::views::take(most)) text += warp_group_text(group);
  if (warps.groups.size() > most)
    text += fmt::format("and {} more groups of warps; --json lists all\n", warps.groups.size() - most);
  for (const analysis::CoreOrigin& origin : warps.empty_cores | std::views::take(most))
    text += printable(describe(origin) + ": its core dump shows no running warp") + '\n';
  return text;
}

nlohmann::ordered_json json_of(const analysis::WarpGroups& warps) {
  auto list = nlohmann::ordered_json::array();
  for (const auto& [state, members] : warps.groups) {
    nlohmann::ordered_json& item = list.emplace_back(nlohmann::ordered_json{{"kernel", state.kernel}});
    if (state.fault != model::WarpFault::none) {
      item["fault"] = model::kWarpFaultNames.at(static_cast<size_t>(state.fault));
      item["fault_is_precise"] = !state.is_fault_imprecise;
    }
    if (const auto& work = state.nccl) {
      item["nccl"] = {{"collective", work->collective},
                      {"algorithm", work->algorithm},
                      {"protocol", work->protocol},
                      {"waits_to", nccl_wait_of(*work)}};
    }
    for (const model::LaneGroup& group : state.lane_groups) item["places"].push_back(lane_group_json(group));
    for (const analysis::CoreWarp& warp : members) item["warps"].push_back(warp_json(warp));
  }
  return list;
}

}  // namespace warptape::writers
