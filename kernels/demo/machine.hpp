// Where the demo's ranks run: on streams of one GPU, or on threads of the CPU.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <warptape/settings.hpp>
#include <warptape/stream.hpp>

#include "demo/kernel.hpp"

namespace warptape::demo {

constexpr u32 kBlocks = 2;
constexpr u32 kWarpsPerBlock = 2;

using Handle = std::array<char, 64>;

/// Every function throws if the machine fails.
class Machine {
 public:
  virtual ~Machine() = default;

  [[nodiscard]] virtual std::string description() const = 0;
  /// Zeroed, aligned for any type, and freed with the machine.
  virtual void* allocate(size_t bytes) = 0;
  /// The same, for the ranks of other processes too: they give the handle to reach().
  virtual void* allocate_shared(size_t bytes, Handle& handle) = 0;
  virtual void* reach(const Handle& handle) = 0;
  /// A word that the host and running kernels can both use.
  virtual u32* allocate_flag() = 0;
  /// Between the host and the machine, while no rank runs.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  [[nodiscard]] virtual Stream stream(u32 rank) const = 0;
  /// Returns at once. A rank's launches run in order.
  virtual void launch(const Arguments& args, const Probe& probe) = 0;
  virtual void wait() = 0;
};

/// `shared` was mapped before the processes forked, and is this one's to allocate from.
std::unique_ptr<Machine> cpu_machine(u32 ranks, std::byte* shared = nullptr);
/// Throws, with the reason, if there is no GPU to use.
std::unique_ptr<Machine> gpu_machine(u32 ranks);
/// The one that the settings ask for, or else the CPU. It sets their back end.
std::unique_ptr<Machine> choose_machine(Settings& settings, u32 ranks, std::byte* shared, bool explains);

}  // namespace warptape::demo
