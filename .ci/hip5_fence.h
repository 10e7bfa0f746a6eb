// Debian's HIP 5.2 calls this for __syncthreads(), and the device library that knows gfx942 no longer has it.
// The strongest fence serves for every order and scope.
#pragma once

#include <hip/hip_runtime.h>

extern "C" __device__ inline void __atomic_work_item_fence(__cl_mem_fence_flags, __memory_order, __memory_scope) {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
}
