// Variables that connect device code with the host. Each compiler needs its own way to declare them.
#pragma once

#include <warptape/device/platform/basics.hpp>

namespace warptape::platform {

// mention<Site>() makes the host run Site's registration before main, and emits no instruction.
#if defined(__CUDACC_RTC__)
// NVRTC compiles no host code. The variable's mangled name stays in the cubin, where register_sites finds it.
template <class Site>
__device__ char shadow;
template <class Site>
WARPTAPE_INLINE void mention() {
  asm volatile("" ::"l"(&shadow<Site>));
}
#elif defined(__NVCC__) && defined(__CUDACC__)
// nvcc drops device code from its host pass, but keeps a host-side shadow of each device variable that the code uses.
// This variable's type refers to Site::registered, which forces the host compiler to instantiate the registration.
template <const bool* Registered>
struct Anchor {};
template <class Site>
__device__ Anchor<&Site::registered> shadow;
template <class Site>
WARPTAPE_INLINE void mention() {
#if defined(__CUDA_ARCH__)
  asm volatile("" ::"l"(&shadow<Site>));
#else
  static_cast<void>(&Site::registered);
#endif
}
#else
template <class Site>
WARPTAPE_INLINE void mention() {
#if !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
  static_cast<void>(&Site::registered);
#endif
}
#endif

// global_value<Tag, T>() is a variable that kernels read as cheaply as an argument. Each source file has its own, on
// the host and on each GPU. set_global_value sets the host's, or that of the calling thread's GPU.
#if !defined(__CUDACC_RTC__)
template <class Tag, class T>
static T host_value;
#if defined(__CUDACC__) || defined(__HIP__)
template <class Tag, class T>
static __constant__ T device_value;
#endif

template <class Tag, class T>
static WARPTAPE_INLINE const T& global_value() {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  return device_value<Tag, T>;
#else
  return host_value<Tag, T>;
#endif
}

template <class Tag, class T>
static bool set_global_value(const T& value, bool is_for_gpu) {
  if (!is_for_gpu) {
    host_value<Tag, T> = value;
    return true;
  }
  // A failure must not become the program's last error.
#if defined(__HIP__)
  if (hipMemcpyToSymbol(device_value<Tag, T>, &value, sizeof value) == hipSuccess) return true;
  static_cast<void>(hipGetLastError());
  return false;
#elif defined(__CUDACC__)
  // The copy may still be under way when its call returns, and a launch on another stream would not wait for it.
  if (cudaMemcpyToSymbol(device_value<Tag, T>, &value, sizeof value) == cudaSuccess &&
      cudaStreamSynchronize(nullptr) == cudaSuccess)
    return true;
  static_cast<void>(cudaGetLastError());
  return false;
#else
  return true;
#endif
}
#endif

}  // namespace warptape::platform
