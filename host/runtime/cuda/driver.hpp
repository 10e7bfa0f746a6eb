// How the runtime calls CUDA without disturbing the program's own use of it.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

namespace warptape::runtime {

inline void check(cudaError_t result, const char* doing) {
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

inline CUcontext primary_context(int ordinal) {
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
inline cudaStream_t make_stream() {
  int least = 0;
  int greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "creating a stream");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest), "creating a stream");
  return stream;
}

}  // namespace warptape::runtime
