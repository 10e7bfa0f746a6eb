// The macros and types that every platform shares.
#pragma once

#if defined(__CUDACC_RTC__)
#define WARPTAPE_INLINE __device__ __forceinline__
#define WARPTAPE_OUTLINED __device__ __noinline__ inline
#elif defined(__HIP__)
#include <hip/hip_runtime.h>
#define WARPTAPE_INLINE __host__ __device__ inline __attribute__((always_inline))
#define WARPTAPE_OUTLINED __host__ __device__ inline __attribute__((noinline))
#elif defined(__CUDACC__)
#define WARPTAPE_INLINE __host__ __device__ inline __attribute__((always_inline))
#define WARPTAPE_OUTLINED __host__ __device__ __noinline__ inline
#else
#define WARPTAPE_INLINE inline __attribute__((always_inline))
#define WARPTAPE_OUTLINED inline
#endif

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define WARPTAPE_DETAIL_ROLLED _Pragma("unroll 1")
#define WARPTAPE_DETAIL_UNROLLED _Pragma("unroll")
#else
#define WARPTAPE_DETAIL_ROLLED
#define WARPTAPE_DETAIL_UNROLLED
#endif

/// A number that differs from one macro to the next, and a range in which two of a kernel's seldom agree. NVRTC has no
/// __COUNTER__.
#if defined(__CUDACC_RTC__)
#define WARPTAPE_DETAIL_UNIQUE __LINE__
namespace warptape::detail {
constexpr unsigned kUniqueRange = 256;
}
#else
#define WARPTAPE_DETAIL_UNIQUE __COUNTER__
namespace warptape::detail {
constexpr unsigned kUniqueRange = 64;
}
#endif

/// Marks a condition as rarely true. That keeps its code out of the usual path, where a jump over it would cost as much
/// as ten instructions.
#define WARPTAPE_DETAIL_RARELY(condition) __builtin_expect(static_cast<long>(condition), 0)

// Only cpu.hpp and fields.hpp use these, but the host's pass and the device's must see the same system headers.
#if !defined(__CUDACC_RTC__)
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <ctime>
#endif

namespace warptape {

using u32 = unsigned int;
using u64 = unsigned long long;

struct Dim3 {
  u32 x = 1;
  u32 y = 1;
  u32 z = 1;
};

/// Sixteen bytes that are always stored and loaded whole. record.hpp says what they mean.
struct alignas(16) Record {
  u32 low;
  u32 high;
  u32 site;
  u32 payload;
};

namespace platform {
constexpr u32 kNoLane = ~0U;
}

}  // namespace warptape
