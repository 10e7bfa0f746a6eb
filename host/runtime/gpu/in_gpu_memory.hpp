// A pool in the GPU's own memory, read by DMA. Each vendor's folder adds what only it can do.
#pragma once

#include "runtime/gpu/gpu_device.hpp"

namespace warptape::runtime {

class InGpuMemory : public GpuDevice {
 public:
  InGpuMemory(const Gpu& gpu, Geometry plan);

  void read(std::span<const Range> first, std::span<const Range> then) final;
  void write(size_t offset, std::span<const u32> words) final;
  void set_recording(u32 session, std::optional<Stream> stream) final;

 protected:
  class InDriver {
   public:
    explicit InDriver(std::atomic<u64>& since) : since_(since) { since_ = platform::now(); }
    InDriver(const InDriver&) = delete;
    InDriver& operator=(const InDriver&) = delete;
    ~InDriver() { since_ = 0; }

   private:
    std::atomic<u64>& since_;
  };

  [[nodiscard]] std::byte* mirror_bytes() const { return pinned_.data() + sizeof(Outgoing); }
  [[nodiscard]] std::byte* pool_bytes() const { return reinterpret_cast<std::byte*>(pool); }

  std::byte* scratch_ = nullptr;  ///< The start of the allocation.
  vendor::Stream copies_ = make_stream();

 private:
  /// Pinned memory besides the mirror.
  struct Outgoing {
    /// Off and on. A copy that waits in the user's stream reads them later.
    std::array<std::array<detail::Switch, detail::kSwitches>, 2> switches;
    std::array<u32, detail::kSlots> words;
  };

  [[nodiscard]] Outgoing& outgoing() const { return *reinterpret_cast<Outgoing*>(pinned_.data()); }
  void enqueue_reads(std::span<const Range> ranges);

  const capture::Mapping& pinned_;
};

}  // namespace warptape::runtime
