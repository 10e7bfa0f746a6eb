#include <algorithm>

#include "runtime/gpu/in_gpu_memory.hpp"
#include "runtime/host_pool.hpp"

namespace warptape::runtime {

InGpuMemory::InGpuMemory(const Gpu& gpu, Geometry plan)
    : GpuDevice(gpu, std::move(plan)), pinned_(*new capture::Mapping(sizeof(Outgoing) + geometry.pool_bytes())) {
  description.memory_bytes = kScratchBytes + geometry.alignment() + geometry.pool_bytes();
  void* memory = nullptr;
  check(vendor::allocate_coherent(&memory, description.memory_bytes), "allocating GPU memory for the rings");
  scratch_ = static_cast<std::byte*>(memory);
  pin(pinned_.bytes());
  pool = reinterpret_cast<detail::Pool*>(scratch_ + kScratchBytes +
                                         pool_offset(scratch_ + kScratchBytes, geometry.alignment()));
  mirror = reinterpret_cast<const detail::Pool*>(mirror_bytes());
  calibrate(scratch_);
  check(WARPTAPE_GPU(MemsetAsync)(scratch_, 0, description.memory_bytes, copies_), "clearing the rings");
  check(WARPTAPE_GPU(StreamSynchronize)(copies_), "clearing the rings");
}

void InGpuMemory::read(std::span<const Range> first, std::span<const Range> then) {
  const InDriver busy(in_driver_since);
  const InContext here(context_);
  require_alive();
  enqueue_reads(first);
  enqueue_reads(then);
  check(WARPTAPE_GPU(StreamSynchronize)(copies_), "reading the rings");
}

void InGpuMemory::write(size_t offset, std::span<const u32> words) {
  const InDriver busy(in_driver_since);
  const InContext here(context_);
  require_alive();
  std::ranges::copy(words, outgoing().words.begin());
  check(WARPTAPE_GPU(MemcpyAsync)(pool_bytes() + offset, outgoing().words.data(), words.size_bytes(),
                                  WARPTAPE_GPU(MemcpyHostToDevice), copies_),
        "writing to the GPU");
  check(WARPTAPE_GPU(StreamSynchronize)(copies_), "writing to the GPU");
}

void InGpuMemory::set_recording(u32 session, std::optional<Stream> stream) {
  const InContext here(context_);
  require_alive();
  auto& switches = outgoing().switches.at(session != 0 ? 1 : 0);
  switches.fill({session});
  check(WARPTAPE_GPU(MemcpyAsync)(&pool->switches, switches.data(), sizeof switches, WARPTAPE_GPU(MemcpyHostToDevice),
                                  stream ? native(*stream) : copies_),
        "starting or stopping the recording");
  if (!stream) check(WARPTAPE_GPU(StreamSynchronize)(copies_), "starting or stopping the recording");
}

// Starting a copy takes as long as moving this many bytes.
void InGpuMemory::enqueue_reads(std::span<const Range> ranges) {
  constexpr size_t kBridgedBytes = 128 << 10;
  for (size_t next = 0; next < ranges.size();) {
    const size_t begin = ranges[next].offset;
    size_t end = begin;
    for (; next < ranges.size() && ranges[next].offset <= end + kBridgedBytes; ++next) {
      end = ranges[next].offset + ranges[next].size;
    }
    check(WARPTAPE_GPU(MemcpyAsync)(mirror_bytes() + begin, pool_bytes() + begin, end - begin,
                                    WARPTAPE_GPU(MemcpyDeviceToHost), copies_),
          "reading the rings");
  }
}

}  // namespace warptape::runtime
