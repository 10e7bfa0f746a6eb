#include "collectors/torch/recorder.hpp"

#include <dlfcn.h>

namespace warptape::collectors::torch {
namespace {

// Python loads its extensions' libraries outside the global scope. A mangled name pins the arguments' types, and its
// tag the layout of the string that comes back.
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
    if (dump == nullptr) continue;
    return TorchRecorder{[dump](bool with_stacks) {
      relax_capture_mode();
      return dump(true, with_stacks, false);
    }};
  }
  return std::nullopt;
}

std::optional<TorchRecorder> find_gloo_recorder() {
  constexpr const char* kLibrary = "libtorch_cpu.so";
  auto* const dump = exported<std::string(bool, bool, bool)>(kLibrary, "_ZN4c10d13dump_fr_traceB5cxx11Ebbb");
  auto* const json = exported<std::string(bool, bool)>(kLibrary, "_ZN4c10d18dump_fr_trace_jsonB5cxx11Ebb");
  if (dump != nullptr && json != nullptr) {
    return TorchRecorder{[dump](bool with_stacks) { return dump(true, with_stacks, false); },
                         [json](bool with_entries) { return json(with_entries, false); }};
  }
  // Newer versions keep a recorder for each backend, and take its name.
  const std::string text = "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
  using Name = const std::string&;
  auto* const dump_of = exported<std::string(bool, bool, bool, Name)>(kLibrary, "_ZN4c10d13dump_fr_traceEbbb" + text);
  auto* const json_of = exported<std::string(bool, bool, Name)>(kLibrary, "_ZN4c10d18dump_fr_trace_jsonEbb" + text);
  if (dump_of == nullptr || json_of == nullptr) return std::nullopt;
  return TorchRecorder{[dump_of](bool with_stacks) { return dump_of(true, with_stacks, false, "gloo"); },
                       [json_of](bool with_entries) { return json_of(with_entries, false, "gloo"); }};
}

}  // namespace

std::optional<TorchRecorder> find_recorder(std::string_view backend) {
  return backend == "nccl" ? find_nccl_recorder() : find_gloo_recorder();
}

}  // namespace warptape::collectors::torch
