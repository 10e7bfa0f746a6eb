// A pool in host memory, which the host reads and writes without a driver.
#pragma once

#include "runtime/device.hpp"

namespace warptape::runtime {

/// How far from `memory` a pool must start for its rings to be aligned. That is less than `alignment`.
inline size_t pool_offset(const void* memory, size_t alignment) {
  return -(reinterpret_cast<uintptr_t>(memory) + sizeof(detail::Pool)) & (alignment - 1);
}

/// Room for a pool of that geometry in the request's black box. Nothing if there is none, or, after a warning, no room.
std::optional<BoxPart> room_in_black_box(const PoolRequest& request, const Geometry& geometry);

class HostPool {
 public:
  HostPool(std::byte* pool, const Geometry& geometry)
      : pool_(reinterpret_cast<detail::Pool*>(pool)), copy_(geometry.pool_bytes()) {}

  /// As those of Device.
  void read(std::span<const Range> first, std::span<const Range> then);
  void write(size_t offset, std::span<const u32> words);
  void set_recording(u32 session);

  [[nodiscard]] detail::Pool* pool() const { return pool_; }
  [[nodiscard]] const detail::Pool* mirror() const { return reinterpret_cast<const detail::Pool*>(copy_.data()); }

 private:
  detail::Pool* pool_;
  capture::Mapping copy_;
  std::atomic<u32> barrier_ = 0;  ///< Orders the loads. A fence would do, but ThreadSanitizer refuses fences.
};

}  // namespace warptape::runtime
