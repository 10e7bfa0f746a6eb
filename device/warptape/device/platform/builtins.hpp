// The functions that host code and AMD device code share, because the compiler's builtins serve both.
// platform.hpp includes this file after cpu.hpp or hip.hpp, on which it builds.
#pragma once

#include <warptape/device/platform/basics.hpp>

namespace warptape::platform {

// NOLINTBEGIN(readability-non-const-parameter): the builtins write through these pointers.
WARPTAPE_INLINE u32 load(const u32* from) { return __atomic_load_n(from, __ATOMIC_RELAXED); }
WARPTAPE_INLINE void add(u32* word, u32 amount) { __atomic_fetch_add(word, amount, __ATOMIC_RELAXED); }
WARPTAPE_INLINE void add(u64* word, u64 amount) { __atomic_fetch_add(word, amount, __ATOMIC_RELAXED); }
WARPTAPE_INLINE void increment(u32* word) { add(word, 1); }
WARPTAPE_INLINE u32 fetch_add(u32* word, u32 amount) { return __atomic_fetch_add(word, amount, __ATOMIC_RELAXED); }
WARPTAPE_INLINE u64 compare_exchange(u64* word, u64 expected, u64 wanted) {
  __atomic_compare_exchange_n(word, &expected, wanted, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
WARPTAPE_INLINE void replace_if(bool wanted, u64* word, u64 expected, u64 next) {
  if (wanted) compare_exchange(word, expected, next);
}
WARPTAPE_INLINE void raise(u32* word, u32 least) {
  u32 before = load(word);
  while (before < least &&
         !__atomic_compare_exchange_n(word, &before, least, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}
WARPTAPE_INLINE u32 load_acquire(const u32* from) { return __atomic_load_n(from, __ATOMIC_ACQUIRE); }
WARPTAPE_INLINE void store_release(u32* to, u32 value) { __atomic_store_n(to, value, __ATOMIC_RELEASE); }
// NOLINTEND(readability-non-const-parameter)
template <class T>
WARPTAPE_INLINE T afresh(T value) {
  return value;
}
WARPTAPE_INLINE Record load_cached(const Record* from) { return load(from); }
template <class Word>
WARPTAPE_INLINE void store_cached(Word* to, Word value) {
  __atomic_store_n(to, value, __ATOMIC_RELAXED);
}
WARPTAPE_INLINE u32 load_cached(const u32* from) { return load(from); }
WARPTAPE_INLINE u64 load_cached(const u64* from) { return __atomic_load_n(from, __ATOMIC_RELAXED); }
WARPTAPE_INLINE void store_resident(Record* to, Record record) { store_if(true, reinterpret_cast<u64>(to), record); }
WARPTAPE_INLINE u32 low_now() { return static_cast<u32>(now()); }
WARPTAPE_INLINE u32 low_cycles() { return static_cast<u32>(cycles()); }
WARPTAPE_INLINE void keep_order() {}
WARPTAPE_INLINE u32 active_lanes() { return 0; }
WARPTAPE_INLINE void rejoin(u32 /*lanes*/) {}
WARPTAPE_INLINE void trap() { __builtin_trap(); }
WARPTAPE_INLINE u32 anything() { return 0; }
WARPTAPE_INLINE u32 scale(u32 fraction, u32 range) { return static_cast<u32>(u64{fraction} * range >> 32); }
WARPTAPE_INLINE u32 count_ones(u32 bits) { return static_cast<u32>(__builtin_popcount(bits)); }
WARPTAPE_INLINE u32 trailing_zeros(u32 bits) { return bits == 0 ? 32 : static_cast<u32>(__builtin_ctz(bits)); }
WARPTAPE_INLINE u32 select_bits(u32 mask, u32 ones, u32 zeros) { return (ones & mask) | (zeros & ~mask); }
WARPTAPE_INLINE u64 join(u32 low, u32 high) { return static_cast<u64>(high) << 32 | low; }

}  // namespace warptape::platform
