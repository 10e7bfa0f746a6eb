// Runs a kernel on the GPU when nvcc compiles it, and on CPU threads otherwise.
// A kernel is a struct with `WARPTAPE_INLINE void operator()(Probe) const`.
#pragma once

#include <functional>
#include <memory>
#include <warptape/cpu.hpp>
#include <warptape/device.hpp>
#include <warptape/settings.hpp>

#if defined(__CUDACC__)
#include "support/gpu.hpp"
#endif

namespace warptape::test {

#if defined(__CUDACC__)

constexpr Backend kBackend = Backend::gpu;

template <class Kernel>
__global__ void run_kernel(Kernel kernel, Probe probe) {
  kernel(probe);
}

template <class Kernel>
void launch(const Kernel& kernel, const Probe& probe, Dim3 blocks = {}, u32 warps = 1, cudaStream_t stream = nullptr) {
  run_kernel<<<dim3(blocks.x, blocks.y, blocks.z), 32 * warps, 0, stream>>>(kernel, probe);
  gpu::check(cudaGetLastError());
}

inline void wait_for_kernels() { gpu::wait(); }

/// A graph of one kernel.
class Replayer {
 public:
  template <class Kernel>
  Replayer(const Kernel& kernel, const Probe& probe, Dim3 blocks, u32 warps) {
    graph_ = gpu::capture_graph(stream_.get(), [&] { launch(kernel, probe, blocks, warps, stream_.get()); });
  }
  void replay() const { graph_.replay(stream_.get()); }

 private:
  std::shared_ptr<CUstream_st> stream_ = gpu::make_stream();
  gpu::Graph graph_;
};

/// A word that the test and a running kernel can both use.
inline std::shared_ptr<u32[]> shared_word() { return gpu::allocate_shared<u32>(1); }

inline const char* reason_to_skip() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? nullptr : "this machine has no GPU";
}

#else

constexpr Backend kBackend = Backend::cpu;

inline std::thread& last_launch() {
  static std::thread thread;
  return thread;
}

inline void wait_for_kernels() {
  if (last_launch().joinable()) last_launch().join();
}

template <class Kernel>
void launch(const Kernel& kernel, const Probe& probe, Dim3 blocks = {}, u32 warps = 1) {
  wait_for_kernels();
  last_launch() = std::thread([=] { cpu::launch({blocks, warps}, [&] { kernel(probe); }); });
}

/// Like a graph's, its replays share one grid id.
class Replayer {
 public:
  template <class Kernel>
  Replayer(const Kernel& kernel, const Probe& probe, Dim3 blocks, u32 warps)
      : replay_([=, grid_id = cpu::next_grid_id()] {
          cpu::launch({blocks, warps}, [&] {
            cpu::place().grid_id = grid_id;
            kernel(probe);
          });
        }) {}
  void replay() const { replay_(); }

 private:
  std::function<void()> replay_;
};

inline std::shared_ptr<u32[]> shared_word() { return std::shared_ptr<u32[]>(new u32[1]()); }

inline const char* reason_to_skip() { return nullptr; }

#endif

WARPTAPE_INLINE void spin(u64 ns) {
  for (const u64 start = platform::now(); platform::now() - start < ns;) platform::pause();
}

/// Gives up after a while, so that a failing test cannot hang the GPU.
WARPTAPE_INLINE void wait_for(const u32* word, u32 wanted) {
  for (const u64 start = platform::now();
       platform::load_acquire(word) != wanted && platform::now() - start < 20'000'000'000;) {
    platform::pause();
  }
}

}  // namespace warptape::test
