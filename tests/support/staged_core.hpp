// Writes GPU core dumps as NVIDIA's driver does, of the kernels in samples/core. tests/cores/check.py has cuda-gdb read
// one. The offsets are taken from cudacoredump.h, and not from the reader's structs.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace warptape::test {

/// Addresses in the loaded cubin. The kernels lie in another order than in its line table.
namespace code {
constexpr uint64_t kExchange = 0x7f00'0001'0000;
constexpr uint64_t kRelay = 0x7f00'0003'0000;
constexpr uint64_t kNcclKernel = 0x7f00'0002'0000;

constexpr uint64_t kLoadInExchange = kExchange + 0xd0;  ///< Line 3, inlined at 6 and 13.
constexpr uint64_t kLoadInExchangeToo = kExchange + 0xb0;
constexpr uint64_t kBarrier = kExchange + 0x110;  ///< Line 14.
constexpr uint64_t kAfterStore = kExchange + 0x140;
constexpr uint64_t kStore = kExchange + 0x1c0;  ///< Line 10, called from 15.
constexpr uint64_t kStoreReturns = kExchange + 0x1d0;
constexpr uint64_t kLoadInRelay = kRelay + 0x90;
constexpr uint64_t kRelayEnds = kRelay + 0xd0;
constexpr uint64_t kAllGather = kNcclKernel + 0x60;
constexpr uint64_t kAllReduce = kNcclKernel + 0xd0;
}  // namespace code

struct StagedLanes {
  uint32_t mask = ~0U;
  uint64_t address = 0;
  std::vector<uint64_t> return_addresses;
  uint32_t exception = 0;
};

struct StagedWarp {
  std::vector<StagedLanes> lanes;  ///< The first are the active ones.
  uint64_t error_address = 0;
  bool is_at_breakpoint = false;
};

struct StagedBlock {
  uint64_t kernel = code::kExchange;
  std::array<uint32_t, 3> index{};
  std::vector<StagedWarp> warps;
};

struct StagedCore {
  std::vector<StagedBlock> blocks;  ///< Each has an SM of its own.
  uint32_t seconds_since_1970 = 0;
  bool has_lines = true;
  bool is_of_old_driver = false;  ///< Its rows are shorter, and it has no metadata.
  bool lists_sections_first = false;
  uint32_t exception_of_exited_warp = 0;  ///< At code::kStore, on one more SM.

  /// In `blocks` blocks of `exchange`, warp 3 of block 7 spins, and the others wait at the barrier.
  static StagedCore of_hang(uint32_t blocks = 8);
  /// One block has each kind of warp.
  static StagedCore of_every_kind();

  /// It must run in the folder of the tests.
  [[nodiscard]] std::string bytes() const;
};

}  // namespace warptape::test
