// The built CUPTI collector, with real NVTX and a stand-in for CUPTI. activity_on_gpu.py has the real one.
#include <nvtx3/nvToolsExt.h>
#if __has_include(<nvtx3/nvToolsExtPayload.h>)
#include <nvtx3/nvToolsExtPayload.h>
#endif

#include <thread>

#include "collectors/fake_cupti.hpp"

namespace warptape::test {
namespace {

TEST_F(Cupti, NeverRefusesABufferToAVersionThatWouldCrash) {
  for (const u32 version : {26, 27}) {
    run_host([&] {
      fake_cupti().version = version;
      const FakeCupti& cuda = load();
      uint8_t* buffer = nullptr;
      size_t size = 0;
      size_t max_records = 0;
      for (int asked = 0; asked < 129; ++asked) cuda.request(&buffer, &size, &max_records);
      EXPECT_EQ(buffer != nullptr, version == 26);
    });
  }
}

TEST_F(Cupti, SaysThatRangesGoToTheUsersNvtxTool) {
  run_host(
      [] {
        set("NVTX_INJECTION64_PATH", "/tool.so");
        entry_point<int()>("cupti", "InitializeInjection")();
      },
      "^warptape: NVTX ranges are left out: [^\n]*/tool.so\n$");
}

TEST_F(Cupti, RecordPreloadsTheHooksFirstAndLeavesOtherToolsTheirVariables) {
  const auto record = [&](const std::string& setting) {
    const std::string script = "echo \"${CUDA_INJECTION64_PATH##*/},${NVTX_INJECTION64_PATH##*/},$LD_PRELOAD\"";
    return Program({programs() / "warptape", "record", "-o", path(), "--", "sh", "-c", script}, {setting}).wait();
  };
  using testing::HasSubstr;
  using testing::StartsWith;
  EXPECT_THAT(record("LD_PRELOAD=libm.so.6").output, HasSubstr("libwarptape-activity-hooks.so:libm.so.6"));
  EXPECT_THAT(record("NVTX_INJECTION64_PATH=/tool.so").output, StartsWith("libwarptape-cupti.so,tool.so,"));
  EXPECT_THAT(record("WARPTAPE_ACTIVITY=kernels").output, StartsWith("libwarptape-cupti.so,,"));
  const Outcome nested = record("NSYS_PROFILING_SESSION_ID=1");
  EXPECT_THAT(nested.output, StartsWith(",,"));
  EXPECT_THAT(nested.errors, HasSubstr("the job runs under Nsight Systems"));
}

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

TEST_F(Cupti, TheDumpOfAWatchedPauseLeavesARunningKernelItsTimes) {
  run_host([&] {
    FakeCupti& cuda = load();
    cuda.launch("slow", 0);
    run_warptape({"watch", "--once", path()});
    EXPECT_THAT(files_in(path(), ".dump1.wtape"), testing::SizeIs(1));
    cuda.end_last_kernel(500);
  });
  const nlohmann::json stats = stats_of({path()});
  EXPECT_EQ(row_of(stats, "slow").at("total_ns"), 500);
  EXPECT_THAT(stats.at("problems"), testing::IsEmpty());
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
}  // namespace warptape::test
