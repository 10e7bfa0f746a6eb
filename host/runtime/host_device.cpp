// The rings of host threads, and of kernels that run on the CPU.
#include "runtime/calibration.hpp"
#include "runtime/host_pool.hpp"

namespace warptape::runtime {
namespace {

// Rings are shared out as for a small GPU, whatever the machine: threads, not cores, need them.
constexpr u32 kProcessors = 16;
constexpr u32 kWarpsPerProcessor = 64;

class HostDevice final : public Device {
 public:
  explicit HostDevice(const PoolRequest& request) {
    description.name = "CPU";
    description.warp_size = 1;
    Record scratch{};
    description.event_cost_ps = measure_event_cost(&scratch, static_cast<u32>(in_driver_since));
    description.processors = kProcessors;
    description.memory_bytes = request.memory_bytes;
    geometry = plan_geometry(request.memory_bytes, request.ring_bytes, kProcessors, kWarpsPerProcessor);
    warps_per_processor = kWarpsPerProcessor;
    const std::optional<BoxPart> part = room_in_black_box(request, geometry);
    std::byte* const memory =
        part ? part->bytes.data() : own_memory_.emplace(geometry.pool_bytes() + geometry.alignment()).data();
    const size_t offset = pool_offset(memory, geometry.alignment());
    rings_ = std::make_unique<HostPool>(memory + offset, geometry);
    pool = host_pool = rings_->pool();
    mirror = rings_->mirror();
    box_offset = part ? part->offset + offset : 0;
  }

  void read(std::span<const Range> first, std::span<const Range> then) override { rings_->read(first, then); }
  void write(size_t offset, std::span<const u32> words) override { rings_->write(offset, words); }
  void set_recording(u32 session, std::optional<Stream> /*stream*/) override { rings_->set_recording(session); }

 private:
  std::optional<capture::Mapping> own_memory_;
  std::unique_ptr<HostPool> rings_;
};

}  // namespace

std::unique_ptr<Device> open_host_device(const PoolRequest& request) { return std::make_unique<HostDevice>(request); }

}  // namespace warptape::runtime
