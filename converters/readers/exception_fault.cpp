#include "readers/exception_fault.hpp"

#include <algorithm>
#include <csignal>

#include "readers/text_scan.hpp"

namespace warptape::readers {

// The wordings are those of CUDA's errors, of NCCL's, and of PyTorch's stores and Gloo.
model::ProcessEnd::Fault fault_of(std::string_view type, std::string_view message, std::string_view frame) {
  using enum model::ProcessEnd::Fault;
  if (mentions(message, {"uncorrectable ECC error", "uncorrectable NVLink error", "hardware stack error"}))
    return hardware;
  if (mentions(message, {"out of memory"})) return program;
  if (mentions(message, {"of the same param in process 0"})) return unlike_rank_0;
  // These are raised on ranks that only notice another's fault.
  if (type.ends_with("CheckpointException") ||
      mentions(message, {"DDP expects same model", "Detected mismatch between collectives", "connectFullMesh"}))
    return communication;
  const bool is_of_library = type.starts_with("torch.distributed.Dist") ||
                             mentions(message, {"gloo/transport/", "NCCL error", "NCCL Error", "NCCL communicator",
                                                "Watchdog caught", "monitoredBarrier", "store based barrier"});
  const bool is_in_library = frame.empty() || mentions(frame, {"/torch/distributed/"});
  return is_of_library || (is_in_library && mentions(message, {"by peer", "imed out", "imeout", "Broken pipe"}))
             ? communication
             : program;
}

model::ProcessEnd::Kind end_kind_of_signal(int number) {
  using enum model::ProcessEnd::Kind;
  constexpr std::array kFaults = {SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGPIPE, SIGXFSZ};
  if (number <= 0 || number == SIGKILL) return killed;
  return std::ranges::count(kFaults, number) != 0 ? crashed : terminated;
}

}  // namespace warptape::readers
