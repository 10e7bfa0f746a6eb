// A session on a GPU that fails under it. Each case needs a process of its own.
#include <cstdlib>

#include "support/kernel_test.hpp"

namespace warptape::test {
namespace {

struct Marks {
  __device__ void operator()(Probe probe) const {
    auto channel = probe.open();
    WARPTAPE_MARK(channel, "mark");
  }
};

__global__ void traps() { __trap(); }

/// Exits with 0 if the session kept what came before the failure, and hands out no probe after it.
void survive(void (*fail)()) {
  bool survived = false;
  {
    TestSession session(settings_for(kBackend));
    launch(Marks{}, session.probe("kernel"));
    wait_for_kernels();
    session.flush();
    fail();
    const bool off = !session.flush() && session.probe("later").launch.gpu_pool == nullptr;
    const Trace trace = session.finish();
    survived = off && trace.named("mark").size() == 1 && trace.problem("tracing_switched_off") == 1;
  }
  std::exit(survived ? 0 : 1);  // NOLINT(concurrency-mt-unsafe)
}

class GpuFailure : public KernelTest {
 protected:
  GpuFailure() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

TEST_F(GpuFailure, ATrapSwitchesTracingOff) {
  const auto trap = [] {
    traps<<<1, 1>>>();
    cudaDeviceSynchronize();
  };
  EXPECT_EXIT(survive(trap), testing::ExitedWithCode(0), "^warptape: tracing is off: [^\n]*\n$");
}

TEST_F(GpuFailure, SoDoesAReset) {
  EXPECT_EXIT(survive([] { cudaDeviceReset(); }), testing::ExitedWithCode(0), "^warptape: tracing is off: [^\n]*\n$");
}

}  // namespace
}  // namespace warptape::test
