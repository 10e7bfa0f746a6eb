// The only host file that knows the vendor.

// CUB's NVTX ranges would appear in the user's profile, and their static state dies before our exit handler runs.
#define NVTX_DISABLE

#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cub/device/device_memcpy.cuh>
#include <stdexcept>
#include <string>

#include "runtime/calibration.hpp"
#include "runtime/device.hpp"
#include "runtime/mapping.hpp"

namespace warptape::runtime {
namespace {

void check(cudaError_t result, const char* doing) {
  if (result == cudaSuccess) return;
  // The error is ours, so the user's next cudaGetLastError must not find it.
  static_cast<void>(cudaGetLastError());
  throw std::runtime_error(std::string(doing) + " failed: " + cudaGetErrorString(result));
}

/// Calls the driver without linking to it, so that a program starts on a machine that has none.
template <class... Arguments>
CUresult (*driver_function(const char* name))(Arguments...) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault), name);
#else
  check(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault), name);
#endif
  if (function == nullptr) throw std::runtime_error(std::string("the GPU's driver has no ") + name);
  return reinterpret_cast<CUresult (*)(Arguments...)>(function);
}

CUcontext primary_context(int ordinal) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  if (driver_function<CUdevice*, int>("cuDeviceGet")(&device, ordinal) != CUDA_SUCCESS ||
      driver_function<CUcontext*, CUdevice>("cuDevicePrimaryCtxRetain")(&context, device) != CUDA_SUCCESS) {
    throw std::runtime_error("starting a context on the GPU failed");
  }
  return context;
}

/// While it lives, this thread uses that context, and its calls cannot spoil a stream capture.
/// cudaSetDevice could not give the thread back a context of the user's own, or none.
class InContext {
 public:
  explicit InContext(CUcontext context) {
    static const auto kPush = driver_function<CUcontext>("cuCtxPushCurrent");
    static const auto kPop = driver_function<CUcontext*>("cuCtxPopCurrent");
    if (kPush(context) != CUDA_SUCCESS) throw std::runtime_error("the GPU failed or was reset");
    pop_ = kPop;
    static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_));
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    static_cast<void>(cudaThreadExchangeStreamCaptureMode(&mode_));
    CUcontext ours = nullptr;
    pop_(&ours);
  }

 private:
  CUresult (*pop_)(CUcontext*);
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// It neither waits for the default stream nor queues behind the user's blocks.
cudaStream_t make_stream() {
  int least = 0;
  int greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "creating a stream");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest), "creating a stream");
  return stream;
}

__global__ void warptape_clock_burst(Mailbox* mailbox, Burst burst) { answer_pings(mailbox, burst); }

__global__ void warptape_calibrate(Record* scratch, u32 seed, u32* cost) { *cost = measure_event_cost(scratch, seed); }

std::string hex(const char* bytes, size_t size) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const char byte : std::string_view(bytes, size)) {
    text += {kDigits[static_cast<unsigned char>(byte) >> 4], kDigits[static_cast<unsigned char>(byte) & 15]};
  }
  return text;
}

capture::Device describe(int ordinal, const cudaDeviceProp& properties) {
  std::array<char, 32> pci_address{};
  check(cudaDeviceGetPCIBusId(pci_address.data(), pci_address.size(), ordinal), "asking for the PCI address");
  const char* const uuid = properties.uuid.bytes;
  return {.id = static_cast<u32>(ordinal) + 1,
          .ordinal = ordinal,
          .name = properties.name,
          .uuid = "GPU-" + hex(uuid, 4) + "-" + hex(uuid + 4, 2) + "-" + hex(uuid + 6, 2) + "-" + hex(uuid + 8, 2) +
                  "-" + hex(uuid + 10, 6),
          .pci_address = pci_address.data(),
          .processors = static_cast<u32>(properties.multiProcessorCount),
          .warp_size = static_cast<u32>(properties.warpSize)};
}

/// GPU memory for packing, and for CUB's own use while it packs.
constexpr size_t kScratchBytes = size_t{2} << 20;
constexpr u32 kPiecesPerPack = 8192;

/// Pinned memory besides the mirror.
struct Exchange {
  Mailbox mailbox;
  u32 event_cost;
  /// Off and on. A copy that waits in the user's stream reads them later.
  std::array<std::array<detail::Switch, detail::kSwitches>, 2> switches;
  std::array<u32, detail::kSlots> outgoing;
  std::array<const void*, kPiecesPerPack> sources;
  std::array<void*, kPiecesPerPack> destinations;
  std::array<u32, kPiecesPerPack> sizes;
  std::array<std::byte, kScratchBytes> packed;
};

// Nothing is ever freed: a graph may hold a probe for as long as the process lives,
// and cudaFree would wait for every kernel.
class CudaDevice final : public Device, ClockLink {
 public:
  CudaDevice(int ordinal, CUcontext context, const cudaDeviceProp& properties, Geometry plan)
      : context_(context), pinned_(*new Mapping(sizeof(Exchange) + plan.pool_bytes())) {
    description = describe(ordinal, properties);
    geometry = std::move(plan);
    description.memory_bytes = kScratchBytes + geometry.alignment() + geometry.pool_bytes();
    warps_per_processor = static_cast<u32>(properties.maxThreadsPerMultiProcessor / properties.warpSize);
    // Loading a kernel can wait for all that run, and those may wait for us. So it happens before any has a probe.
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, warptape_clock_burst), "loading the clock kernel");
    check(cudaMalloc(&scratch_, description.memory_bytes), "allocating GPU memory for the rings");
    check(cudaHostRegister(pinned_.data(), pinned_.size(), cudaHostRegisterMapped | cudaHostRegisterPortable),
          "pinning host memory");
    check(cudaHostGetDevicePointer(reinterpret_cast<void**>(&exchange_on_gpu_), pinned_.data(), 0),
          "mapping host memory");
    pool = place_pool(scratch_ + kScratchBytes, geometry.alignment());
    mirror = reinterpret_cast<const detail::Pool*>(mirror_bytes());
    warptape_calibrate<<<1, 1, 0, copies_>>>(reinterpret_cast<Record*>(scratch_), 0, &exchange_on_gpu_->event_cost);
    check(cudaMemsetAsync(scratch_, 0, description.memory_bytes, copies_), "clearing the rings");
    check(cudaStreamSynchronize(copies_), "clearing the rings");
    description.event_cost_ps = exchange().event_cost;
    load_packing_kernels();
  }

  void read(std::span<const Range> first, std::span<const Range> then) override {
    const InContext here(context_);
    require_alive();
    enqueue_reads(first);
    enqueue_reads(then);
    check(cudaStreamSynchronize(copies_), "reading the rings");
  }

  bool read_packed(std::span<const Range> ranges) override {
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

  // A reset unpins our pages. Unlike the pool's address, theirs cannot pass to someone else.
  [[nodiscard]] bool is_alive() const override {
    cudaPointerAttributes attributes{};
    return cudaPointerGetAttributes(&attributes, pinned_.data()) == cudaSuccess &&
           attributes.type == cudaMemoryTypeHost;
  }

  ClockLink* clock_link() override { return this; }
  Mailbox& mailbox() override { return exchange().mailbox; }

  void launch(Burst burst) override {
    const InContext here(context_);
    require_alive();
    Mailbox* mailbox = &exchange_on_gpu_->mailbox;
    std::array<void*, 2> arguments = {static_cast<void*>(&mailbox), &burst};
    check(cudaLaunchKernel(warptape_clock_burst, 1, 1, arguments.data(), 0, bursts_), "reading the GPU's clock");
  }

 private:
  [[nodiscard]] Exchange& exchange() const { return *reinterpret_cast<Exchange*>(pinned_.data()); }
  [[nodiscard]] std::byte* mirror_bytes() const { return pinned_.data() + sizeof(Exchange); }
  [[nodiscard]] std::byte* pool_bytes() const { return reinterpret_cast<std::byte*>(pool); }

  void require_alive() const {
    if (!is_alive()) throw std::runtime_error("the GPU failed or was reset");
  }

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

  CUcontext context_;
  const Mapping& pinned_;  ///< CUDA would take the next memory at this address for pinned.
  Exchange* exchange_on_gpu_ = nullptr;
  std::byte* scratch_ = nullptr;
  size_t cub_bytes_ = 0;
  cudaStream_t copies_ = make_stream();
  cudaStream_t packs_ = make_stream();
  cudaStream_t bursts_ = make_stream();
};

}  // namespace

int current_gpu() {
  int ordinal = 0;
  check(cudaGetDevice(&ordinal), "finding a GPU");
  return ordinal;
}

bool has_chosen_gpu() {
  CUcontext context = nullptr;
  return driver_function<CUcontext*>("cuCtxGetCurrent")(&context) == CUDA_SUCCESS && context != nullptr;
}

std::unique_ptr<Device> open_gpu(const PoolRequest& request) {
  CUcontext context = primary_context(request.ordinal);
  const InContext here(context);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, request.ordinal), "asking about the GPU");
  return std::make_unique<CudaDevice>(
      request.ordinal, context, properties,
      plan_geometry(request.memory_bytes - std::min(request.memory_bytes, kScratchBytes), request.ring_bytes,
                    static_cast<u32>(properties.multiProcessorCount),
                    static_cast<u32>(properties.maxThreadsPerMultiProcessor / properties.warpSize)));
}

bool is_capturing(Stream stream) {
  // The default stream cannot be captured, and asking about it while another is captured is an error.
  if (stream.handle() == nullptr || stream.handle() == cudaStreamLegacy) return false;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream.handle()), &status), "asking about the stream");
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace warptape::runtime
