// A session leaves the caller's use of CUDA as it found it. This file is built with per-thread default streams.
#include <cuda.h>
#include <dlfcn.h>

#include "support/kernel_test.hpp"

namespace warptape::test {
namespace {

using GpuContext = KernelTest;

__global__ void opens_channel(Probe probe) { const Channel channel = probe.open(); }

CUcontext current_context() {
  void* const function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxGetCurrent");
  CUcontext context = nullptr;
  reinterpret_cast<CUresult (*)(CUcontext*)>(function)(&context);
  return context;
}

TEST_F(GpuContext, AThreadThatHasNoneGetsNone) {
  TestSession used(settings_for(kBackend));
  opens_channel<<<1, 1>>>(used.probe("kernel"));
  wait_for_kernels();
  std::thread([&] {
    used.stop();
    TestSession unused(settings_for(kBackend));
    EXPECT_TRUE(unused.on_gpu());
    EXPECT_THAT(unused.finish().other_data, testing::HasSubstr(R"("devices":[])"));
    EXPECT_EQ(current_context(), nullptr);
  }).join();
  EXPECT_THAT(used.finish().named("kernel"), testing::SizeIs(1));
}

TEST_F(GpuContext, TheFirstProbeMayComeWhileTheDefaultStreamIsCaptured) {
  Settings settings = settings_for(kBackend);
  settings.memory_bytes = 24 << 20;
  std::optional<TestSession> made;
  std::thread([&] { made.emplace(settings); }).join();
  TestSession& session = made.value();  // NOLINT(bugprone-unchecked-optional-access)
  const gpu::Graph graph =
      gpu::capture_graph(cudaStreamPerThread, [&] { opens_channel<<<1, 1>>>(session.probe("node")); });
  for (int replay = 0; replay < 2; ++replay) graph.replay(cudaStreamPerThread);
  wait_for_kernels();
  EXPECT_EQ(graph.nodes, 1);
  EXPECT_THAT(session.finish().numbers("node", "replay"), testing::ElementsAre(0, 1));
}

__global__ void marks_once(Probe probe) {
  auto channel = probe.open();
  WARPTAPE_MARK(channel, "mark");
}

struct Standoff {
  u32 has_begun;
  u32 is_released;
  u32 has_given_up;
};

__global__ void waits_for_release(Standoff* shared) {
  if (threadIdx.x == 0) {
    platform::store(&shared->has_begun, 1);
    const u64 began = platform::now();
    while (platform::load_acquire(&shared->is_released) == 0) {
      if (platform::now() - began < 2'000'000'000) continue;
      platform::store(&shared->has_given_up, 1);
      break;
    }
  }
  __syncthreads();
}

__global__ void releases(Standoff* shared) { platform::store_release(&shared->is_released, 1); }

TEST_F(GpuContext, AFlushDoesNotComeBetweenKernelsThatWaitForOneAnother) {
  TestSession session(settings_for(kBackend));
  const auto shared = gpu::allocate_shared<Standoff>(1);
  const auto waiting = gpu::make_stream();
  const auto releasing = gpu::make_stream();
  gpu::check(cudaFuncSetAttribute(releases, cudaFuncAttributePreferredSharedMemoryCarveout, 0));
  releases<<<1, 1>>>(shared.get());
  size_t marks = 0;
  for (const u32 threads : {32, 32, 512, 512, 1024, 1024}) {
    marks_once<<<gpu::processors(), 512>>>(session.probe("sparse"));
    marks += size_t{gpu::processors()} * 16;
    wait_for_kernels();
    shared[0] = {};
    waits_for_release<<<gpu::processors(), threads, 0, waiting.get()>>>(shared.get());
    while (platform::load_acquire(&shared[0].has_begun) == 0) gpu::check(cudaGetLastError());
    session.flush();
    releases<<<1, 1, 0, releasing.get()>>>(shared.get());
    wait_for_kernels();
    EXPECT_EQ(shared[0].has_given_up, 0) << threads;
  }
  EXPECT_THAT(session.finish().named("mark"), testing::SizeIs(marks));
}

}  // namespace
}  // namespace warptape::test
