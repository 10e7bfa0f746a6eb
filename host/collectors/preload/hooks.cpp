// The library in LD_PRELOAD. It does nothing until a process shows that it needs a collector, and then loads that one.
#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "collectors/ucc/abi.hpp"

#define WARPTAPE_HOOK extern "C" __attribute__((visibility("default")))

namespace warptape::collectors {
namespace {

/// Loads a collector from this library's folder, and returns its entry point. On failure, warns and returns null.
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

std::atomic<bool> is_torch_collector_off = false;

template <class... Arguments>
void call_torch_collector(const char* entry, Arguments... arguments) {
  if (is_torch_collector_off) return;
  const int error = errno;
  if (void* const function = load_collector("torch", entry)) {
    reinterpret_cast<void (*)(Arguments...)>(function)(arguments...);
  } else {
    is_torch_collector_off = true;
  }
  errno = error;
}

void notice_torch(const char* backend) { call_torch_collector("warptape_follow_torch", backend); }

/// `record` sets the older name of the buffer size for PyTorch 2.7, which reads it through libc. Newer versions would
/// warn about that name, so it is hidden from them.
bool is_only_for_old_torch(const char* name) {
  if (std::strcmp(name, "TORCH_NCCL_TRACE_BUFFER_SIZE") != 0) return false;
  // NOLINTBEGIN(concurrency-mt-unsafe): the caller is reading the environment anyway.
  const char* const value = std::getenv(name);
  const char* const ours = std::getenv("WARPTAPE_TORCH_BUFFER_SIZE");
  // NOLINTEND(concurrency-mt-unsafe)
  return value != nullptr && ours != nullptr && std::strcmp(value, ours) == 0;
}

void* symbol_in(const char* library, const char* name) {
  void* const handle = library != nullptr && *library != '\0' ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  return handle != nullptr ? dlsym(handle, name) : nullptr;
}

// MPI's components and Python's extensions bring libraries outside the global scope, where RTLD_NEXT does not look.
void* real_function(const char* library, const char* name, const void* caller) {
  if (void* const next = dlsym(RTLD_NEXT, name)) return next;
  if (void* const usual = symbol_in(library, name)) return usual;
  Dl_info owner{};
  void* const callers = dladdr(caller, &owner) != 0 ? symbol_in(owner.dli_fname, name) : nullptr;
  return callers != dlsym(RTLD_DEFAULT, name) ? callers : nullptr;
}

const ucc::Wrappers* ucc_wrappers() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static const ucc::Wrappers* wrappers = nullptr;
  pthread_once(&once, [] { wrappers = static_cast<ucc::Wrappers*>(load_collector("ucc", "warptape_ucc_wrappers")); });
  return wrappers;
}

/// Always inlined, so that the return address is that of UCC's caller.
template <auto kWrapper, class... Arguments>
[[gnu::always_inline]] inline ucc::Status call_ucc(const char* name, Arguments... arguments) {
  static std::atomic<void*> known = nullptr;
  if (known == nullptr) known = real_function("libucc.so.1", name, __builtin_return_address(0));
  const auto real = reinterpret_cast<ucc::Status (*)(Arguments...)>(known.load());
  if (real == nullptr) return ucc::kNotFound;
  const ucc::Wrappers* const wrappers = ucc_wrappers();
  return wrappers != nullptr ? (wrappers->*kWrapper)(real, arguments...) : real(arguments...);
}

}  // namespace

// PyTorch's process groups name their threads after the backend.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
WARPTAPE_HOOK int pthread_setname_np(pthread_t thread, const char* name) noexcept {
  const auto next = reinterpret_cast<int (*)(pthread_t, const char*)>(dlsym(RTLD_NEXT, "pthread_setname_np"));
  const int result = next != nullptr ? next(thread, name) : ENOSYS;
  if (std::strncmp(name, "pt_nccl_", 8) == 0) notice_torch("nccl");
  if (std::strncmp(name, "pt_gloo_", 8) == 0) notice_torch("gloo");
  return result;
}

/// Stands in for std::optional<std::string>. The destructor makes it return through the caller's memory, as that does.
struct OptionalText {
  std::array<char, 40> bytes{};
  ~OptionalText() {}  // NOLINT(modernize-use-equals-default)
};

// Older versions name no thread for Gloo, but its flight recorder reads its size through c10::utils::get_env.
#define WARPTAPE_TORCH_GET_ENV "_ZN3c105utils7get_envB5cxx11EPKc"
// NOLINTNEXTLINE(misc-use-internal-linkage): PyTorch calls it.
[[gnu::visibility("default")]] OptionalText torch_get_env(const char* name) noexcept asm(WARPTAPE_TORCH_GET_ENV);

OptionalText torch_get_env(const char* name) noexcept {
  static std::atomic<void*> known = nullptr;
  if (known == nullptr) known = real_function("libc10.so", WARPTAPE_TORCH_GET_ENV, __builtin_return_address(0));
  if (known == nullptr || is_only_for_old_torch(name)) return {};
  if (std::strcmp(name, "TORCH_FR_BUFFER_SIZE") == 0) notice_torch("gloo");
  return reinterpret_cast<OptionalText (*)(const char*)>(known.load())(name);
}

/// Stands in for std::string, and matches the start of its layout.
struct Text {
  const char* characters;
};

#define WARPTAPE_TEXT_REFERENCE "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"

// From 2.15, a group's flight recorder hook calls this for each back end, with the name of that back end's recorder.
#define WARPTAPE_TORCH_RECORDS_NATIVELY "_ZN4c10d29recordsFlightRecorderNativelyE" WARPTAPE_TEXT_REFERENCE
// NOLINTNEXTLINE(misc-use-internal-linkage): PyTorch calls it.
[[gnu::visibility("default")]] bool torch_records_natively(const Text& backend) asm(WARPTAPE_TORCH_RECORDS_NATIVELY);

bool torch_records_natively(const Text& backend) {
  void* const real = real_function("libtorch_cpu.so", WARPTAPE_TORCH_RECORDS_NATIVELY, __builtin_return_address(0));
  notice_torch(backend.characters);
  return real != nullptr && reinterpret_cast<bool (*)(const Text&)>(real)(backend);
}

// destroy_process_group() calls this. The hook then forgets the collectives whose ends it has not seen yet.
#define WARPTAPE_TORCH_REMOVE_HOOK "_ZN4c10d18FlightRecorderHook6removeEv"
// NOLINTNEXTLINE(misc-use-internal-linkage): PyTorch calls it.
[[gnu::visibility("default")]] void torch_remove_hook(void* hook) asm(WARPTAPE_TORCH_REMOVE_HOOK);

void torch_remove_hook(void* hook) {
  void* const real = real_function("libtorch_cpu.so", WARPTAPE_TORCH_REMOVE_HOOK, __builtin_return_address(0));
  call_torch_collector("warptape_leave_torch_group");
  if (real != nullptr) reinterpret_cast<void (*)(void*)>(real)(hook);
}

// Every version registers every group, even when it records nothing. Exceptions from the real function pass through.
#define WARPTAPE_TORCH_REGISTER_GROUP                         \
  "_ZN4c10d22register_process_groupE" WARPTAPE_TEXT_REFERENCE \
  "RKN3c1013intrusive_ptrINS_12ProcessGroupENS8_6detail34intrusive_target_default_null_typeISA_EEEE"
// NOLINTNEXTLINE(misc-use-internal-linkage): PyTorch calls it.
[[gnu::visibility("default")]] void torch_register_group(const Text& name,
                                                         const void* group) asm(WARPTAPE_TORCH_REGISTER_GROUP);

void torch_register_group(const Text& name, const void* group) {
  void* const real = real_function("libtorch_cpu.so", WARPTAPE_TORCH_REGISTER_GROUP, __builtin_return_address(0));
  notice_torch("");
  if (real != nullptr) reinterpret_cast<void (*)(const Text&, const void*)>(real)(name, group);
}

// init_process_group() begins by making a store, and may then wait for the other ranks before it has any group.
// The string is passed by value, which the ABI does through a pointer.
#define WARPTAPE_TORCH_MAKE_STORE \
  "_ZN4c10d8TCPStoreC1ENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKNS_15TCPStoreOptionsE"
// NOLINTNEXTLINE(misc-use-internal-linkage): PyTorch calls it.
[[gnu::visibility("default")]] void torch_make_store(void* store, void* host,
                                                     const void* options) asm(WARPTAPE_TORCH_MAKE_STORE);

void torch_make_store(void* store, void* host, const void* options) {
  void* const real = real_function("libtorch_cpu.so", WARPTAPE_TORCH_MAKE_STORE, __builtin_return_address(0));
  // Launchers make stores too, and have no rank.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): PyTorch has just read it.
  if (std::getenv("RANK") != nullptr) notice_torch(nullptr);
  if (real != nullptr) reinterpret_cast<void (*)(void*, void*, const void*)>(real)(store, host, options);
}

WARPTAPE_HOOK ucc::Status ucc_team_create_post(void* contexts, uint32_t count, const ucc::TeamParameters* parameters,
                                               void** team) {
  return call_ucc<&ucc::Wrappers::create_team>("ucc_team_create_post", contexts, count, parameters, team);
}

WARPTAPE_HOOK ucc::Status ucc_team_destroy(void* team) {
  return call_ucc<&ucc::Wrappers::destroy_team>("ucc_team_destroy", team);
}

WARPTAPE_HOOK ucc::Status ucc_collective_init(ucc::Arguments* arguments, ucc::Handle** request, void* team) {
  return call_ucc<&ucc::Wrappers::init>("ucc_collective_init", arguments, request, team);
}

WARPTAPE_HOOK ucc::Status ucc_collective_post(ucc::Handle* request) {
  return call_ucc<&ucc::Wrappers::post>("ucc_collective_post", request);
}

WARPTAPE_HOOK ucc::Status ucc_collective_triggered_post(void* engine, ucc::Trigger* trigger) {
  return call_ucc<&ucc::Wrappers::triggered_post>("ucc_collective_triggered_post", engine, trigger);
}

WARPTAPE_HOOK ucc::Status ucc_collective_finalize(ucc::Handle* request) {
  return call_ucc<&ucc::Wrappers::finalize>("ucc_collective_finalize", request);
}

}  // namespace warptape::collectors
