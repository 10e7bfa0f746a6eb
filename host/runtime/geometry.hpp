// How a pool's memory is divided into rings.
#pragma once

#include <array>
#include <vector>
#include <warptape/device/pool.hpp>

namespace warptape::runtime {

struct RingPlace {
  u32 slot;
  u32 shift;

  [[nodiscard]] size_t bytes() const { return size_t{1} << shift; }
  /// From the start of the pool.
  [[nodiscard]] size_t offset() const { return sizeof(detail::Pool) + (size_t{slot} << shift); }
};

struct Geometry {
  static constexpr size_t kMinRingBytes = size_t{1} << detail::kMinRingShift;
  static constexpr size_t kMaxRingBytes = size_t{1} << detail::kMaxRingShift;

  std::array<detail::Tier, detail::kTiers> tiers;
  std::array<detail::Tier, detail::kRetrySteps> retries;
  std::vector<RingPlace> rings;  ///< In order of address and of slot.

  [[nodiscard]] size_t pool_bytes() const { return rings.back().offset() + rings.back().bytes(); }
  /// The first ring must lie on a multiple of this.
  [[nodiscard]] size_t alignment() const { return rings.front().bytes(); }
};

/// Divides `budget`, which also covers the pool's tables and its alignment. A `ring_bytes` of zero gives rings of four
/// sizes, for launches of 1, 4, 16 and `warps_per_processor` channels a processor. Throws if no ring fits.
Geometry plan_geometry(size_t budget, size_t ring_bytes, u32 processors, u32 warps_per_processor);

}  // namespace warptape::runtime
