// A stand-in for CUPTI, and the fixture that loads the built collector on top of it.
#pragma once

#include <cupti_activity.h>
#include <cupti_version.h>

#include <mutex>
#include <set>

#include "collectors/activity_host.hpp"

namespace warptape::test {

/// Like the real one, it reports only what is enabled, takes a buffer at the first record, and gives that to whichever
/// callback is registered at the flush.
struct FakeCupti {
  static constexpr size_t kRecordBytes = 256;
  static constexpr std::array kFunctions = {"", "cudaLaunchKernel_v7000", "cudaGetDevice_v3020", "cudaFree_v3020"};

  template <class Record>
  void report(const Record& record) {
    const std::lock_guard lock(mutex);
    size_t max_records = 0;
    if (buffer == nullptr) request(&buffer, &size, &max_records);
    ASSERT_LE(used + kRecordBytes, size);
    std::memcpy(buffer + used, &record, sizeof record);
    used += kRecordBytes;
  }

  /// With no length, it has not ended.
  void launch(const char* name, u64 length) {
    const u64 start = now();
    ++calls;
    if (functions.contains(kFunctions[1]))
      report(CUpti_ActivityAPI{CUPTI_ACTIVITY_KIND_RUNTIME, 1, start, start + 1, 0, static_cast<u32>(gettid()), calls});
    CUpti_ActivityKernel9 kernel{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
    kernel.start = length != 0 ? start + 10 : 0;
    kernel.end = kernel.start + length;
    kernel.streamId = 7;
    kernel.gridX = kernel.gridY = kernel.gridZ = 2;
    kernel.correlationId = calls;
    kernel.name = name;
    if (kinds.contains(kernel.kind)) report(kernel);
  }

  /// A record that has been forced out stays as it was.
  void end_last_kernel(u64 length) {
    const std::lock_guard lock(mutex);
    if (buffer == nullptr) return;
    auto& kernel = *reinterpret_cast<CUpti_ActivityKernel9*>(buffer + used - kRecordBytes);
    kernel.start = now();
    kernel.end = kernel.start + length;
  }

  u32 version = CUPTI_API_VERSION;
  bool is_taken = false;
  bool ignores_single_functions = false;
  CUpti_ActivityThreadIdType thread_ids = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
  CUpti_TimestampCallbackFunc now = nullptr;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::set<CUpti_ActivityKind> kinds;
  std::set<std::string> functions;
  u32 calls = 0;
  std::atomic<size_t> dropped = 0;
  std::mutex mutex;
  uint8_t* buffer = nullptr;
  size_t size = 0;
  size_t used = 0;
};

inline FakeCupti& fake_cupti() {
  static auto& fake = *new FakeCupti;
  return fake;
}

class Cupti : public ActivityTest {
 protected:
  static FakeCupti& load() {
    set("NVTX_INJECTION64_PATH", library("cupti"));
    EXPECT_EQ(entry_point<int()>("cupti", "InitializeInjection")(), 1);
    return fake_cupti();
  }
};

}  // namespace warptape::test
