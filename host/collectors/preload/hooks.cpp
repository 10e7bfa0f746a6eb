// The library in LD_PRELOAD. It does nothing until a process shows that it needs a collector, and then loads that one.
#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>

#define WARPTAPE_HOOK extern "C" __attribute__((visibility("default")))

namespace {

/// The entry point of a collector that lies beside this library. Null, after one message, if there is none.
void* load_collector(const char* name, const char* entry) {
  Dl_info own{};
  if (dladdr(reinterpret_cast<void*>(&load_collector), &own) == 0) return nullptr;
  const char* const slash = std::strrchr(own.dli_fname, '/');
  const int folder = slash != nullptr ? static_cast<int>(slash + 1 - own.dli_fname) : 0;
  char path[PATH_MAX];
  if (std::snprintf(path, sizeof path, "%.*slibwarptape-%s.so", folder, own.dli_fname, name) < 0) return nullptr;
  void* const library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* const found = library != nullptr ? dlsym(library, entry) : nullptr;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
  if (found == nullptr) dprintf(2, "warptape: the %s collector is off: %s\n", name, dlerror());
  return found;
}

void notice_torch(const char* backend) {
  static std::atomic<bool> has_failed = false;
  if (has_failed) return;
  const int error = errno;
  if (void* const follow = load_collector("torch", "warptape_follow_torch")) {
    reinterpret_cast<void (*)(const char*)>(follow)(backend);
  } else {
    has_failed = true;
  }
  errno = error;
}

}  // namespace

// Each of PyTorch's process groups starts threads, and names them after its backend.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
WARPTAPE_HOOK int pthread_setname_np(pthread_t thread, const char* name) noexcept {
  const auto next = reinterpret_cast<int (*)(pthread_t, const char*)>(dlsym(RTLD_NEXT, "pthread_setname_np"));
  const int result = next != nullptr ? next(thread, name) : ENOSYS;
  if (std::strncmp(name, "pt_nccl_", 8) == 0) notice_torch("nccl");
  if (std::strncmp(name, "pt_gloo_", 8) == 0) notice_torch("gloo");
  return result;
}
