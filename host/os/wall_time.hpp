// The system's clock, by which PyTorch and CUPTI time their records.
#pragma once

#include <chrono>
#include <cstdint>

namespace warptape::runtime {

/// In nanoseconds since 1970.
inline int64_t wall_time() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace warptape::runtime
