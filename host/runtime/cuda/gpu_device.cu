#include "runtime/calibration.hpp"
#include "runtime/cuda/gpu_device.hpp"
#include "runtime/host_pool.hpp"

namespace warptape::runtime {
namespace {

__global__ void warptape_clock_burst(Mailbox* mailbox, Burst burst) { answer_pings(mailbox, burst); }

__global__ void warptape_calibrate(Record* scratch, u32 seed, u32* cost) { *cost = measure_event_cost(scratch, seed); }

__global__ void warptape_marker(Probe probe) { probe.open(per_block()).close(); }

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

}  // namespace

std::byte* pin(std::span<std::byte> memory) {
  check(cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterMapped | cudaHostRegisterPortable),
        "pinning host memory");
  void* on_gpu = nullptr;
  check(cudaHostGetDevicePointer(&on_gpu, memory.data(), 0), "mapping host memory");
  return static_cast<std::byte*>(on_gpu);
}

GpuDevice::GpuDevice(int ordinal, CUcontext context, const cudaDeviceProp& properties, Geometry plan)
    : context_(context) {
  description = describe(ordinal, properties);
  geometry = std::move(plan);
  warps_per_processor = static_cast<u32>(properties.maxThreadsPerMultiProcessor / properties.warpSize);
  // Loading a kernel can wait for all that run, and those may wait for us. So it happens before any has a probe.
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, warptape_clock_burst), "loading the clock kernel");
  check(cudaFuncGetAttributes(&attributes, warptape_marker), "loading the marker kernel");
  // If it were unmapped, CUDA would take the next memory at this address for pinned.
  const auto& memory = *new capture::Mapping(sizeof(Shared));
  shared_ = reinterpret_cast<Shared*>(memory.data());
  shared_on_gpu_ = reinterpret_cast<Shared*>(pin(memory.bytes()));
}

// A reset unpins our pages. Unlike the pool's address, theirs cannot pass to someone else.
bool GpuDevice::is_alive() const {
  cudaPointerAttributes attributes{};
  return cudaPointerGetAttributes(&attributes, shared_) == cudaSuccess && attributes.type == cudaMemoryTypeHost;
}

void GpuDevice::require_alive() const {
  if (!is_alive()) throw std::runtime_error("the GPU failed or was reset");
}

void GpuDevice::calibrate(void* scratch) {
  warptape_calibrate<<<1, 1, 0, bursts_>>>(static_cast<Record*>(scratch), 0, &shared_on_gpu_->event_cost);
  check(cudaStreamSynchronize(bursts_), "timing an event");
  description.event_cost_ps = shared_->event_cost;
}

void GpuDevice::launch(Burst burst) {
  const InContext here(context_);
  require_alive();
  Mailbox* mailbox = &shared_on_gpu_->mailbox;
  std::array<void*, 2> arguments = {static_cast<void*>(&mailbox), &burst};
  check(cudaLaunchKernel(warptape_clock_burst, 1, 1, arguments.data(), 0, bursts_), "reading the GPU's clock");
}

StreamTimer::Event GpuDevice::record(Stream stream) {
  const InContext here(context_);
  require_alive();
  cudaEvent_t event = nullptr;
  if (const std::lock_guard lock(events_mutex_); !spare_events_.empty()) {
    event = static_cast<cudaEvent_t>(spare_events_.back());
    spare_events_.pop_back();
  }
  if (event == nullptr) check(cudaEventCreate(&event), "creating an event");
  check(cudaEventRecord(event, static_cast<cudaStream_t>(stream.handle())), "recording an event");
  return event;
}

bool GpuDevice::has_passed(Event event) {
  const InContext here(context_);
  require_alive();
  const cudaError_t state = cudaEventQuery(static_cast<cudaEvent_t>(event));
  if (state != cudaErrorNotReady) check(state, "asking about an event");
  return state == cudaSuccess;
}

u64 GpuDevice::elapsed_ns(Event start, Event end) {
  const InContext here(context_);
  float ms = 0;
  check(cudaEventElapsedTime(&ms, static_cast<cudaEvent_t>(start), static_cast<cudaEvent_t>(end)),
        "timing a collective");
  return static_cast<u64>(std::max(ms, 0.0F) * 1e6);
}

void GpuDevice::give_back(Event event) {
  const std::lock_guard lock(events_mutex_);
  spare_events_.push_back(event);
}

void GpuDevice::launch_marker(const Probe& probe, Stream stream) {
  Probe argument = probe;
  std::array<void*, 1> arguments = {&argument};
  check(cudaLaunchKernel(warptape_marker, 1, 1, arguments.data(), 0, static_cast<cudaStream_t>(stream.handle())),
        "marking a collective in a graph");
}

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
  Geometry plan = plan_geometry(request.memory_bytes - std::min(request.memory_bytes, kScratchBytes),
                                request.ring_bytes, static_cast<u32>(properties.multiProcessorCount),
                                static_cast<u32>(properties.maxThreadsPerMultiProcessor / properties.warpSize));
  if (const std::optional<BoxPart> part = room_in_black_box(request, plan)) {
    try {
      return open_in_black_box(request.ordinal, context, properties, plan, *part);
    } catch (const std::runtime_error& error) {
      warn_of_no_black_box(error.what());
    }
  }
  return open_in_gpu_memory(request.ordinal, context, properties, std::move(plan));
}

bool is_capturing(Stream stream) {
  // The default stream cannot be captured, and asking about it while another is captured is an error.
  if (stream.handle() == nullptr || stream.handle() == cudaStreamLegacy) return false;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream.handle()), &status), "asking about the stream");
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace warptape::runtime
