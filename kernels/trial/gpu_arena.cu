#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_reduce.cuh>
#include <stdexcept>

#include "trial/arena.hpp"

namespace warptape::trial {
namespace {

void require(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

__global__ void fill_all(Elements elements, u64 count) {
  const u64 index = u64{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) elements.fill(index);
}

struct Wrong {
  Elements elements;
  // CUB unrolls its loop, and many copies of the reference take minutes to compile.
  __device__ __noinline__ u64 operator()(u64 index) const { return elements.is_wrong(index) ? 1 : 0; }
};

/// It only grows.
struct Scratch {
  void* at_least(size_t wanted) {
    if (wanted > bytes) {
      void* allocated = nullptr;
      require(cudaMalloc(&allocated, bytes = wanted));
      memory = {allocated, cudaFree};
    }
    return memory.get();
  }

  std::shared_ptr<void> memory;
  size_t bytes = 0;
};

class GpuArena final : public Arena {
 public:
  void* prepare(const Trial& trial, u32 rank) override {
    const u64 count = trial.elements(rank);
    elements_ = {trial, rank, memory_.at_least(count * size_of(trial.type))};
    fill_all<<<static_cast<u32>(count / 256 + 1), 256>>>(elements_, count);
    require(cudaStreamSynchronize(nullptr));
    return elements_.memory;
  }

  u64 count_wrong() override {
    const thrust::transform_iterator<Wrong, thrust::counting_iterator<u64>, u64, u64> each(
        thrust::counting_iterator<u64>(0), {elements_});
    const u64 count = elements_.trial.elements(elements_.rank);
    auto* const sum = static_cast<u64*>(sum_.at_least(sizeof(u64)));
    size_t bytes = 0;
    require(cub::DeviceReduce::Sum(nullptr, bytes, each, sum, count));
    require(cub::DeviceReduce::Sum(temporary_.at_least(bytes), bytes, each, sum, count));
    u64 wrong = 0;
    require(cudaMemcpy(&wrong, sum, sizeof wrong, cudaMemcpyDeviceToHost));
    return wrong;
  }

 private:
  Scratch memory_;
  Scratch temporary_;
  Scratch sum_;
  Elements elements_{};
};

}  // namespace

std::unique_ptr<Arena> gpu_arena() { return std::make_unique<GpuArena>(); }

}  // namespace warptape::trial
