#include "collectors/torch/recorder.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>

namespace warptape::collectors::torch {
namespace {

constexpr std::array<std::string_view, 4> kBackendNames = {"gloo", "nccl", "nccl2", "nccl-lazy"};
constexpr const char* kCpuLibrary = "libtorch_cpu.so";

// Python loads its extensions' libraries outside the global scope. A mangled name guarantees the arguments' types, and
// its ABI tag guarantees the layout of the returned string.
template <class Signature>
Signature* exported(const char* library, const std::string& name) {
  void* const handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<Signature*>(dlsym(handle != nullptr ? handle : RTLD_DEFAULT, name.c_str()));
}

// A dump queries CUDA events, which would spoil a graph that another thread is capturing.
void relax_capture_mode() {
  int relaxed = 2;
  if (auto* const exchange = exported<int(int*)>("libcuda.so.1", "cuThreadExchangeStreamCaptureMode"))
    exchange(&relaxed);
}

std::optional<TorchRecorder> find_nccl_recorder() {
  for (const char* library : {"libtorch_cuda.so", "libtorch_hip.so"}) {
    auto* const dump = exported<std::string(bool, bool, bool)>(library, "_ZN4c10d15dump_nccl_traceB5cxx11Ebbb");
    auto* const json = exported<std::string(bool, bool)>(library, "_ZN4c10d20dump_nccl_trace_jsonB5cxx11Ebb");
    if (dump == nullptr || json == nullptr) continue;
    return TorchRecorder{[dump](bool with_stacks) {
                           relax_capture_mode();
                           return dump(true, with_stacks, false);
                         },
                         [json](Entries entries) {
                           if (entries != Entries::none) relax_capture_mode();
                           return json(entries != Entries::none, entries == Entries::active);
                         }};
  }
  return std::nullopt;
}

/// For versions whose CPU library has only this one recorder.
std::optional<TorchRecorder> find_gloo_recorder() {
  auto* const dump = exported<std::string(bool, bool, bool)>(kCpuLibrary, "_ZN4c10d13dump_fr_traceB5cxx11Ebbb");
  auto* const json = exported<std::string(bool, bool)>(kCpuLibrary, "_ZN4c10d18dump_fr_trace_jsonB5cxx11Ebb");
  if (dump == nullptr || json == nullptr) return std::nullopt;
  return TorchRecorder{[dump](bool with_stacks) { return dump(true, with_stacks, false); },
                       [json](Entries entries) { return json(entries != Entries::none, entries == Entries::active); }};
}

/// For versions that keep a recorder for each back end. These recorders hold no GPU events.
std::optional<TorchRecorder> find_named_recorder(const std::string& name) {
  const std::string text = "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
  using Name = const std::string&;
  auto* const dump = exported<std::string(bool, bool, bool, Name)>(kCpuLibrary, "_ZN4c10d13dump_fr_traceEbbb" + text);
  auto* const json = exported<std::string(bool, bool, Name)>(kCpuLibrary, "_ZN4c10d18dump_fr_trace_jsonEbb" + text);
  if (dump == nullptr || json == nullptr) return std::nullopt;
  return TorchRecorder{
      [dump, name](bool with_stacks) { return dump(true, with_stacks, false, name); },
      [json, name](Entries entries) { return json(entries != Entries::none, entries == Entries::active, name); }};
}

}  // namespace

std::string name_of(Backend backend) { return std::string(kBackendNames.at(static_cast<size_t>(backend))); }

std::optional<Backend> backend_named(std::string_view name) {
  const auto* const found = std::ranges::find(kBackendNames, name);
  if (found == kBackendNames.end()) return std::nullopt;
  return static_cast<Backend>(found - kBackendNames.begin());
}

std::optional<TorchRecorder> find_recorder(Backend backend) {
  if (backend == Backend::nccl) return find_nccl_recorder();
  if (std::optional<TorchRecorder> named = find_named_recorder(name_of(backend))) return named;
  return backend == Backend::gloo ? find_gloo_recorder() : std::nullopt;
}

}  // namespace warptape::collectors::torch
