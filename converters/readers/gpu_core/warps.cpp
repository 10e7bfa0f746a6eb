#include "readers/gpu_core/warps.hpp"

#include <bit>

#include "readers/gpu_core/device_code.hpp"
#include "readers/gpu_core/nccl_work.hpp"

namespace warptape::readers::core {
namespace {

using model::WarpFault;
using Frames = std::vector<model::DeviceFrame>;

constexpr uint32_t kLanes = 32;

/// The codes are those of CUDBGException_t, with the ones that only older drivers report.
WarpFault fault_of_code(uint32_t exception) {
  switch (exception) {
    case 0:
    case UINT32_MAX: return WarpFault::none;
    case 1:
    case 5:
    case 7:
    case 10:
    case 14:
    case 17:
    case 29:
    case 30: return WarpFault::illegal_address;
    case 6:
    case 11: return WarpFault::misaligned_address;
    case 4:
    case 8:
    case 23:
    case 24:
    case 25:
    case 26:
    case 27:
    case 28: return WarpFault::illegal_instruction;
    case 2:
    case 3:
    case 9:
    case 33:
    case 35: return WarpFault::stack_overflow;
    case 12: return WarpFault::assertion;
    default: return WarpFault::other;
  }
}

class DeviceReader {
 public:
  DeviceReader(const Tables& tables, const Table& devices, uint32_t row, model::GpuCore& core, size_t& kept_bytes)
      : tables_(tables),
        device_(devices.row<DeviceRow>(row).id),
        sms_(tables.find(SectionType::sms, devices, row)),
        code_(tables, tables.find(SectionType::contexts, devices, row)),
        core_(core),
        kept_bytes_(kept_bytes) {
    const Table grids = tables.find(SectionType::grids, devices, row);
    for (uint32_t index = 0; index < grids.size(); ++index)
      grids_[grids.row<GridRow>(index).id] = grids.row<GridRow>(index);
  }

  uint64_t read() {
    for (uint32_t index = 0; index < sms_.size(); ++index) {
      const auto sm = sms_.row<SmRow>(index);
      const std::optional<uint32_t> sm_id = tables_.knows_sms() ? std::optional(sm.id) : std::nullopt;
      const Table blocks = tables_.find(SectionType::blocks, sms_, index);
      bool has_fault = false;
      for (uint32_t block = 0; block < blocks.size(); ++block) {
        std::vector<BlockWarp> warps = warps_of(sm_id, blocks, block);
        describe_nccl_work(warps);
        for (auto& [id, state] : warps) {
          has_fault = has_fault || state.fault != WarpFault::none;
          keep(std::move(state), id);
        }
      }
      if (sm_id && !has_fault && fault_of_code(sm.exception) != WarpFault::none) keep_exited_warp(sm);
    }
    return unread_;
  }

 private:
  std::vector<BlockWarp> warps_of(std::optional<uint32_t> sm, const Table& blocks, uint32_t row) {
    constexpr uint32_t kMaxWarpsInBlock = 64;
    const auto block = blocks.row<BlockRow>(row);
    const auto grid = grids_.find(block.grid);
    const Table warps = tables_.find(SectionType::warps, blocks, row);
    if (grid == grids_.end() || warps.size() > kMaxWarpsInBlock) {
      unread_ += warps.size();
      return {};
    }
    std::vector<BlockWarp> found;
    for (uint32_t index = 0; index < warps.size(); ++index) {
      const auto warp = warps.row<WarpRow>(index);
      if (warp.valid_lanes == 0) continue;
      if (std::optional<BlockWarp> read =
              read_warp(grid->second, warp, tables_.find(SectionType::lanes, warps, index))) {
        read->id = {device_, sm, block.index, read->id.warp};
        found.push_back(std::move(*read));
      } else {
        ++unread_;
      }
    }
    return found;
  }

  /// Nothing if one of its lanes is missing, or a lane's calls were cut off.
  std::optional<BlockWarp> read_warp(const GridRow& grid, const WarpRow& warp, const Table& lanes) {
    BlockWarp read{.state = {.kernel = code_.frames_at(grid.entry_address, grid.module).back().function}};
    // The key begins with whether the lanes are free of a fault.
    std::map<std::pair<bool, std::vector<uint64_t>>, uint32_t> by_addresses;
    uint32_t missing = warp.valid_lanes;
    for (uint32_t index = 0; index < std::min(lanes.size(), kLanes); ++index) {
      const auto lane = lanes.row<LaneRow>(index);
      const uint32_t bit = lane.lane < kLanes ? 1U << lane.lane : 0;
      const Table calls = lane.call_depth != 0 ? tables_.find(SectionType::call_stack, lanes, index) : Table();
      if ((missing & bit) == 0 || (tables_.is_cut() && calls.size() < lane.call_depth)) continue;
      missing &= ~bit;
      read.id.warp =
          (lane.thread[0] + grid.block_size[0] * (lane.thread[1] + grid.block_size[1] * lane.thread[2])) / kLanes;
      WarpFault fault = fault_of_code(lane.exception);
      const bool is_precise = fault != WarpFault::none && warp.has_error_address != 0;
      if (fault != WarpFault::none) read.state.is_fault_imprecise = !is_precise;
      if (fault == WarpFault::none && warp.is_at_breakpoint != 0 && (warp.active_lanes & bit) != 0)
        fault = WarpFault::trap;
      if (fault != WarpFault::none && (read.state.fault == WarpFault::none || fault != WarpFault::trap))
        read.state.fault = fault;
      by_addresses[{fault == WarpFault::none,
                    addresses_of(is_precise ? warp.error_address : lane.address, lane.call_depth, calls)}] |= bit;
    }
    if (missing != 0) return std::nullopt;

    std::map<std::pair<bool, Frames>, uint32_t> by_frames;
    for (const auto& [key, mask] : by_addresses) by_frames[{key.first, frames_of(key.second, grid.module)}] |= mask;
    std::map<std::tuple<bool, int, uint32_t>, const Frames*> in_order;
    for (const auto& [key, mask] : by_frames) in_order[{key.first, std::popcount(mask), mask}] = &key.second;
    for (const auto& [key, frames] : in_order) read.state.lane_groups.push_back({std::get<2>(key), *frames});
    return read;
  }

  /// The lane's own, and then those of the calls that it is in.
  static std::vector<uint64_t> addresses_of(uint64_t own, uint32_t depth, const Table& calls) {
    constexpr uint32_t kMaxCalls = 32;
    std::vector<uint64_t> addresses(1 + std::min(depth, kMaxCalls));
    addresses.front() = own;
    for (uint32_t index = 0; index < calls.size(); ++index) {
      if (const auto call = calls.row<CallRow>(index); call.level < addresses.size() - 1)
        addresses[1 + call.level] = call.return_address;
    }
    addresses.erase(std::find(addresses.begin() + 1, addresses.end(), 0), addresses.end());
    return addresses;
  }

  Frames frames_of(const std::vector<uint64_t>& addresses, uint64_t module) {
    constexpr size_t kMaxFrames = 64;
    constexpr uint64_t kInstructionBytes = 16;
    Frames frames;
    for (size_t level = 0; level < addresses.size() && frames.size() < kMaxFrames; ++level) {
      // A return address is that of the instruction after the call.
      const Frames& own = code_.frames_at(addresses[level] - (level != 0 ? kInstructionBytes : 0), module);
      frames.insert(frames.end(), own.begin(), own.end());
    }
    return frames;
  }

  void keep_exited_warp(const SmRow& sm) {
    const Frames frames = sm.has_error_address != 0 ? code_.frames_at(sm.error_address, 0) : Frames(1);
    keep({frames.back().function, fault_of_code(sm.exception), sm.has_error_address == 0, {{0, frames}}},
         {.device = device_, .sm = sm.id, .has_exited = true});
  }

  void keep(model::WarpState state, const model::WarpId& id) {
    constexpr size_t kMaxKeptBytes = size_t{256} << 20;
    const auto [place, is_new] = core_.warps.try_emplace(std::move(state));
    place->second.push_back(id);
    kept_bytes_ += sizeof id;
    for (size_t group = 0; is_new && group < place->first.lane_groups.size(); ++group) {
      for (const model::DeviceFrame& frame : place->first.lane_groups[group].frames)
        kept_bytes_ += sizeof frame + frame.function.size() + frame.file.size();
    }
    if (kept_bytes_ > kMaxKeptBytes) throw std::runtime_error("its warps' stacks take over 256 MiB");
  }

  const Tables& tables_;
  uint32_t device_;
  Table sms_;
  DeviceCode code_;
  std::map<uint64_t, GridRow> grids_;
  model::GpuCore& core_;
  size_t& kept_bytes_;
  uint64_t unread_ = 0;
};

}  // namespace

uint64_t read_warps(const Tables& tables, model::GpuCore& core) {
  const Table devices = tables.find(SectionType::devices);
  if (devices.size() == 0)
    throw std::runtime_error(tables.is_cut() ? "it is cut short before its list of GPUs" : "it lists no GPU");
  uint64_t unread = 0;
  size_t kept_bytes = 0;
  for (uint32_t row = 0; row < devices.size(); ++row)
    unread += DeviceReader(tables, devices, row, core, kept_bytes).read();
  return unread;
}

}  // namespace warptape::readers::core
