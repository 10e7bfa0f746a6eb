// A pool in the GPU's own memory, read by DMA.

// CUB's NVTX ranges would appear in the user's profile, and their static state dies before our exit handler runs.
#define NVTX_DISABLE

#include <algorithm>
#include <chrono>
#include <cub/device/device_memcpy.cuh>

#include "runtime/cuda/gpu_device.hpp"
#include "runtime/cuda/outside_read.hpp"
#include "runtime/host_pool.hpp"

namespace warptape::runtime {
namespace {

constexpr u32 kPiecesPerPack = 8192;

/// Pinned memory besides the mirror.
struct Exchange {
  /// Off and on. A copy that waits in the user's stream reads them later.
  std::array<std::array<detail::Switch, detail::kSwitches>, 2> switches;
  std::array<u32, detail::kSlots> outgoing;
  std::array<const void*, kPiecesPerPack> sources;
  std::array<void*, kPiecesPerPack> destinations;
  std::array<u32, kPiecesPerPack> sizes;
  std::array<std::byte, kScratchBytes> packed;
};

class InDriver {
 public:
  explicit InDriver(std::atomic<u64>& since) : since_(since) { since_ = platform::now(); }
  InDriver(const InDriver&) = delete;
  InDriver& operator=(const InDriver&) = delete;
  ~InDriver() { since_ = 0; }

 private:
  std::atomic<u64>& since_;
};

class InGpuMemory final : public GpuDevice {
 public:
  InGpuMemory(int ordinal, CUcontext context, const cudaDeviceProp& properties, Geometry plan)
      : GpuDevice(ordinal, context, properties, std::move(plan)),
        pinned_(*new capture::Mapping(sizeof(Exchange) + geometry.pool_bytes())) {
    description.memory_bytes = kScratchBytes + geometry.alignment() + geometry.pool_bytes();
    check(cudaMalloc(&scratch_, description.memory_bytes), "allocating GPU memory for the rings");
    exchange_on_gpu_ = reinterpret_cast<Exchange*>(pin(pinned_.bytes()));
    const size_t offset = kScratchBytes + pool_offset(scratch_ + kScratchBytes, geometry.alignment());
    pool = reinterpret_cast<detail::Pool*>(scratch_ + offset);
    mirror = reinterpret_cast<const detail::Pool*>(mirror_bytes());
    calibrate(scratch_);
    check(cudaMemsetAsync(scratch_, 0, description.memory_bytes, copies_), "clearing the rings");
    check(cudaStreamSynchronize(copies_), "clearing the rings");
    load_packing_kernels();
    // It could not be asked for in a hang. Where there is no IPC, all else still works.
    outside_ = {.offset = offset, .bytes = geometry.pool_bytes()};
    if (cudaIpcGetMemHandle(reinterpret_cast<cudaIpcMemHandle_t*>(&outside_.handle), scratch_) != cudaSuccess)
      static_cast<void>(cudaGetLastError());
    std::ranges::copy(properties.uuid.bytes, outside_.uuid.begin());
  }

  void read(std::span<const Range> first, std::span<const Range> then) override {
    const InDriver busy(in_driver_since);
    const InContext here(context_);
    require_alive();
    enqueue_reads(first);
    enqueue_reads(then);
    check(cudaStreamSynchronize(copies_), "reading the rings");
  }

  bool read_packed(std::span<const Range> ranges) override {
    const InDriver busy(in_driver_since);
    const InContext here(context_);
    require_alive();
    while (!ranges.empty()) {
      const size_t pieces = pack_some(ranges);
      if (pieces == 0) return false;
      ranges = ranges.subspan(pieces);
    }
    return true;
  }

  void write(size_t offset, std::span<const u32> words) override {
    const InDriver busy(in_driver_since);
    const InContext here(context_);
    require_alive();
    std::ranges::copy(words, exchange().outgoing.begin());
    check(cudaMemcpyAsync(pool_bytes() + offset, exchange().outgoing.data(), words.size_bytes(), cudaMemcpyHostToDevice,
                          copies_),
          "writing to the GPU");
    check(cudaStreamSynchronize(copies_), "writing to the GPU");
  }

  void set_recording(u32 session, std::optional<Stream> stream) override {
    const InContext here(context_);
    require_alive();
    auto& switches = exchange().switches.at(session != 0 ? 1 : 0);
    switches.fill({session});
    check(cudaMemcpyAsync(&pool->switches, switches.data(), sizeof switches, cudaMemcpyHostToDevice,
                          stream ? static_cast<cudaStream_t>(stream->handle()) : copies_),
          "starting or stopping the recording");
    if (!stream) check(cudaStreamSynchronize(copies_), "starting or stopping the recording");
  }

  [[nodiscard]] std::unique_ptr<capture::Mapping> read_from_outside() const override { return read_over_ipc(outside_); }

 private:
  [[nodiscard]] Exchange& exchange() const { return *reinterpret_cast<Exchange*>(pinned_.data()); }
  [[nodiscard]] std::byte* mirror_bytes() const { return pinned_.data() + sizeof(Exchange); }
  [[nodiscard]] std::byte* pool_bytes() const { return reinterpret_cast<std::byte*>(pool); }

  void load_packing_kernels() {
    check(run_cub(nullptr, kPiecesPerPack), "sizing the packing kernel");
    constexpr size_t kAlignment = 256;
    cub_bytes_ = (cub_bytes_ + kAlignment - 1) / kAlignment * kAlignment;
    const std::array<Range, 1> anything = {{{0, sizeof(Record)}}};
    pack_some(anything);
  }

  cudaError_t run_cub(void* workspace, u32 pieces) {
    return cub::DeviceMemcpy::Batched(workspace, cub_bytes_, reinterpret_cast<const void**>(&exchange_on_gpu_->sources),
                                      reinterpret_cast<void**>(&exchange_on_gpu_->destinations),
                                      reinterpret_cast<u32*>(&exchange_on_gpu_->sizes), pieces, packs_);
  }

  // Starting a copy takes as long as moving this many bytes.
  void enqueue_reads(std::span<const Range> ranges) {
    constexpr size_t kBridgedBytes = 128 << 10;
    for (size_t next = 0; next < ranges.size();) {
      const size_t begin = ranges[next].offset;
      size_t end = begin;
      for (; next < ranges.size() && ranges[next].offset <= end + kBridgedBytes; ++next) {
        end = ranges[next].offset + ranges[next].size;
      }
      check(cudaMemcpyAsync(mirror_bytes() + begin, pool_bytes() + begin, end - begin, cudaMemcpyDeviceToHost, copies_),
            "reading the rings");
    }
  }

  // A pack that is given up on may still run later. It then writes only to the scratch memory.
  bool packing_ends_within(std::chrono::microseconds patience) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    cudaError_t state = cudaErrorNotReady;
    while ((state = cudaStreamQuery(packs_)) == cudaErrorNotReady) {
      if (std::chrono::steady_clock::now() >= deadline) return false;
    }
    check(state, "packing the rings");
    return true;
  }

  /// Returns how many of the ranges it has copied to the mirror.
  size_t pack_some(std::span<const Range> ranges) {
    if (!packing_ends_within({})) return 0;
    Exchange& shared = exchange();
    std::byte* const packed = scratch_ + cub_bytes_;
    u32 pieces = 0;
    size_t bytes = 0;
    for (const Range range : ranges) {
      if (pieces == kPiecesPerPack || cub_bytes_ + bytes + range.size > kScratchBytes) break;
      shared.sources.at(pieces) = pool_bytes() + range.offset;
      shared.destinations.at(pieces) = packed + bytes;
      shared.sizes.at(pieces++) = static_cast<u32>(range.size);
      bytes += range.size;
    }
    if (pieces == 0) return 0;
    check(run_cub(scratch_, pieces), "packing the rings");
    if (!packing_ends_within(std::chrono::milliseconds(2))) return 0;
    check(cudaMemcpyAsync(shared.packed.data(), packed, bytes, cudaMemcpyDeviceToHost, copies_), "reading the rings");
    check(cudaStreamSynchronize(copies_), "reading the rings");
    const std::byte* from = shared.packed.data();
    for (const Range range : ranges.first(pieces)) {
      std::memcpy(mirror_bytes() + range.offset, from, range.size);
      from += range.size;
    }
    return pieces;
  }

  const capture::Mapping& pinned_;
  Exchange* exchange_on_gpu_ = nullptr;
  std::byte* scratch_ = nullptr;
  size_t cub_bytes_ = 0;
  OutsideRequest outside_{};
  cudaStream_t copies_ = make_stream();
  cudaStream_t packs_ = make_stream();
};

}  // namespace

std::unique_ptr<Device> open_in_gpu_memory(int ordinal, CUcontext context, const cudaDeviceProp& properties,
                                           Geometry plan) {
  return std::make_unique<InGpuMemory>(ordinal, context, properties, std::move(plan));
}

}  // namespace warptape::runtime
