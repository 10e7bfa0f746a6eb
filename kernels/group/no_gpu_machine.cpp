#include <stdexcept>

#include "group/machine.hpp"

namespace warptape::kernels {

std::optional<int> current_gpu() { return std::nullopt; }

std::unique_ptr<Machine> gpu_machine(std::optional<int> /*device*/) {
  throw std::runtime_error("this build has no GPU toolkit");
}

}  // namespace warptape::kernels
