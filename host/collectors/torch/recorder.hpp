// One of PyTorch's flight recorders, through the functions that its libraries export.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace warptape::collectors::torch {

/// Each back end has its own recorder. `nccl` is ProcessGroupNCCL. From PyTorch 2.15, a job that asks for "nccl" gets
/// `nccl2`.
enum class Backend : uint8_t { gloo, nccl, nccl2, nccl_lazy };

/// As PyTorch spells it.
std::string name_of(Backend backend);
std::optional<Backend> backend_named(std::string_view name);

/// Which entries a dump has. `active` leaves out those that have been seen to complete.
enum class Entries : uint8_t { none, active, all };

/// Each function may throw, and may block forever: on the GIL for stacks, and on CUDA for the entries of `nccl`.
struct TorchRecorder {
  std::function<std::string(bool with_stacks)> pickle;
  /// Without entries, the result has only each group's counts, and the call takes no lock that a collective needs.
  std::function<std::string(Entries)> json;
};

/// Nothing if the loaded PyTorch has no function of a known name and type.
std::optional<TorchRecorder> find_recorder(Backend backend);

}  // namespace warptape::collectors::torch
