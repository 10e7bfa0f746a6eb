// Reads a pool through a second process, over CUDA IPC. A thread that is stuck in cudaFree blocks every CUDA call of
// its own process, but none of another.
#pragma once

#include <memory>

#include "capture/mapping.hpp"
#include "runtime/cuda/outside_request.hpp"

namespace warptape::runtime {

/// Throws std::runtime_error with the cause.
std::unique_ptr<capture::Mapping> read_over_ipc(const OutsideRequest& request);

}  // namespace warptape::runtime
