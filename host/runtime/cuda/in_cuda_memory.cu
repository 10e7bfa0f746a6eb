// What CUDA adds to a pool in GPU memory: a kernel gathers sparse rings, and another process can read them all.
#include <algorithm>
#include <chrono>

#include "runtime/cuda/outside_read.hpp"
#include "runtime/gpu/in_gpu_memory.hpp"

namespace warptape::runtime {
namespace {

constexpr u32 kPiecesPerPack = 8192;
constexpr u32 kPackThreads = 32;

/// In records.
struct Piece {
  size_t from;
  u32 to;
  u32 count;
};

/// In pinned memory.
struct Pack {
  std::array<Piece, kPiecesPerPack> pieces;
  std::array<Record, kScratchBytes / sizeof(Record)> packed;
};

// As a guest, it takes one warp, few registers and no shared memory for a block. CUB's batched copy takes far more.
__global__ __launch_bounds__(kPackThreads) void warptape_pack(const Piece* pieces, const Record* __restrict__ pool,
                                                              Record* __restrict__ packed) {
  const Piece piece = pieces[blockIdx.x];
#pragma unroll 2
  for (u32 index = threadIdx.x; index < piece.count; index += kPackThreads)
    packed[piece.to + index] = pool[piece.from + index];
}

class InCudaMemory final : public InGpuMemory {
 public:
  InCudaMemory(const Gpu& gpu, Geometry plan)
      : InGpuMemory(gpu, std::move(plan)),
        pack_memory_(*new capture::Mapping(sizeof(Pack))),
        pack_on_gpu_(reinterpret_cast<Pack*>(pin(pack_memory_.bytes()))),
        outside_{.offset = static_cast<size_t>(pool_bytes() - scratch_), .bytes = geometry.pool_bytes()} {
    vendor::load_as_guest(vendor::address_of(warptape_pack), "loading the packing kernel");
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
  void launch_pack(u32 blocks) {
    void* pieces = &pack_on_gpu_->pieces;
    std::array<void*, 3> arguments = {static_cast<void*>(&pieces), static_cast<void*>(&pool),
                                      static_cast<void*>(&scratch_)};
    check(cudaLaunchKernel(vendor::address_of(warptape_pack), blocks, kPackThreads, arguments.data(), 0, packs_),
          "packing the rings");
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
    u32 pieces = 0;
    u32 records = 0;
    for (const Range range : ranges) {
      const auto count = static_cast<u32>(range.size / sizeof(Record));
      if (pieces == kPiecesPerPack || records + count > shared.packed.size()) break;
      shared.pieces.at(pieces++) = {.from = range.offset / sizeof(Record), .to = records, .count = count};
      records += count;
    }
    if (pieces == 0) return 0;
    launch_pack(pieces);
    if (!packing_ends_within(std::chrono::milliseconds(2))) return 0;
    check(cudaMemcpyAsync(shared.packed.data(), scratch_, records * sizeof(Record), cudaMemcpyDeviceToHost, copies_),
          "reading the rings");
    check(cudaStreamSynchronize(copies_), "reading the rings");
    for (const Piece& piece : std::span(shared.pieces).first(pieces)) {
      std::memcpy(mirror_bytes() + piece.from * sizeof(Record), shared.packed.data() + piece.to,
                  piece.count * sizeof(Record));
    }
    return pieces;
  }

  const capture::Mapping& pack_memory_;
  Pack* pack_on_gpu_;
  OutsideRequest outside_;
  cudaStream_t packs_ = make_stream();
};

}  // namespace

std::unique_ptr<Device> open_in_gpu_memory(const Gpu& gpu, Geometry plan) {
  return std::make_unique<InCudaMemory>(gpu, std::move(plan));
}

}  // namespace warptape::runtime
