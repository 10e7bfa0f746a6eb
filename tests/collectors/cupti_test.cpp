// The built CUPTI collector, with real NVTX and a stand-in for CUPTI. activity_on_gpu.py has the real one.
#include <cupti_activity.h>
#include <cupti_version.h>
#include <nvtx3/nvToolsExt.h>
#if __has_include(<nvtx3/nvToolsExtPayload.h>)
#include <nvtx3/nvToolsExtPayload.h>
#endif

#include <mutex>
#include <set>
#include <thread>

#include "collectors/activity_host.hpp"

namespace warptape::test {
namespace {

struct FakeCupti {
  static constexpr size_t kRecordBytes = 256;
  static constexpr std::array kFunctions = {"", "cudaLaunchKernel_v7000", "cudaGetDevice_v3020", "cudaFree_v3020"};

  template <class Record>
  void report(const Record& record) {
    const std::lock_guard lock(mutex);
    std::memcpy(records.emplace_back().data(), &record, sizeof record);
  }

  /// With no length, it has not ended.
  void launch(const char* name, u64 length) {
    const u64 start = now();
    report(CUpti_ActivityAPI{CUPTI_ACTIVITY_KIND_RUNTIME, 1, start, start + 1, 0, static_cast<u32>(gettid()), ++calls});
    CUpti_ActivityKernel9 kernel{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
    kernel.start = length != 0 ? start + 10 : 0;
    kernel.end = kernel.start + length;
    kernel.streamId = 7;
    kernel.gridX = kernel.gridY = kernel.gridZ = 2;
    kernel.correlationId = calls;
    kernel.name = name;
    report(kernel);
  }

  bool is_taken = false;
  CUpti_TimestampCallbackFunc now = nullptr;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::set<std::string> functions;
  u32 calls = 0;
  std::atomic<size_t> dropped = 0;
  std::mutex mutex;
  std::vector<std::array<uint8_t, kRecordBytes>> records;
};

FakeCupti& fake_cupti() {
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

TEST_F(Cupti, JoinsKernelsToRangesOfEveryKindAndCountsLosses) {
  run_host([] {
    FakeCupti& cuda = load();
    EXPECT_THAT(cuda.functions, testing::ElementsAre("cudaLaunchKernel_v7000"));
    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    nvtxEventAttributes_t event{NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(domain, "registered");
    const nvtxRangeId_t epoch = nvtxRangeStartW(L"epoch");
    nvtxRangePushA("step");
    nvtxDomainRangePushEx(domain, &event);
    cuda.launch("_Z5scalePf", 100);
    nvtxRangePop();
    cuda.launch("second", 1);
    nvtxDomainRangePop(domain);
    std::thread(nvtxRangeEnd, epoch).join();
    cuda.dropped = 3;
  });
  EXPECT_EQ(convert({path()}).only("scale(float*)").args.at("grid"), "[2, 2, 2]");
  const nlohmann::json stats = stats_of({path(), "--by", "path"});
  EXPECT_EQ(row_of(stats, "epoch / step / registered").at("total_ns"), 100);
  EXPECT_EQ(row_of(stats, "epoch / registered").at("total_ns"), 1);
  EXPECT_EQ(stats.at("problems"), nlohmann::json({{"activity_lost", 3}}));
}

TEST_F(Cupti, ThePayloadExtensionEndsAPlainRange) {
#if __has_include(<nvtx3/nvToolsExtPayload.h>)
  run_host([] {
    FakeCupti& cuda = load();
    nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
    nvtxEventAttributes_t event{NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    event.messageType = NVTX_MESSAGE_TYPE_ASCII;
    event.message.ascii = "ncclCommFinalize";
    nvtxDomainRangePushEx(domain, &event);
    nvtxRangePushPayload(domain, nullptr, 0);
    cuda.launch("inner", 100);
    nvtxRangePopPayload(domain, nullptr, 0);
    cuda.launch("outer", 10);
    nvtxRangePopPayload(domain, nullptr, 0);
    cuda.launch("after", 1);
  });
  const nlohmann::json stats = stats_of({path(), "--by", "path"});
  EXPECT_EQ(row_of(stats, "ncclCommFinalize / range").at("total_ns"), 100);
  EXPECT_EQ(row_of(stats, "ncclCommFinalize").at("total_ns"), 110);
  EXPECT_FALSE(convert({path()}).only("ncclCommFinalize").unfinished());
#else
  GTEST_SKIP() << "this toolkit's NVTX has no payload extension";
#endif
}

TEST_F(Cupti, ADumpForcesOutAKernelThatHangs) {
  run_host([&] {
    load().launch("stuck", 0);
    EXPECT_EQ(run_warptape({"dump", path()}).status, 0);
    _exit(HasFailure() ? 1 : 0);
  });
  EXPECT_TRUE(convert({path()}).only("stuck").unfinished());
}

TEST_F(Cupti, GivesWayToAnotherProfilerWithOneMessage) {
  run_host(
      [] {
        fake_cupti().is_taken = true;
        EXPECT_EQ(load().request, nullptr);
        nvtxMarkA("still recorded");
      },
      "^warptape: [^\n]* are left out: another profiler[^\n]*\n$");
  EXPECT_EQ(convert({path()}).named("still recorded").size(), 1);
}

TEST_F(Cupti, KeepsNamesForKernelsWhenRangesHaveTooMany) {
  run_host([] {
    set("WARPTAPE_ACTIVITY", "calls");
    FakeCupti& cuda = load();
    EXPECT_THAT(cuda.functions, testing::ElementsAre("cudaFree_v3020", "cudaLaunchKernel_v7000"));
    for (int step = 0; step < 32768 + 5; ++step) nvtxMarkA(std::to_string(step).c_str());
    cuda.launch("late", 1);
  });
  const nlohmann::json stats = stats_of({path()});
  EXPECT_EQ(row_of(stats, "late").at("count"), 1);
  EXPECT_EQ(stats.at("problems").at("ranges_without_names"), 5);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): they are CUPTI's.
extern "C" {

CUptiResult cuptiGetVersion(u32* version) {
  *version = CUPTI_API_VERSION;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* /*subscriber*/, CUpti_CallbackFunc /*callback*/, void* /*data*/) {
  return fake_cupti().is_taken ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, u32 id, const char** name) {
  if (domain != CUPTI_CB_DOMAIN_RUNTIME_API || id >= FakeCupti::kFunctions.size()) return CUPTI_ERROR_INVALID_PARAMETER;
  *name = FakeCupti::kFunctions.at(id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType /*type*/) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityEnable(CUpti_ActivityKind /*kind*/) { return CUPTI_SUCCESS; }

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t /*enable*/) {
  fake_cupti().functions.insert(FakeCupti::kFunctions.at(id));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc now) {
  fake_cupti().now = now;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  fake_cupti().request = request;
  fake_cupti().complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, u32 /*stream*/, size_t* dropped) {
  *dropped = fake_cupti().dropped.exchange(0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  uint8_t* const next = *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + FakeCupti::kRecordBytes;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < buffer + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

// It holds its buffer as the real one does while a kernel runs.
CUptiResult cuptiActivityFlushAll(u32 flag) {
  FakeCupti& fake = fake_cupti();
  const std::lock_guard lock(fake.mutex);
  if (flag != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED || fake.records.empty()) return CUPTI_SUCCESS;
  uint8_t* buffer = nullptr;
  size_t size = 0;
  size_t most_records = 0;
  fake.request(&buffer, &size, &most_records);
  const size_t used = fake.records.size() * FakeCupti::kRecordBytes;
  std::memcpy(buffer, fake.records.data(), used);
  fake.records.clear();
  fake.complete(nullptr, 0, buffer, size, used);
  return CUPTI_SUCCESS;
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace warptape::test
