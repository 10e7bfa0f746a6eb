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

}  // namespace
}  // namespace warptape::test
