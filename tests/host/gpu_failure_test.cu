// A session whose GPU fails, or whose process ends, under it. Each case needs a process of its own.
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

TEST_F(GpuFailure, AnExitWithTheSessionOpenStillWritesItsKernels) {
  // The child runs this test from its start, so the folder's name must come from the parent.
  const ScratchFolder own;
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  setenv("WARPTAPE_DIR", own.path.c_str(), testing::internal::InDeathTestChild() ? 0 : 1);
  const auto leave = [&] {
    std::filesystem::remove(own.path);
    static auto* const kLeaked = new Session;
    for (int round = 0; round < 2; ++round) {
      kLeaked->flush();
      launch(Marks{}, kLeaked->probe("kernel"));
      wait_for_kernels();
    }
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  };
  EXPECT_EXIT(leave(), testing::ExitedWithCode(0), "^$");
  unsetenv("WARPTAPE_DIR");  // NOLINT(concurrency-mt-unsafe)
  const Trace trace = convert({own.path});
  EXPECT_THAT(trace.named("mark"), testing::SizeIs(2));
  EXPECT_THAT(trace.problems, testing::IsEmpty());
}

TEST_F(GpuFailure, NoProbeAfterAResetPointsAtTheFreedRings) {
  const auto probe_after_reset = [] {
    // In a thread that has no context, a reset does nothing.
    cudaFree(nullptr);
    const TestSession session(settings_for(kBackend));
    const bool had_rings = session.probe("before").launch.gpu_pool != nullptr;
    cudaDeviceReset();
    cudaFree(nullptr);
    _exit(had_rings && session.probe("after").launch.gpu_pool == nullptr ? 0 : 1);
  };
  EXPECT_EXIT(probe_after_reset(), testing::ExitedWithCode(0), "tracing is off");
}

TEST_F(GpuFailure, AResetSwitchesTracingOff) {
  EXPECT_EXIT(survive([] { cudaDeviceReset(); }), testing::ExitedWithCode(0), "^warptape: tracing is off: [^\n]*\n$");
}

}  // namespace
}  // namespace warptape::test
