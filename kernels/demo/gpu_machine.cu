#include <stdexcept>
#include <vector>

#include "demo/machine.hpp"

namespace warptape::demo {
namespace {

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

__global__ void all_reduce_kernel(Arguments args, Probe probe) { run_rank(args, probe); }

class GpuMachine final : public Machine {
 public:
  explicit GpuMachine(u32 ranks) {
    check(cudaGetDeviceProperties(&properties_, 0));
    // Loading the kernel at its first launch would make the first rank late.
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, all_reduce_kernel));
    for (u32 rank = 0; rank < ranks; ++rank) {
      cudaStream_t stream = nullptr;
      check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
      streams_.emplace_back(stream, cudaStreamDestroy);
    }
  }

  [[nodiscard]] std::string description() const override { return std::string("one ") + properties_.name; }

  void* allocate(size_t bytes) override {
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes));
    memory_.emplace_back(memory, cudaFree);
    check(cudaMemset(memory, 0, bytes));
    wait();
    return memory;
  }

  void* allocate_shared(size_t bytes, Handle& handle) override {
    void* const memory = allocate(bytes);
    check(cudaIpcGetMemHandle(reinterpret_cast<cudaIpcMemHandle_t*>(&handle), memory));
    return memory;
  }

  void* reach(const Handle& handle) override {
    void* memory = nullptr;
    check(cudaIpcOpenMemHandle(&memory, reinterpret_cast<const cudaIpcMemHandle_t&>(handle),
                               cudaIpcMemLazyEnablePeerAccess));
    return memory;
  }

  u32* allocate_flag() override {
    void* memory = nullptr;
    check(cudaMallocHost(&memory, sizeof(u32)));
    memory_.emplace_back(memory, cudaFreeHost);
    return static_cast<u32*>(std::memset(memory, 0, sizeof(u32)));
  }

  void copy(void* to, const void* from, size_t bytes) override {
    check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    wait();
  }

  [[nodiscard]] Stream stream(u32 rank) const override { return streams_.at(rank).get(); }

  void launch(const Arguments& args, const Probe& probe) override {
    all_reduce_kernel<<<kBlocks, kWarpsPerBlock * properties_.warpSize, 0, streams_.at(args.all_reduce.rank).get()>>>(
        args, probe);
    check(cudaGetLastError());
  }

  void wait() override { check(cudaDeviceSynchronize()); }

 private:
  cudaDeviceProp properties_{};
  std::vector<std::shared_ptr<CUstream_st>> streams_;
  std::vector<std::shared_ptr<void>> memory_;
};

}  // namespace

std::unique_ptr<Machine> gpu_machine(u32 ranks) { return std::make_unique<GpuMachine>(ranks); }

}  // namespace warptape::demo
