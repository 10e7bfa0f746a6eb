// The CUPTI collector in a job that runs its own profiler.
#include "collectors/fake_cupti.hpp"

namespace warptape::test {
namespace {

/// CUPTI's function as a library that was linked against it finds it, when the hooks are preloaded.
#define HOOKED(function) hook<decltype(function)>(#function, "libcupti.so.13")

class CuptiAndProfiler : public Cupti {
 protected:
  static constexpr u64 kProfilersTime = 1000;
  static constexpr std::array kKinds = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_RUNTIME};

  /// The kernels that the job's own profiler got.
  static inline std::vector<std::string> profile;

  static void subscribe() {
    CUpti_SubscriberHandle handle = nullptr;
    EXPECT_EQ(HOOKED(cuptiSubscribe)(&handle, nullptr, nullptr), CUPTI_SUCCESS);
  }

  static void register_callbacks() {
    alignas(8) static std::array<uint8_t, 16 * FakeCupti::kRecordBytes> own;
    HOOKED(cuptiActivityRegisterTimestampCallback)([]() -> uint64_t { return kProfilersTime; });
    const auto lend = [](uint8_t** buffer, size_t* size, size_t*) {
      *buffer = own.data();
      *size = own.size();
    };
    const auto take = [](CUcontext, u32, uint8_t* buffer, size_t, size_t used) {
      EXPECT_EQ(buffer, own.data());
      for (CUpti_Activity* record = nullptr; cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
        if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
        const auto& kernel = *reinterpret_cast<const CUpti_ActivityKernel9*>(record);
        EXPECT_EQ(kernel.start, kProfilersTime + 10);
        profile.emplace_back(kernel.name);
      }
    };
    HOOKED(cuptiActivityRegisterCallbacks)(lend, take);
  }

  static void enable() {
    for (const CUpti_ActivityKind kind : kKinds) HOOKED(cuptiActivityEnable)(kind);
  }

  static void disable() {
    for (const CUpti_ActivityKind kind : kKinds) HOOKED(cuptiActivityDisable)(kind);
  }

  /// What PyTorch's profiler does when it stops.
  static void stop() {
    disable();
    HOOKED(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    HOOKED(cuptiActivitySetAttribute)(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE, nullptr, nullptr);
  }

  template <class Body>
  void run_job(const Body& job) const {
    run_host([&] {
      set("CUDA_INJECTION64_PATH", library("cupti"));
      job(fake_cupti());
    });
  }

  /// PyTorch subscribes up to 2.14, and not from 2.15.
  void expect_two_profiles_and_two_gaps(bool subscribes) const {
    run_job([&](FakeCupti& cuda) {
      load().launch("ours", 1);
      if (subscribes) subscribe();
      for (const char* name : {"first", "second"}) {
        register_callbacks();
        enable();
        EXPECT_EQ(cuda.thread_ids, CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT);
        EXPECT_THAT(cuda.kinds, testing::UnorderedElementsAreArray(kKinds));
        cuda.launch(name, 1);
        stop();
        EXPECT_THAT(cuda.functions, testing::ElementsAre("cudaLaunchKernel_v7000"));
        cuda.launch("ours", 1);
      }
      EXPECT_THAT(profile, testing::ElementsAre("first", "second"));
    });
    const Trace trace = convert({path()});
    EXPECT_EQ(trace.named("ours").size(), 3);
    EXPECT_EQ(trace.named("first").size(), 0);
    EXPECT_EQ(trace.named("left to the job's profiler").size(), 2);
    EXPECT_EQ(stats_of({path()}).at("problems"), nlohmann::json({{"activity_gaps", 2}}));
  }
};

TEST_F(CuptiAndProfiler, TakeTurnsWhenTheProfilerSubscribes) { expect_two_profiles_and_two_gaps(true); }

TEST_F(CuptiAndProfiler, TakeTurnsWhenTheProfilerJustRegistersItsCallbacks) { expect_two_profiles_and_two_gaps(false); }

TEST_F(CuptiAndProfiler, AProfilerThatWasThereFirstKeepsItsRecords) {
  run_job([](FakeCupti& cuda) {
    subscribe();
    register_callbacks();
    enable();
    load().launch("theirs", 1);
    stop();
    cuda.launch("ours", 1);
    EXPECT_THAT(profile, testing::ElementsAre("theirs"));
  });
  EXPECT_EQ(convert({path()}).named("ours").size(), 1);
  EXPECT_EQ(stats_of({path()}).at("problems"), nlohmann::json({{"activity_gaps", 1}}));
}

TEST_F(CuptiAndProfiler, NeitherADumpNorAnEarlyFlushTakesTheProfilersBuffer) {
  run_job([&](FakeCupti& cuda) {
    load().launch("running", 0);
    register_callbacks();
    enable();
    cuda.launch("theirs", 1);
    disable();
    HOOKED(cuptiActivityFlushAll)(0);
    EXPECT_EQ(run_warptape({"dump", path()}).status, 0);
    EXPECT_THAT(profile, testing::IsEmpty());
    EXPECT_THAT(cuda.kinds, testing::IsEmpty());
  });
  EXPECT_EQ(convert({path()}).named("running").size(), 0);
  EXPECT_EQ(stats_of({path()}).at("problems"), nlohmann::json({{"activity_gaps", 1}, {"activity_interrupted", 1}}));
}

TEST_F(CuptiAndProfiler, AnIdleProfilerChangesNothingOfOurs) {
  run_job([](FakeCupti& cuda) {
    load();
    register_callbacks();
    disable();
    uint64_t time = 0;
    HOOKED(cuptiGetTimestamp)(&time);
    EXPECT_EQ(time, kProfilersTime);
    cuda.launch("ours", 1);
  });
  const Trace trace = convert({path()});
  EXPECT_EQ(trace.named("ours").size(), 1);
  EXPECT_EQ(trace.problems, Problems{});
}

TEST_F(CuptiAndProfiler, CuptiIsNotAttachedAgainOnceItIsFinalized) {
  run_job([](FakeCupti& cuda) {
    load().launch("ours", 1);
    HOOKED(cuptiFinalize)();
    stop();
    EXPECT_THAT(cuda.kinds, testing::IsEmpty());
    EXPECT_FALSE(cuda.is_taken);
  });
  EXPECT_EQ(convert({path()}).named("ours").size(), 1);
  EXPECT_EQ(stats_of({path()}).at("problems"), nlohmann::json({{"activity_gaps", 1}}));
}

}  // namespace
}  // namespace warptape::test
