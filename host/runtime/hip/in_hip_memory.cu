// On AMD, a pool in GPU memory is read by plain copies only.
#include "runtime/gpu/in_gpu_memory.hpp"

namespace warptape::runtime {

std::unique_ptr<Device> open_in_gpu_memory(const Gpu& gpu, Geometry plan) {
  return std::make_unique<InGpuMemory>(gpu, std::move(plan));
}

}  // namespace warptape::runtime
