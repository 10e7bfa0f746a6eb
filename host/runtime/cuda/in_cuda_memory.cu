// What CUDA adds to a pool in GPU memory: sparse rings are gathered by CUB, and another process can read them all.

// CUB's NVTX ranges would appear in the user's profile, and their static state dies before our exit handler runs.
#define NVTX_DISABLE

#include <algorithm>
#include <chrono>
#include <cub/device/device_memcpy.cuh>

#include "runtime/cuda/outside_read.hpp"
#include "runtime/gpu/in_gpu_memory.hpp"

namespace warptape::runtime {
namespace {

constexpr u32 kPiecesPerPack = 8192;

/// In pinned memory.
struct Pack {
  std::array<const void*, kPiecesPerPack> sources;
  std::array<void*, kPiecesPerPack> destinations;
  std::array<u32, kPiecesPerPack> sizes;
  std::array<std::byte, kScratchBytes> packed;
};

class InCudaMemory final : public InGpuMemory {
 public:
  InCudaMemory(const Gpu& gpu, Geometry plan)
      : InGpuMemory(gpu, std::move(plan)),
        pack_memory_(*new capture::Mapping(sizeof(Pack))),
        pack_on_gpu_(reinterpret_cast<Pack*>(pin(pack_memory_.bytes()))),
        outside_{.offset = static_cast<size_t>(pool_bytes() - scratch_), .bytes = geometry.pool_bytes()} {
    load_packing_kernels();
    // It could not be asked for in a hang. Where there is no IPC, all else still works.
    vendor::succeeded(cudaIpcGetMemHandle(reinterpret_cast<cudaIpcMemHandle_t*>(&outside_.handle), scratch_));
    std::ranges::copy(gpu.properties.uuid.bytes, outside_.uuid.begin());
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

  [[nodiscard]] std::unique_ptr<capture::Mapping> read_from_outside() const override { return read_over_ipc(outside_); }

 private:
  void load_packing_kernels() {
    check(run_cub(nullptr, kPiecesPerPack), "sizing the packing kernel");
    constexpr size_t kAlignment = 256;
    cub_bytes_ = (cub_bytes_ + kAlignment - 1) / kAlignment * kAlignment;
    const std::array<Range, 1> anything = {{{0, sizeof(Record)}}};
    pack_some(anything);
  }

  cudaError_t run_cub(void* workspace, u32 pieces) {
    return cub::DeviceMemcpy::Batched(workspace, cub_bytes_, reinterpret_cast<const void**>(&pack_on_gpu_->sources),
                                      reinterpret_cast<void**>(&pack_on_gpu_->destinations),
                                      reinterpret_cast<u32*>(&pack_on_gpu_->sizes), pieces, packs_);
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
    Pack& shared = *reinterpret_cast<Pack*>(pack_memory_.data());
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

  const capture::Mapping& pack_memory_;
  Pack* pack_on_gpu_;
  size_t cub_bytes_ = 0;
  OutsideRequest outside_;
  cudaStream_t packs_ = make_stream();
};

}  // namespace

std::unique_ptr<Device> open_in_gpu_memory(const Gpu& gpu, Geometry plan) {
  return std::make_unique<InCudaMemory>(gpu, std::move(plan));
}

}  // namespace warptape::runtime
