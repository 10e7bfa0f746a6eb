// The library that CUDA's driver loads from CUDA_INJECTION64_PATH.
#include <cupti_activity.h>
#include <cupti_version.h>
#include <unistd.h>

#include "collectors/activity/activity_log.hpp"
#include "collectors/activity/vendor_library.hpp"

#ifndef WARPTAPE_TOOLKIT_CUPTI
#define WARPTAPE_TOOLKIT_CUPTI "libcupti.so"
#endif

namespace warptape::collectors {
namespace {

/// CUPTI's callbacks have no argument of ours, so there is one, which is never destroyed.
class Cupti {
 public:
  static void start(ActivityLog& log) {
    auto cupti = std::make_unique<Cupti>();
    cupti->subscribe();
    instance = cupti.release();
    instance->enable();
    log.follow([](bool is_forced) { instance->flush(is_forced); });
  }

 private:
  static constexpr size_t kBufferBytes = size_t{512} << 10;
  static constexpr int kMostBuffers = 128;
  /// Above every function's number, also in newer versions.
  static constexpr CUpti_CallbackId kFunctions = 2048;
  using Names = std::array<std::string_view, kFunctions>;

  void check(CUptiResult result) const {
    if (result == CUPTI_SUCCESS) return;
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
      throw std::runtime_error("another profiler, such as PyTorch's or Nsight, has CUPTI");
    const char* text = "an unknown error";
    WARPTAPE_IMPORT(library_, cuptiGetResultString)(result, &text);
    throw std::runtime_error(std::string("CUPTI gives ") + text);
  }

  // It asks for no callback. Being the subscriber is what tells other profilers that CUPTI is taken.
  void subscribe() {
    // From CUDA 12.0 through 13, the records that are read here have only gained members at their ends.
    u32 version = 0;
    check(WARPTAPE_IMPORT(library_, cuptiGetVersion)(&version));
    if (version < 18 || version >= 140000) throw std::runtime_error("CUPTI is not that of CUDA 12 or 13");
    const auto ignore = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {};
    check(WARPTAPE_IMPORT(library_, cuptiSubscribe)(&subscriber_, ignore, nullptr));
  }

  void enable() {
    check(WARPTAPE_IMPORT(library_,
                          cuptiActivityRegisterTimestampCallback)([]() -> uint64_t { return platform::now(); }));
    check(WARPTAPE_IMPORT(library_, cuptiSetThreadIdType)(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM));
    name_functions(CUPTI_CB_DOMAIN_RUNTIME_API, runtime_names_);
    name_functions(CUPTI_CB_DOMAIN_DRIVER_API, driver_names_);
    check(WARPTAPE_IMPORT(library_, cuptiActivityRegisterCallbacks)(lend_buffer, take_buffer));
    for (const CUpti_ActivityKind kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                          CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET})
      check(enable_kind_(kind));
    if (ActivityLog::level() == ActivityLevel::kernels) return;
    enable_calls(CUPTI_ACTIVITY_KIND_DRIVER, "cuptiActivityEnableDriverApi", driver_names_);
    enable_calls(CUPTI_ACTIVITY_KIND_RUNTIME, "cuptiActivityEnableRuntimeApi", runtime_names_);
  }

  /// Without endings such as _v7000 and _ptsz.
  void name_functions(CUpti_CallbackDomain domain, Names& names) const {
    auto* const name_of = WARPTAPE_IMPORT(library_, cuptiGetCallbackName);
    for (CUpti_CallbackId id = 1; id < kFunctions; ++id) {
      const char* name = nullptr;
      if (name_of(domain, id, &name) != CUPTI_SUCCESS || name == nullptr) break;
      const std::string_view whole = name;
      names.at(id) = whole.substr(0, whole.find('_', 2));
    }
  }

  static bool is_wanted(std::string_view function) {
    const auto has = [&](const char* word) { return function.find(word) != std::string_view::npos; };
    if ((has("Launch") || has("Memcpy") || has("Memset")) && !has("Node")) return true;
    // PyTorch makes dozens of these for each launch, and none of them waits.
    const bool is_trivial = has("Get") || has("Peek") || has("Attribute") || has("IsCapturing") || has("SetDevice");
    return ActivityLog::level() == ActivityLevel::calls && function.starts_with("cuda") && !is_trivial;
  }

  void enable_calls(CUpti_ActivityKind kind, const char* chooser, const Names& names) const {
    auto* const enable_function = library_.find<CUptiResult(CUpti_CallbackId, uint8_t)>(chooser);
    // An older CUPTI records all calls or none.
    if (enable_function == nullptr) return check(enable_kind_(kind));
    for (CUpti_CallbackId id = 1; id < kFunctions; ++id) {
      // A function that has been removed keeps its name, and may be refused.
      if (is_wanted(names.at(id))) enable_function(id, 1);
    }
  }

  void flush(bool is_forced) const {
    flush_all_(is_forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
    size_t dropped = 0;
    if (count_dropped_(nullptr, 0, &dropped) == CUPTI_SUCCESS)
      ActivityLog::use([&](ActivityLog& log) { log.lose(dropped); });
  }

  // Without a buffer CUPTI drops its records, and counts them.
  static void lend_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
    *buffer = nullptr;
    *size = *most_records = 0;
    ActivityLog::use([&](ActivityLog& log) {
      log.meet_thread(static_cast<u32>(gettid()));
      if (instance->lent_ >= kMostBuffers) return;
      *buffer = new uint8_t[kBufferBytes];
      *size = kBufferBytes;
      ++instance->lent_;
    });
  }

  static void take_buffer(CUcontext /*context*/, u32 /*stream*/, uint8_t* buffer, size_t /*size*/, size_t used) {
    if (buffer == nullptr) return;
    ActivityLog::use([&](ActivityLog& log) {
      CUpti_Activity* record = nullptr;
      CUptiResult result = CUPTI_ERROR_MAX_LIMIT_REACHED;
      while (used != 0 && (result = instance->next_record_(buffer, used, &record)) == CUPTI_SUCCESS)
        instance->translate(*record, log);
      if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) log.lose(1);
    });
    delete[] buffer;
    --instance->lent_;
  }

  template <class Record>
  static capture::GpuWork work_of(const Record& record, u32 name, u64 bytes) {
    return {.start = record.start,
            .end = record.end,
            .correlation = record.correlationId,
            .bytes = bytes,
            .name = name,
            .device = record.deviceId,
            .stream = record.streamId,
            .graph = record.graphId};
  }

  static capture::GpuWork kernel_of(const CUpti_ActivityKernel9& kernel, ActivityLog& log) {
    capture::GpuWork work = work_of(kernel, log.kernel_name(kernel.name), 0);
    work.flags = capture::GpuWork::kIsKernel;
    work.grid = {static_cast<u32>(kernel.gridX), static_cast<u32>(kernel.gridY), static_cast<u32>(kernel.gridZ)};
    work.block = {static_cast<u32>(kernel.blockX), static_cast<u32>(kernel.blockY), static_cast<u32>(kernel.blockZ)};
    work.shared_bytes = static_cast<u32>(kernel.staticSharedMemory) + static_cast<u32>(kernel.dynamicSharedMemory);
    return work;
  }

  template <class Record>
  static capture::GpuWork copy_of(const Record& copy) {
    const auto name = [&] {
      switch (copy.copyKind) {
        case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD: return "copy to device";
        case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH: return "copy to host";
        case CUPTI_ACTIVITY_MEMCPY_KIND_DTOD: return "copy on device";
        case CUPTI_ACTIVITY_MEMCPY_KIND_PTOP: return "copy to peer";
        default: return "copy";
      }
    };
    return work_of(copy, Collector::text(name()), copy.bytes);
  }

  void translate(const CUpti_Activity& record, ActivityLog& log) const {
    switch (record.kind) {
      case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return log.add(kernel_of(reinterpret_cast<const CUpti_ActivityKernel9&>(record), log));
      case CUPTI_ACTIVITY_KIND_MEMCPY: return log.add(copy_of(reinterpret_cast<const CUpti_ActivityMemcpy5&>(record)));
      case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return log.add(copy_of(reinterpret_cast<const CUpti_ActivityMemcpyPtoP4&>(record)));
      case CUPTI_ACTIVITY_KIND_MEMSET: {
        const auto& fill = reinterpret_cast<const CUpti_ActivityMemset4&>(record);
        return log.add(work_of(fill, Collector::text("fill"), fill.bytes));
      }
      case CUPTI_ACTIVITY_KIND_RUNTIME:
      case CUPTI_ACTIVITY_KIND_DRIVER: {
        const auto& call = reinterpret_cast<const CUpti_ActivityAPI&>(record);
        const Names& names = record.kind == CUPTI_ACTIVITY_KIND_DRIVER ? driver_names_ : runtime_names_;
        const u32 name = Collector::text(call.cbid < kFunctions ? names.at(call.cbid) : "");
        return log.add(capture::ApiCall{call.start, call.end, call.correlationId, name, call.threadId});
      }
      default: return;
    }
  }

  static inline Cupti* instance = nullptr;

  VendorLibrary library_{"cuptiSubscribe", {"libcupti.so", "libcupti.so.13", "libcupti.so.12", WARPTAPE_TOOLKIT_CUPTI}};
  decltype(cuptiActivityEnable)* enable_kind_ = WARPTAPE_IMPORT(library_, cuptiActivityEnable);
  decltype(cuptiActivityFlushAll)* flush_all_ = WARPTAPE_IMPORT(library_, cuptiActivityFlushAll);
  decltype(cuptiActivityGetNextRecord)* next_record_ = WARPTAPE_IMPORT(library_, cuptiActivityGetNextRecord);
  decltype(cuptiActivityGetNumDroppedRecords)* count_dropped_ =
      WARPTAPE_IMPORT(library_, cuptiActivityGetNumDroppedRecords);
  CUpti_SubscriberHandle subscriber_ = nullptr;
  Names runtime_names_;
  Names driver_names_;
  std::atomic<int> lent_ = 0;
};

}  // namespace
}  // namespace warptape::collectors

// NOLINTNEXTLINE(readability-identifier-naming): the driver looks for this name.
extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  warptape::collectors::ActivityLog::start(warptape::collectors::Cupti::start);
  return 1;
}
