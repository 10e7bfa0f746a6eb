// What a CPU thread has in place of a warp's hardware: its position in a grid, and 16-byte accesses.
#pragma once

#include <warptape/device/platform/basics.hpp>

namespace warptape::cpu {

/// The calling thread's position in its grid. A CPU thread is a warp with one lane.
struct Place {
  Dim3 grid;
  Dim3 block{0, 0, 0};
  u32 warps = 1;
  u32 warp = 0;
  u32 grid_id = 0;  ///< Zero outside cpu::launch.
};

inline Place& place() {
  thread_local Place current;
  return current;
}

// An aligned 16-byte vector access is indivisible on x86-64 with AVX, and on Armv8.4. The drain deliberately reads
// records while they are being written. ThreadSanitizer has no 16-byte atomic to model that, so it is off here.
using RecordBits = u32 __attribute__((vector_size(16), may_alias));

__attribute__((no_sanitize("thread"))) inline void store_whole(Record* to, Record from) {
  *reinterpret_cast<volatile RecordBits*>(to) = RecordBits{from.low, from.high, from.site, from.payload};
}

__attribute__((no_sanitize("thread"))) inline Record load_whole(const Record* from) {
  const RecordBits bits = *reinterpret_cast<const volatile RecordBits*>(from);
  return {bits[0], bits[1], bits[2], bits[3]};
}

}  // namespace warptape::cpu
