// A GPU stream of any vendor.
#pragma once

// nvcc's --default-stream per-thread defines the first, and clang's -fgpu-default-stream=per-thread the second.
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM) || defined(HIP_API_PER_THREAD_DEFAULT_STREAM)
#define WARPTAPE_DETAIL_DEFAULT_STREAM reinterpret_cast<void*>(2)
#else
#define WARPTAPE_DETAIL_DEFAULT_STREAM nullptr
#endif

namespace warptape {

/// A cudaStream_t or hipStream_t converts to it. The default is the default stream, and all that the CPU back end
/// needs.
class Stream {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor)
  Stream(void* handle = nullptr, void* if_null = WARPTAPE_DETAIL_DEFAULT_STREAM) noexcept
      : handle_(handle != nullptr ? handle : if_null) {}

  [[nodiscard]] void* handle() const noexcept { return handle_; }

 private:
  void* handle_;
};

}  // namespace warptape
