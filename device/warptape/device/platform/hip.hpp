// The platform's functions in AMD device code, apart from those in builtins.hpp. platform.hpp describes them.
#pragma once

#include <warptape/device/platform/host_thread.hpp>

namespace warptape::platform {

WARPTAPE_INLINE bool on_gpu() { return true; }
WARPTAPE_INLINE u32 warp_size() { return 64; }
WARPTAPE_INLINE Dim3 block_index() { return {blockIdx.x, blockIdx.y, blockIdx.z}; }
WARPTAPE_INLINE u64 now() { return __builtin_amdgcn_s_memrealtime(); }
WARPTAPE_INLINE u64 cycles() { return __builtin_readcyclecounter(); }
extern "C" __device__ u64 warptape_dispatch_id() __asm("llvm.amdgcn.dispatch.id");
WARPTAPE_INLINE u32 grid_id() { return static_cast<u32>(warptape_dispatch_id()); }
WARPTAPE_INLINE u32 processor() { return __smid(); }
// Bits 0 to 5 of HW_ID (register 4) are the wave's slot and its SIMD.
WARPTAPE_INLINE u32 warp_slot() { return __builtin_amdgcn_s_getreg((5 << 11) | 4); }
// A volatile store would wait for its completion, so this is assembly. The s_nop keeps the next instruction from
// overwriting the registers that the store is still reading.
WARPTAPE_INLINE void store_if(bool wanted, u64 address, Record record) {
  const cpu::RecordBits bits{record.low, record.high, record.site, record.payload};
#if defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
  if (wanted) asm volatile("global_store_dwordx4 %0, %1, off sc0 sc1\n\ts_nop 1" ::"v"(address), "v"(bits));
#elif defined(__gfx900__) || defined(__gfx906__) || defined(__gfx908__) || defined(__gfx90a__)
  if (wanted) asm volatile("global_store_dwordx4 %0, %1, off\n\ts_nop 1" ::"v"(address), "v"(bits));
#else
#error "Warptape knows the clock and the stores of AMD's gfx9 cards only, such as gfx90a and gfx942"
#endif
}
WARPTAPE_INLINE Record load(const Record* from) {
  const cpu::RecordBits bits = *reinterpret_cast<const volatile cpu::RecordBits*>(from);
  return {bits[0], bits[1], bits[2], bits[3]};
}
// Relaxed, because a release or an acquire would write back or invalidate the whole cache.
WARPTAPE_INLINE void store(u32* to, u32 value) { __atomic_store_n(to, value, __ATOMIC_RELAXED); }
// A compare-and-swap loop, because a black box is in host memory, and PCIe has no atomic OR.
WARPTAPE_INLINE u32 fetch_or(u32* word, u32 bits) {
  u32 before = __atomic_load_n(word, __ATOMIC_RELAXED);
  while ((before & bits) != bits &&
         !__atomic_compare_exchange_n(word, &before, before | bits, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
  return before;
}
WARPTAPE_INLINE void sync_warp() { __builtin_amdgcn_wave_barrier(); }
WARPTAPE_INLINE u32 first_lane_with(bool condition) { return __ffsll(static_cast<u64>(__ballot(condition))) - 1; }
WARPTAPE_INLINE u32 word_of_lane(u32 word, u32 lane) { return __shfl(word, static_cast<int>(lane)); }
WARPTAPE_INLINE void pause() { __builtin_amdgcn_s_sleep(1); }

}  // namespace warptape::platform
