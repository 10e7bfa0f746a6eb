#include <algorithm>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "device/kernel.hpp"
#include "group/machine.hpp"

namespace warptape::kernels {
namespace {

constexpr int kThreads = kMovers + 32;
constexpr int kBlocksPerProcessor = 2;

template <Mode kMode>
__global__ __launch_bounds__(kThreads, kBlocksPerProcessor) void collective(const __grid_constant__ Call call,
                                                                            const __grid_constant__ Probe probe) {
  __shared__ BlockState state;
  run_block<kMode>(call, probe, state);
}

void check(cudaError_t result, const char* doing) {
  if (result == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());
  throw std::runtime_error(std::string("cannot ") + doing + ": " + cudaGetErrorString(result));
}

/// It also loads the kernel. At a first launch, that could wait for a peer's kernel, which waits for this one.
template <Mode kMode>
u32 blocks_per_processor() {
  int blocks = 0;
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, collective<kMode>), "load the kernel");
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, collective<kMode>, kThreads, 0), "load the kernel");
  return static_cast<u32>(blocks);
}

u32 hardware_queues() {
  const char* const set = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");  // NOLINT(concurrency-mt-unsafe)
  const long count = set == nullptr ? 0 : std::strtol(set, nullptr, 10);
  return count > 0 ? static_cast<u32>(std::min(count, 32L)) : 8;
}

using Event = std::shared_ptr<CUevent_st>;

Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  return {event, cudaEventDestroy};
}

class GpuMachine final : public Machine {
 public:
  explicit GpuMachine(std::optional<int> device) {
    check(cudaGetDevice(&hardware_.ordinal), "use a GPU");
    hardware_.ordinal = device.value_or(hardware_.ordinal);
    const auto entered = enter();
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, hardware_.ordinal), "use the GPU");
    hardware_.name = properties.name;
    for (const char byte : properties.uuid.bytes) hardware_.id += std::to_string(byte & 255) + ".";
    hardware_.resident_blocks = properties.multiProcessorCount *
                                std::min(blocks_per_processor<Mode::off>(), blocks_per_processor<Mode::keep_newest>());
    hardware_.queues = hardware_queues();
    hardware_.usual_channels = 64;

    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    stream_ = {stream, cudaStreamDestroy};
    edge_ = make_event();
    void* status = nullptr;
    check(cudaHostAlloc(&status, sizeof(Status), cudaHostAllocPortable | cudaHostAllocMapped), "pin memory");
    status_ = {new (status) Status{}, cudaFreeHost};
  }

  [[nodiscard]] const Hardware& hardware() const override { return hardware_; }

  [[nodiscard]] std::shared_ptr<void> enter() const override {
    int before = 0;
    check(cudaGetDevice(&before), "use a GPU");
    if (before == hardware_.ordinal) return {};
    check(cudaSetDevice(hardware_.ordinal), "use the rank's GPU");
    return {nullptr, [before](void* /*nothing*/) { static_cast<void>(cudaSetDevice(before)); }};
  }

  Region allocate(size_t bytes) override {
    Byte* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "allocate an inbox");
    Region region{{memory, cudaFree}, {}};
    check(cudaMemsetAsync(memory, 0, bytes, stream_.get()), "clear an inbox");
    check(cudaStreamSynchronize(stream_.get()), "clear an inbox");
    // Ranks of one process need no handle, so only map() minds if there is none.
    cudaIpcMemHandle_t handle{};
    if (cudaIpcGetMemHandle(&handle, memory) == cudaSuccess) region.handle.assign(handle.reserved, sizeof handle);
    static_cast<void>(cudaGetLastError());
    return region;
  }

  std::shared_ptr<Byte> map(const std::string& text, size_t /*bytes*/) override {
    cudaIpcMemHandle_t handle{};
    if (text.copy(handle.reserved, sizeof handle) != sizeof handle)
      throw std::runtime_error("a peer's GPU has no CUDA IPC");
    void* memory = nullptr;
    check(cudaIpcOpenMemHandle(&memory, handle, cudaIpcMemLazyEnablePeerAccess), "map a peer's inbox");
    return {static_cast<Byte*>(memory), cudaIpcCloseMemHandle};
  }

  void reach(int ordinal) override {
    if (ordinal == hardware_.ordinal) return;
    const cudaError_t result = cudaDeviceEnablePeerAccess(ordinal, 0);
    static_cast<void>(cudaGetLastError());
    if (result != cudaErrorPeerAccessAlreadyEnabled) check(result, "reach a peer's GPU");
  }

  [[nodiscard]] bool can_access(const void* address) const override {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, address), "look up a buffer");
    return attributes.type != cudaMemoryTypeUnregistered && attributes.devicePointer == address;
  }

  Status& status() override { return *status_; }
  [[nodiscard]] Stream stream() const override { return stream_.get(); }

  [[nodiscard]] bool is_capturing() const override {
    cudaStreamCaptureStatus capture{};
    check(cudaStreamIsCapturing(stream_.get(), &capture), "use the group's stream");
    return capture != cudaStreamCaptureStatusNone;
  }

  void order(Stream first, Stream second) override {
    check(cudaEventRecord(edge_.get(), static_cast<cudaStream_t>(first.handle())), "order two streams");
    check(cudaStreamWaitEvent(static_cast<cudaStream_t>(second.handle()), edge_.get()), "order two streams");
  }

  void launch(const Call& call, const std::optional<Probe>& probe) override {
    Probe given = probe.value_or(Probe{});
    void* arguments[] = {const_cast<Call*>(&call), &given};
    check(cudaLaunchKernel(probe ? collective<Mode::keep_newest> : collective<Mode::off>, call.blocks, kThreads,
                           arguments, 0, stream_.get()),
          "launch the kernel");
  }

  void mark() override {
    const Event event = spare_event();
    check(cudaEventRecord(event.get(), stream_.get()), "record an event");
    const std::lock_guard lock(mutex_);
    marks_.push_back(event);
  }

  bool take_mark() override {
    // In the default mode, a query would spoil a graph that another thread is capturing.
    cudaStreamCaptureMode relaxed = cudaStreamCaptureModeRelaxed;
    check(cudaThreadExchangeStreamCaptureMode(&relaxed), "ask about a kernel");
    std::unique_lock lock(mutex_);
    const Event oldest = marks_.front();
    lock.unlock();
    const cudaError_t result = cudaEventQuery(oldest.get());
    if (result == cudaErrorNotReady) return false;
    check(result, "finish a kernel");
    lock.lock();
    marks_.pop_front();
    spares_.push_back(oldest);
    return true;
  }

 private:
  Event spare_event() {
    const std::lock_guard lock(mutex_);
    if (spares_.empty()) return make_event();
    Event event = std::move(spares_.back());
    spares_.pop_back();
    return event;
  }

  Hardware hardware_;
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<Status> status_;
  Event edge_;
  std::mutex mutex_;
  std::deque<Event> marks_;
  std::vector<Event> spares_;
};

}  // namespace

std::optional<int> current_gpu() {
  int device = 0;
  if (cudaGetDevice(&device) == cudaSuccess) return device;
  static_cast<void>(cudaGetLastError());
  return std::nullopt;
}

std::unique_ptr<Machine> gpu_machine(std::optional<int> device) { return std::make_unique<GpuMachine>(device); }

}  // namespace warptape::kernels
