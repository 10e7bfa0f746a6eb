// Lets one test run its kernel on the GPU when nvcc compiles it, and on CPU threads otherwise.
// A kernel is a struct with `WARPTAPE_INLINE void operator()(Probe) const`.
#pragma once

#include <gmock/gmock.h>

#include <optional>
#include <warptape/cpu.hpp>
#include <warptape/device.hpp>

#include "support/trace.hpp"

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

class KernelTest : public testing::Test {
 protected:
  void SetUp() override {
    if (const char* reason = reason_to_skip()) GTEST_SKIP() << reason;
  }

  /// The trace of one launch, named "kernel".
  template <class Kernel>
  static Trace trace_of(const Kernel& kernel, Dim3 blocks = {}, u32 warps = 1,
                        const Settings& settings = settings_for(kBackend)) {
    TestSession session(settings);
    launch(kernel, session.probe("kernel"), blocks, warps);
    wait_for_kernels();
    return session.finish();
  }

  /// The part of each event's track after the device and the kernel.
  static std::vector<std::string> channels_of(const std::vector<Event>& events) {
    std::vector<std::string> labels;
    labels.reserve(events.size());
    for (const Event& event : events) labels.push_back(event.track.substr(event.track.rfind(" / ") + 3));
    return labels;
  }
};

}  // namespace warptape::test
