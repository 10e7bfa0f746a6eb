// Gives CUDA, HIP and CPU threads one set of names. Only this file and platform/ know the vendor.
// NVRTC has no standard headers, so nothing that a kernel includes may need one.
//
// Each platform defines the same functions:
//   now, low_now            the time that records carry; one clock for the whole device
//   cycles, low_cycles      the SM's cycle counter, whose rate varies; on the CPU, the same as now
//   block_index, grid_size  as given at the launch
//   thread_index            the thread's linear index within its block
//   grid_id                 differs between launches, but not between the replays of a graph
//   processor, warp_slot    the SM and the slot on it where the warp runs at this moment; a warp may move
//   store_if, store, load   one indivisible access, which the host can see while the kernel runs
//   store_resident          the same, with a hint to keep the line in the cache, because it is written often
//   load_cached             one indivisible load, which may miss what other SMs have stored during this launch
//   store_cached            a store that leaves its line in the SM's cache, for the next load_cached
//   replace_if              a conditional compare_exchange that does not wait for its result
//   raise                   an atomic maximum
//   afresh                  returns its argument, but keeps the compiler from reusing values derived from it earlier
//   keep_order              keeps the compiler from overlapping the code on both sides, which would take more registers
//   active_lanes, rejoin    the lanes that were converged at the first call reconverge at the second
//   anything                an unspecified word that costs no instruction
//   trap                    ends the kernel and its context; on the CPU, the process
//   load_acquire, store_release, sync_warp, pause    for kernels that wait for one another
//   first_lane_with, word_of_lane                    a ballot and a shuffle; the whole warp calls them together
#pragma once

#include <warptape/device/platform/basics.hpp>
#include <warptape/device/platform/variables.hpp>

#if !defined(__CUDACC_RTC__)
#include <warptape/device/platform/host_thread.hpp>
#endif

#if defined(__CUDA_ARCH__)
#include <warptape/device/platform/cuda.hpp>
#elif defined(__HIP_DEVICE_COMPILE__)
#include <warptape/device/platform/hip.hpp>
#else
#include <warptape/device/platform/cpu.hpp>
#endif
#if !defined(__CUDA_ARCH__)
#include <warptape/device/platform/builtins.hpp>
#endif

namespace warptape::platform {

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
WARPTAPE_INLINE Dim3 grid_size() { return {gridDim.x, gridDim.y, gridDim.z}; }
WARPTAPE_INLINE u32 thread_index() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
WARPTAPE_INLINE u32 block_threads() { return blockDim.x * blockDim.y * blockDim.z; }
#endif

WARPTAPE_INLINE u32 lane_index() { return thread_index() % warp_size(); }
WARPTAPE_INLINE u32 warp_index() { return thread_index() / warp_size(); }
WARPTAPE_INLINE u32 block_warps() { return (block_threads() + warp_size() - 1) / warp_size(); }

}  // namespace warptape::platform
