// Where the demo's ranks run: on streams of one GPU, or on threads of the CPU.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <warptape/stream.hpp>

#include "ring_all_reduce.hpp"

namespace warptape::demo {

constexpr u32 kBlocks = 2;
constexpr u32 kWarpsPerBlock = 2;

/// Every function throws if the machine fails.
class Machine {
 public:
  virtual ~Machine() = default;

  [[nodiscard]] virtual std::string description() const = 0;
  /// Zeroed, aligned for any type, and freed with the machine.
  virtual void* allocate(size_t bytes) = 0;
  /// Between the host and the machine, while no rank runs.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  [[nodiscard]] virtual Stream stream(u32 rank) const = 0;
  /// Returns at once. A rank's launches run in order.
  virtual void launch(const kernels::AllReduce& args, const Probe& probe) = 0;
  virtual void wait() = 0;
};

std::unique_ptr<Machine> cpu_machine(u32 ranks);
/// Throws, with the reason, if there is no GPU to use.
std::unique_ptr<Machine> gpu_machine(u32 ranks);

}  // namespace warptape::demo
