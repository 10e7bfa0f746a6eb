// The platform's functions in host code, apart from those in builtins.hpp. platform.hpp describes them.
#pragma once

#include <warptape/device/platform/host_thread.hpp>

namespace warptape::platform {

WARPTAPE_INLINE bool on_gpu() { return false; }
WARPTAPE_INLINE u32 warp_size() { return 1; }
// The raw clock is neither stepped nor slewed.
WARPTAPE_INLINE u64 now() {
  timespec time{};
  static_cast<void>(clock_gettime(CLOCK_MONOTONIC_RAW, &time));
  return static_cast<u64>(time.tv_sec) * 1000000000 + static_cast<u64>(time.tv_nsec);
}
WARPTAPE_INLINE u64 cycles() { return now(); }
WARPTAPE_INLINE u32 grid_id() { return cpu::place().grid_id; }
WARPTAPE_INLINE u32 processor() { return static_cast<u32>(sched_getcpu()); }
WARPTAPE_INLINE u32 warp_slot() { return cpu::place().warp; }
WARPTAPE_INLINE void store_if(bool wanted, u64 address, Record record) {
  if (wanted) cpu::store_whole(reinterpret_cast<Record*>(address), record);
}
WARPTAPE_INLINE Record load(const Record* from) { return cpu::load_whole(from); }
// NOLINTBEGIN(readability-non-const-parameter): the builtins write through these pointers.
WARPTAPE_INLINE void store(u32* to, u32 value) { __atomic_store_n(to, value, __ATOMIC_RELEASE); }
WARPTAPE_INLINE u32 fetch_or(u32* word, u32 bits) { return __atomic_fetch_or(word, bits, __ATOMIC_ACQUIRE); }
// NOLINTEND(readability-non-const-parameter)
WARPTAPE_INLINE void sync_warp() {}
WARPTAPE_INLINE u32 first_lane_with(bool condition) { return condition ? 0 : kNoLane; }
WARPTAPE_INLINE u32 word_of_lane(u32 word, u32 /*lane*/) { return word; }
WARPTAPE_INLINE void pause() { sched_yield(); }
// Outside cpu::launch, each thread counts as a block of its own, whose index is the system's thread id.
WARPTAPE_INLINE Dim3 block_index() {
  thread_local const auto thread = static_cast<u32>(syscall(SYS_gettid));
  return grid_id() == 0 ? Dim3{thread, 0, 0} : cpu::place().block;
}
WARPTAPE_INLINE Dim3 grid_size() { return cpu::place().grid; }
WARPTAPE_INLINE u32 thread_index() { return cpu::place().warp; }
WARPTAPE_INLINE u32 block_threads() { return cpu::place().warps; }

}  // namespace warptape::platform
