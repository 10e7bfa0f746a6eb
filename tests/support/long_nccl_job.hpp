// The files that `record` leaves of one rank of a long job, made up: NCCL's calls, the profiler's kernels, and
// PyTorch's flight entries for the newest calls.
#pragma once

#include <filesystem>
#include <fstream>

#include "capture/collected_activity.hpp"
#include "capture/collected_nccl.hpp"
#include "support/collector_file.hpp"

namespace warptape::test {

/// All-reduce N is launched at N × kPeriodNs, runs on two channels, and has a kernel that takes kKernelNs.
class LongNcclJob {
 public:
  static constexpr u64 kPeriodNs = 100'000;
  static constexpr u64 kKernelNs = 40'000;

  static void write(const std::filesystem::path& folder, int rank, u32 all_reduces, u32 flight_entries) {
    const std::string stem = folder / ("rank" + std::to_string(rank));
    const u64 end = (all_reduces + 2) * kPeriodNs;
    const std::vector<std::string> names = {"AllReduce", "ncclFloat32",      "RING",
                                            "SIMPLE",    "cuLaunchKernelEx", "ncclDevKernel_AllReduce"};
    CollectorFile nccl(stem + "_nccl.wtape", capture::kNcclCollector, process_of(rank, 1), names, end);
    CollectorFile activity(stem + "_activity.wtape", capture::kActivityCollector, process_of(rank, 2), names, end);
    std::ofstream entries(folder / ("flight_rank" + std::to_string(rank) + ".json"));
    entries << R"({"pg_config": {}, "entries": [)";
    for (u32 number = 1; number <= all_reduces; ++number) {
      put_call(nccl, number);
      const u64 time = number * kPeriodNs;
      activity.put(time, capture::ApiCall{time, time + 1000, number, kLaunchName, 1});
      activity.put(time, capture::GpuWork{time + 10'000,
                                          time + 10'000 + kKernelNs,
                                          number,
                                          0,
                                          kKernelName,
                                          0,
                                          7,
                                          capture::GpuWork::kIsKernel,
                                          {2, 1, 1},
                                          {544, 1, 1}});
      if (all_reduces - number >= flight_entries) continue;
      entries << R"({"profiling_name": "nccl:all_reduce", "process_group": ["0", ""], "state": "completed",)"
              << R"("input_sizes": [[1024]], "input_dtypes": ["Float"], "collective_seq_id": )" << number
              << R"(, "time_created_ns": )" << kStart + time - 5000 << (number == all_reduces ? "}" : "},");
    }
    entries << "]}";
  }

 private:
  static constexpr u64 kStart = 1'800'000'000'000'000'000;
  enum Name : u32 { kAllReduce = 1, kFloat, kRing, kSimple, kLaunchName, kKernelName };

  static capture::Process process_of(int rank, u64 start) {
    return {.writer = "test",
            .job = "long",
            .rank = rank,
            .host = "host" + std::to_string(rank),
            .pid = 1,
            .start_ticks = 1,
            .host_time = start,
            .wall_time = static_cast<int64_t>(kStart + start)};
  }

  static void put_call(CollectorFile& file, u32 number) {
    using capture::Wide;
    const u64 time = number * kPeriodNs;
    const u32 id = 4 * number;
    const capture::NcclCommunicator world{Wide::of(0xabc), 0, 2, 1};
    file.put(time + 2000, capture::NcclGroupBegin{id});
    file.put(time + 2100,
             capture::NcclTask{id + 1, id, world, number, kAllReduce, kFloat, kRing, kSimple, Wide::of(1024), 0, 2});
    file.put(time + 3000, capture::NcclGroupEnd{id, Wide::of(kStart + time + 3000)});
    for (u32 channel = 0; channel < 2; ++channel) {
      file.put(time + 20'000, capture::NcclChannelBegin{id + 2 + channel, id + 1, channel, Wide::of(time + 11'000)});
      file.put(time + 60'000, capture::NcclChannelEnd{id + 2 + channel, Wide::of(time + 9000 + kKernelNs)});
    }
  }
};

}  // namespace warptape::test
