// The run that tests/samples keeps a capture of, in each format version.
#pragma once

#include "support/trace.hpp"

namespace warptape::test {

/// Expects all that the run in tests/device/sample_test.cpp records.
void expect_sample(const Trace& trace);

/// Tests run in the folder `tests`.
inline std::filesystem::path sample_path(int version = 1) {
  return "samples/version" + std::to_string(version) + ".wtape";
}

}  // namespace warptape::test
