// One of PyTorch's flight recorders, through the functions that its libraries export.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace warptape::collectors::torch {

/// Each function may throw, and may block for good: on the GIL for stacks, and on CUDA for NCCL's entries.
struct TorchRecorder {
  std::function<std::string(bool with_stacks)> pickle;
  /// Without entries, it has only each group's counts. Empty for NCCL, whose stalls the profiler plugin sees.
  std::function<std::string(bool with_entries)> json;
};

/// `backend` is "nccl" or "gloo". Nothing if the loaded PyTorch has no function of a known name and type.
std::optional<TorchRecorder> find_recorder(std::string_view backend);

}  // namespace warptape::collectors::torch
