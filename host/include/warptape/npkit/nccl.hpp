// Takes the place of npkit.h in NCCL and MSCCL. Include nccl.h first. See docs/npkit.md.
#pragma once

#include <warptape/npkit/calls.hpp>

class NpKit : public warptape::npkit::Calls<ncclResult_t> {
 public:
  static constexpr std::uint64_t kNumGpuEventBuffers = 512;
  static constexpr std::uint64_t kNumCpuEventBuffers = 32;

  static ncclResult_t Init(int rank);  // NOLINT(readability-identifier-naming)
};
