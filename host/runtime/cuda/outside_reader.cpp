// The program that copies a hung process's pool. It needs only the C library and the driver.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <warptape/device/pool.hpp>

#include "runtime/cuda/outside_request.hpp"

namespace warptape::runtime {
namespace {

[[noreturn]] void answer(const char* text) { _exit(write(OutsideRequest::kPipe, text, std::strlen(text)) > 0 ? 0 : 1); }

template <class... Arguments>
void call(void* driver, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<CUresult (*)(Arguments...)>(dlsym(driver, name));
  const CUresult result = function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_FOUND;
  if (result == CUDA_SUCCESS) return;
  std::array<char, 128> text{};
  static_cast<void>(
      std::snprintf(text.data(), text.size(), "the outside reader's %s failed with error %d", name, result));
  answer(text.data());
}

CUdevice find_gpu(void* driver, const OutsideRequest& request) {
  for (int ordinal = 0;; ++ordinal) {
    CUdevice device = 0;
    CUuuid uuid{};
    call(driver, "cuDeviceGet", &device, ordinal);
    call(driver, "cuDeviceGetUuid_v2", &uuid, device);
    if (std::memcmp(uuid.bytes, request.uuid.data(), request.uuid.size()) == 0) return device;
  }
}

void copy_pool() {
  OutsideRequest request{};
  if (pread(OutsideRequest::kFile, &request, sizeof request, 0) != sizeof request)
    answer("the outside reader has no request");
  void* const memory =
      mmap(nullptr, request.bytes, PROT_WRITE, MAP_SHARED, OutsideRequest::kFile, OutsideRequest::kCopyOffset);
  if (memory == MAP_FAILED) answer("the outside reader has no memory");
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver == nullptr) answer("the outside reader cannot load libcuda.so.1");

  call(driver, "cuInit", 0U);
  CUcontext context = nullptr;
  call(driver, "cuDevicePrimaryCtxRetain", &context, find_gpu(driver, request));
  call(driver, "cuCtxSetCurrent", context);
  CUipcMemHandle handle{};
  std::memcpy(&handle, request.handle.data(), sizeof handle);
  CUdeviceptr allocation = 0;
  call(driver, "cuIpcOpenMemHandle_v2", &allocation, handle, unsigned{CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS});
  // The tables come after the rings, as a RingReader needs.
  constexpr size_t kTables = sizeof(detail::Pool);
  call(driver, "cuMemcpyDtoH_v2", static_cast<char*>(memory) + kTables,
       CUdeviceptr{allocation + request.offset + kTables}, request.bytes - kTables);
  call(driver, "cuMemcpyDtoH_v2", memory, CUdeviceptr{allocation + request.offset}, kTables);
  answer("done");
}

}  // namespace
}  // namespace warptape::runtime

int main() { warptape::runtime::copy_pool(); }
