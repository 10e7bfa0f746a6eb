// The layout of NVIDIA's GPU core dumps, which cudacoredump.h describes. It is an ELF file whose sections are tables. A
// section's sh_link and sh_info name the row of another table that it belongs to. Rows grow with the driver, so each
// struct here is only the start of its row.
#pragma once

#include <elf.h>

#include <array>
#include <cstdint>

namespace warptape::readers::core {

constexpr Elf64_Half kCudaMachine = 190;

/// The first word of a comment names the table that the section belongs to.
enum class SectionType : Elf64_Word {  // NOLINT(performance-enum-size)
  cubin = SHT_LOUSER + 7,       ///< Modules. Its symbols and line table have the addresses at which it was loaded.
  call_stack = SHT_LOUSER + 8,  ///< Lanes.
  devices = SHT_LOUSER + 9,
  contexts = SHT_LOUSER + 10,  ///< Devices.
  sms = SHT_LOUSER + 11,       ///< Devices.
  grids = SHT_LOUSER + 12,     ///< Devices.
  blocks = SHT_LOUSER + 13,    ///< SMs.
  warps = SHT_LOUSER + 14,     ///< Blocks.
  lanes = SHT_LOUSER + 15,     ///< Warps.
  modules = SHT_LOUSER + 16,   ///< Contexts.
  metadata = SHT_LOUSER + 22,
};

struct DeviceRow {
  std::array<uint64_t, 3> names;
  uint32_t id;
  std::array<uint32_t, 2> pci;
  uint32_t sms;
  std::array<uint32_t, 3> limits;
  uint32_t predicates;  ///< Of a lane.
  std::array<uint32_t, 4> kind;
  uint32_t uniform_registers;  ///< Of a warp, as are the next two.
  uint32_t uniform_predicates;
  uint32_t convergence_barriers;  ///< From driver 575 on.
};

struct ContextRow {
  uint64_t id;
  std::array<uint64_t, 3> windows;
  uint32_t device;
};

struct ModuleRow {
  uint64_t handle;
};

struct GridRow {
  uint64_t id;
  uint64_t context;
  uint64_t function;
  uint64_t entry_address;
  uint64_t module;
  uint64_t parent;
  uint64_t parameters_offset;
  uint32_t type;
  uint32_t origin;
  uint32_t status;
  uint32_t registers;
  std::array<uint32_t, 3> grid_size;
  std::array<uint32_t, 3> block_size;
};

struct SmRow {
  uint32_t id;
  uint32_t padding;
  uint32_t exception;  ///< From driver 555 on, as are the next two.
  uint32_t has_error_address;
  uint64_t error_address;
};

struct BlockRow {
  uint64_t grid;
  std::array<uint32_t, 3> index;
};

struct WarpRow {
  uint64_t error_address;
  uint32_t slot;
  uint32_t valid_lanes;
  uint32_t active_lanes;
  uint32_t is_at_breakpoint;
  uint32_t has_error_address;
  uint32_t padding;
  uint32_t registers;  ///< Of each lane.
};

struct LaneRow {
  uint64_t address;
  uint64_t offset_in_function;
  uint32_t lane;
  std::array<uint32_t, 3> thread;
  uint32_t exception;
  uint32_t call_depth;
};

struct CallRow {
  uint64_t offset_in_function;
  uint64_t return_address;
  uint32_t level;
};

/// From driver 565 on.
struct MetadataRow {
  uint64_t generator;
  std::array<uint32_t, 4> versions;
  uint32_t flags;
  uint32_t seconds_since_1970;
};

}  // namespace warptape::readers::core
