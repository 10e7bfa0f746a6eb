#include "runtime/geometry.hpp"

#include "support/property.hpp"

namespace warptape::test {
namespace {

TEST(Geometry, RingsAreAlignedApartAndWithinTheBudget) {
  EXPECT_TRUE(holds([] {
    const size_t budget = any_between<size_t>(4, 1 << any_between(3, 12)) << 20;
    const size_t ring_bytes = *rc::gen::element(0, 0, 0, 2048, 1 << 19);
    const runtime::Geometry geometry =
        runtime::plan_geometry(budget, ring_bytes, any_between(1U, 320U), *rc::gen::element(32U, 48U, 64U));
    RC_ASSERT(geometry.pool_bytes() + geometry.alignment() <= budget);

    size_t end = sizeof(detail::Pool);
    int64_t slot = -1;
    for (const runtime::RingPlace ring : geometry.rings) {
      RC_ASSERT(ring.offset() == std::exchange(end, ring.offset() + ring.bytes()));
      RC_ASSERT(std::exchange(slot, ring.slot) < int64_t{ring.slot});
    }
    RC_ASSERT(slot < int64_t{detail::kSlots});

    size_t in_tiers = 0;
    for (detail::Tier tier : geometry.tiers) {
      in_tiers += tier.count();
      for (u32 step = 0; tier.retry_step() != 0; tier = geometry.retries.at(step)) {
        RC_ASSERT(std::exchange(step, tier.retry_step()) < tier.retry_step());
        RC_ASSERT(geometry.retries.at(step).count() > 0U);
      }
    }
    RC_ASSERT(in_tiers == geometry.rings.size());
  }));
}

TEST(Geometry, TheDefaultHasARingForEveryResidentWarpOfAnH100) {
  EXPECT_GE(runtime::plan_geometry(62 << 20, 0, 132, 64).tiers.back().count(), 132 * 64);
}

}  // namespace
}  // namespace warptape::test
