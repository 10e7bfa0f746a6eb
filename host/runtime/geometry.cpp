#include "runtime/geometry.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

namespace warptape::runtime {
namespace {

struct Share {
  u32 shift = 0;
  size_t rings = 0;
};
using Shares = std::array<Share, detail::kTiers>;

/// How many times, as a shift, each tier's rings are larger than the smallest.
constexpr std::array<u32, detail::kTiers> kGrowth = {5, 4, 2, 0};

/// The bytes left for rings once the first is aligned.
size_t room(size_t budget, u32 largest_shift) {
  return budget - std::min(budget, sizeof(detail::Pool) + (size_t{1} << largest_shift));
}

Shares share_out(size_t budget, size_t processors, size_t warps_per_processor) {
  const std::array<size_t, detail::kTiers> wanted = {processors, 4 * processors, 16 * processors,
                                                     warps_per_processor * processors};
  size_t units = 0;
  for (u32 tier = 0; tier < detail::kTiers; ++tier) units += wanted.at(tier) << kGrowth.at(tier);
  u32 shift = detail::kMinRingShift;
  while (shift + kGrowth[0] < detail::kMaxRingShift &&
         (units << (shift + 1) <= budget || room(budget, 0) >> shift > detail::kSlots))
    ++shift;

  // Small rings come first, since a channel with none is lost whole. No tier may starve those after it.
  constexpr std::array<size_t, detail::kTiers> kMostPercentOfRest = {100, 70, 45, 40};
  size_t rest = std::min(room(budget, shift + kGrowth[0]), size_t{detail::kSlots} << shift);
  Shares shares;
  for (u32 tier = detail::kTiers; tier-- > 0;) {
    Share& share = shares.at(tier);
    share.shift = shift + kGrowth.at(tier);
    share.rings = rest * kMostPercentOfRest.at(tier) / 100 >> share.shift;
    if (tier != 0) share.rings = std::min(share.rings, wanted.at(tier));
    rest -= share.rings << share.shift;
  }
  return shares;
}

/// A channel that finds its ring taken looks twice more in its tier, then at smaller rings, and last at larger ones.
void link_retries(Geometry& geometry) {
  constexpr std::array<u32, 24> kOrder = {0, 0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3, 3, 2, 2, 2, 1, 1, 1, 0, 0};
  const auto plain = geometry.tiers;
  u32 next = 0;
  for (u32 step = kOrder.size(); step > 0; --step) {
    const u32 tier = kOrder.at(step - 1);
    if (plain.at(tier).count() == 0) continue;
    geometry.retries.at(step) = {plain.at(tier).rings, plain.at(tier).rules | next << 8};
    geometry.tiers.at(tier).rules = plain.at(tier).rules | step << 8;
    next = step;
  }
}

}  // namespace

Geometry plan_geometry(size_t budget, size_t ring_bytes, u32 processors, u32 warps_per_processor) {
  Shares shares;
  if (ring_bytes == 0) {
    shares = share_out(budget, processors, warps_per_processor);
  } else {
    const auto shift = static_cast<u32>(std::countr_zero(ring_bytes));
    shares.back() = {shift, std::min<size_t>(room(budget, shift) >> shift, detail::kSlots)};
  }
  if (shares.back().rings == 0)
    throw std::runtime_error("no ring fits in the memory allowed; raise WARPTAPE_MEMORY_MIB");

  Geometry geometry;
  size_t offset = 0;
  for (u32 tier = 0; tier < detail::kTiers; ++tier) {
    const auto [shift, rings] = shares.at(tier);
    const auto first_slot = static_cast<u32>(offset >> shift);
    geometry.tiers.at(tier) = {first_slot | static_cast<u32>(rings) << 16, shift};
    for (u32 ring = 0; ring < rings; ++ring) geometry.rings.push_back({first_slot + ring, shift});
    offset += rings << shift;
  }
  link_retries(geometry);
  return geometry;
}

}  // namespace warptape::runtime
