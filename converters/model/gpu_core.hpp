// Where a GPU's warps stood when its driver wrote a core dump.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "model/trace.hpp"

namespace warptape::model {

struct DeviceFrame {
  std::string function;  ///< Without template arguments and parameters. Empty if no module has this address.
  std::string file;      ///< Empty without line information.
  int line = 0;
  /// From the function's start. It is left out where something else gives the place, so that the warps in one loop are
  /// equal.
  std::optional<uint64_t> offset;

  auto operator<=>(const DeviceFrame&) const = default;
};

/// The lanes of a warp that stand at one place.
struct LaneGroup {
  uint32_t lanes = 0;               ///< A mask.
  std::vector<DeviceFrame> frames;  ///< From the innermost, with the inlined functions. Never empty.

  auto operator<=>(const LaneGroup&) const = default;
};

enum class WarpFault : uint8_t {
  none,
  illegal_address,
  misaligned_address,
  illegal_instruction,
  stack_overflow,
  assertion,
  trap,
  other
};
constexpr std::array<std::string_view, 8> kWarpFaultNames = {
    "none", "illegal_address", "misaligned_address", "illegal_instruction", "stack_overflow", "assertion", "trap",
    "other"};

/// What a warp of NCCL's own kernels is doing.
struct NcclWork {
  std::string collective;  ///< In NCCL's spelling, as are the next two.
  std::string algorithm;   ///< Empty for sends and receives.
  std::string protocol;
  bool waits_to_receive = false;  ///< Both are false if that cannot be told.
  bool waits_to_send = false;

  auto operator<=>(const NcclWork&) const = default;
};

struct WarpState {
  std::string kernel;
  WarpFault fault = WarpFault::none;
  /// The GPU did not say which instruction faulted, and the warp may have gone on from there.
  bool is_fault_imprecise = false;
  std::vector<LaneGroup> lane_groups;  ///< Those with a fault first, and then from the smallest. Never empty.
  std::optional<NcclWork> nccl;

  auto operator<=>(const WarpState&) const = default;
};

struct WarpId {
  uint32_t device = 0;
  std::optional<uint32_t> sm;  ///< A core that is cut short may not tell.
  std::array<uint32_t, 3> block{};
  uint32_t warp = 0;        ///< Within its block.
  bool has_exited = false;  ///< It faulted and then ended, so its block and number are not known.
};

struct GpuCore {
  std::string file_name;
  std::map<WarpState, std::vector<WarpId>> warps;
};

}  // namespace warptape::model
