// The platform's functions in NVIDIA device code. platform.hpp describes them.
#pragma once

#include <warptape/device/platform/basics.hpp>

namespace warptape::platform {

#define WARPTAPE_SPECIAL_REGISTER(function, name)        \
  WARPTAPE_INLINE u32 function() {                       \
    u32 value;                                           \
    asm volatile("mov.u32 %0, " name ";" : "=r"(value)); \
    return value;                                        \
  }
WARPTAPE_SPECIAL_REGISTER(processor, "%%smid")
WARPTAPE_SPECIAL_REGISTER(warp_slot, "%%warpid")
WARPTAPE_SPECIAL_REGISTER(low_now, "%%globaltimer_lo")
WARPTAPE_SPECIAL_REGISTER(low_cycles, "%%clock")
WARPTAPE_SPECIAL_REGISTER(block_x, "%%ctaid.x")
WARPTAPE_SPECIAL_REGISTER(block_y, "%%ctaid.y")
WARPTAPE_SPECIAL_REGISTER(block_z, "%%ctaid.z")
#undef WARPTAPE_SPECIAL_REGISTER

WARPTAPE_INLINE Dim3 block_index() { return {block_x(), block_y(), block_z()}; }
template <class T>
WARPTAPE_INLINE T afresh(T value) {
  if constexpr (sizeof value == 8) {
    asm volatile("" : "+l"(value));
  } else {
    asm volatile("" : "+r"(value));
  }
  return value;
}
// With an empty mask, this instruction triggers no event, but ptxas still moves nothing across it.
WARPTAPE_INLINE void keep_order() { asm volatile("pmevent.mask 0;"); }
WARPTAPE_INLINE u32 anything() {
  u32 value;
  asm volatile("" : "=r"(value));
  return value;
}
WARPTAPE_INLINE bool on_gpu() { return true; }
WARPTAPE_INLINE u32 warp_size() { return 32; }
WARPTAPE_INLINE u64 now() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}
WARPTAPE_INLINE u64 cycles() {
  u64 count;
  asm volatile("mov.u64 %0, %%clock64;" : "=l"(count));
  return count;
}
WARPTAPE_INLINE u32 grid_id() {
  u64 id;
  asm("mov.u64 %0, %%gridid;" : "=l"(id));
  return static_cast<u32>(id);
}
// The predicate is inside the asm statement. An `if` around the statement would become a branch.
WARPTAPE_INLINE void store_if(bool wanted, u64 address, Record record) {
  asm volatile(
      "{.reg .pred p; setp.ne.u32 p, %5, 0; @p st.relaxed.sys.global.v4.u32 [%0], {%1, %2, %3, %4};}" ::"l"(address),
      "r"(record.low), "r"(record.high), "r"(record.site), "r"(record.payload), "r"(static_cast<u32>(wanted)));
}
WARPTAPE_INLINE void store_resident(Record* to, Record record) {
#if __CUDA_ARCH__ >= 800
  u64 policy;
  asm("createpolicy.fractional.L2::evict_last.b64 %0;" : "=l"(policy));
  asm volatile("st.relaxed.sys.global.L2::cache_hint.v4.u32 [%0], {%1, %2, %3, %4}, %5;" ::"l"(to), "r"(record.low),
               "r"(record.high), "r"(record.site), "r"(record.payload), "l"(policy));
#else
  store_if(true, reinterpret_cast<u64>(to), record);
#endif
}
WARPTAPE_INLINE Record load(const Record* from) {
  Record record;
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(record.low), "=r"(record.high), "=r"(record.site), "=r"(record.payload)
               : "l"(from));
  return record;
}
WARPTAPE_INLINE Record load_cached(const Record* from) {
  Record record;
  asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(record.low), "=r"(record.high), "=r"(record.site), "=r"(record.payload)
               : "l"(from)
               : "memory");
  return record;
}
WARPTAPE_INLINE u32 load(const u32* from) {
  u32 value;
  asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(from));
  return value;
}
WARPTAPE_INLINE u32 load_cached(const u32* from) {
  u32 value;
  asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(value) : "l"(from));
  return value;
}
WARPTAPE_INLINE u64 load_cached(const u64* from) {
  u64 value;
  asm volatile("ld.global.ca.u64 %0, [%1];" : "=l"(value) : "l"(from) : "memory");
  return value;
}
template <class Word>
WARPTAPE_INLINE void store_cached(Word* to, Word value) {
  *to = value;
}
WARPTAPE_INLINE u64 compare_exchange(u64* word, u64 expected, u64 wanted) {
  u64 before;
  asm volatile("atom.relaxed.gpu.global.cas.b64 %0, [%1], %2, %3;"
               : "=l"(before)
               : "l"(word), "l"(expected), "l"(wanted));
  return before;
}
WARPTAPE_INLINE void replace_if(bool wanted, u64* word, u64 expected, u64 next) {
  asm volatile(
      "{.reg .pred p; .reg .b64 t; setp.ne.u32 p, %3, 0; @p atom.relaxed.gpu.global.cas.b64 t, [%0], %1, %2;}" ::"l"(
          word),
      "l"(expected), "l"(next), "r"(static_cast<u32>(wanted)));
}
WARPTAPE_INLINE u32 fetch_add(u32* word, u32 amount) {
  u32 before;
  asm volatile("atom.relaxed.gpu.global.add.u32 %0, [%1], %2;" : "=r"(before) : "l"(word), "r"(amount));
  return before;
}
WARPTAPE_INLINE void raise(u32* word, u32 least) {
  asm volatile("red.relaxed.gpu.global.max.u32 [%0], %1;" ::"l"(word), "r"(least));
}
WARPTAPE_INLINE void store(u32* to, u32 value) {
  asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(to), "r"(value));
}
WARPTAPE_INLINE void add(u32* word, u32 amount) {
  asm volatile("red.relaxed.gpu.global.add.u32 [%0], %1;" ::"l"(word), "r"(amount));
}
// For a plain atomic addition of a constant, the compiler would first combine the lanes, which takes more instructions.
WARPTAPE_INLINE void increment(u32* word) {
  asm volatile("red.relaxed.gpu.global.inc.u32 [%0], 0xffffffff;" ::"l"(word));
}
WARPTAPE_INLINE u32 fetch_or(u32* word, u32 bits) {
  u32 before;
  asm volatile("atom.relaxed.gpu.global.or.b32 %0, [%1], %2;" : "=r"(before) : "l"(word), "r"(bits));
  return before;
}
WARPTAPE_INLINE void add(u64* word, u64 amount) {
  asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;" ::"l"(word), "l"(amount));
}
WARPTAPE_INLINE u32 load_acquire(const u32* from) {
  u32 value;
  asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  return value;
}
WARPTAPE_INLINE void store_release(u32* to, u32 value) {
  asm volatile("st.release.sys.u32 [%0], %1;" ::"l"(to), "r"(value) : "memory");
}
WARPTAPE_INLINE void sync_warp() { __syncwarp(); }
WARPTAPE_INLINE u32 active_lanes() { return __activemask(); }
WARPTAPE_INLINE void rejoin(u32 lanes) { __syncwarp(lanes); }
WARPTAPE_INLINE u32 first_lane_with(bool condition) {
  return static_cast<u32>(__ffs(static_cast<int>(__ballot_sync(~0U, condition))) - 1);
}
WARPTAPE_INLINE u32 word_of_lane(u32 word, u32 lane) { return __shfl_sync(~0U, word, static_cast<int>(lane)); }
WARPTAPE_INLINE void pause() {}
WARPTAPE_INLINE void trap() { __trap(); }
WARPTAPE_INLINE u32 scale(u32 fraction, u32 range) { return __umulhi(fraction, range); }
WARPTAPE_INLINE u32 count_ones(u32 bits) { return static_cast<u32>(__popc(bits)); }
WARPTAPE_INLINE u32 trailing_zeros(u32 bits) { return static_cast<u32>(__clz(static_cast<int>(__brev(bits)))); }
WARPTAPE_INLINE u32 select_bits(u32 mask, u32 ones, u32 zeros) {
  u32 bits;
  asm("lop3.b32 %0, %1, %2, %3, 0xE4;" : "=r"(bits) : "r"(ones), "r"(zeros), "r"(mask));
  return bits;
}
WARPTAPE_INLINE u64 join(u32 low, u32 high) {
  u64 whole;
  asm("mov.b64 %0, {%1, %2};" : "=l"(whole) : "r"(low), "r"(high));
  return whole;
}

}  // namespace warptape::platform
