// Class NpKit in its three forms, each with what its library would have declared.
#pragma once

#include <warptape/npkit/calls.hpp>

#include "npkit/npkit_event.h"

// NOLINTBEGIN(readability-identifier-naming, modernize-macro-to-enum): the names are the libraries'.
enum ncclResult_t { ncclSuccess = 0, ncclSystemError = 2 };

#include <warptape/npkit/nccl.hpp>

namespace mscclpp {
#include <warptape/npkit/mscclpp.hpp>
}

namespace rccl {
#define ENABLE_NPKIT
#define LDS_NUM_EVENTS 64
struct ncclShmemData {
  NpKitEvent event_buffer[LDS_NUM_EVENTS];
  std::uint64_t event_buffer_head;
};
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
__shared__ ncclShmemData ncclShmem;
#elif defined(__CUDACC__) || defined(__HIP__)
static ncclShmemData ncclShmem;
#else
inline thread_local ncclShmemData ncclShmem;
#endif
#include <warptape/npkit/rccl.hpp>
}  // namespace rccl
// NOLINTEND(readability-identifier-naming, modernize-macro-to-enum)
