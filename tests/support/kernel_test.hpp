// A test whose kernels run on the GPU when nvcc compiles it, and on CPU threads otherwise.
#pragma once

#include <gmock/gmock.h>

#include <optional>

#include "support/launch.hpp"
#include "support/trace.hpp"

namespace warptape::test {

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
