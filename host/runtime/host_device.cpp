// The rings of host threads, and of kernels that run on the CPU.
#include <atomic>

#include "runtime/calibration.hpp"
#include "runtime/device.hpp"
#include "runtime/mapping.hpp"

namespace warptape::runtime {
namespace {

// Rings are shared out as for a small GPU, whatever the machine: threads, not cores, need them.
constexpr u32 kProcessors = 16;
constexpr u32 kWarpsPerProcessor = 64;

class HostDevice final : public Device {
 public:
  HostDevice(Geometry plan, size_t memory_bytes)
      : memory_(plan.pool_bytes() + plan.alignment()), copy_(plan.pool_bytes()) {
    description.name = "CPU";
    description.warp_size = 1;
    Record scratch{};
    description.event_cost_ps = measure_event_cost(&scratch, barrier_);
    description.processors = kProcessors;
    description.memory_bytes = memory_bytes;
    geometry = std::move(plan);
    warps_per_processor = kWarpsPerProcessor;
    pool = place_pool(memory_.data(), geometry.alignment());
    mirror = reinterpret_cast<const detail::Pool*>(copy_.data());
  }

  void read(std::span<const Range> first, std::span<const Range> then) override {
    for (const auto ranges : {first, then}) {
      for (const Range range : ranges) copy(range);
      barrier_.fetch_add(1);
    }
  }

  void write(size_t offset, std::span<const u32> words) override {
    u32* to = reinterpret_cast<u32*>(pool) + offset / sizeof(u32);
    for (const u32 word : words) platform::store_release(to++, word);
  }

  void set_recording(u32 session, std::optional<Stream> /*stream*/) override {
    for (detail::Switch& each : pool->switches) platform::store_release(&each.session, session);
  }

 private:
  void copy(Range range) {
    const auto* from = reinterpret_cast<const Record*>(pool);
    auto* to = reinterpret_cast<Record*>(copy_.data());
    for (size_t i = range.offset / sizeof(Record); i * sizeof(Record) < range.offset + range.size; ++i) {
      to[i] = cpu::load_whole(from + i);
    }
  }

  Mapping memory_;
  Mapping copy_;
  std::atomic<u32> barrier_ = 0;  ///< Orders the loads. A fence would do, but ThreadSanitizer refuses fences.
};

}  // namespace

std::unique_ptr<Device> open_host_device(const PoolRequest& request) {
  return std::make_unique<HostDevice>(
      plan_geometry(request.memory_bytes, request.ring_bytes, kProcessors, kWarpsPerProcessor), request.memory_bytes);
}

}  // namespace warptape::runtime
