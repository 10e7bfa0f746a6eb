// A made-up capture of what the NCCL and activity collectors write on a GPU, and PyTorch's entries for the same calls.
#pragma once

#include "capture/collected_activity.hpp"
#include "capture/collected_nccl.hpp"
#include "capture/events.hpp"
#include "capture/notes.hpp"
#include "support/collector_file.hpp"

namespace warptape::test {

/// Launch N is made N ms after kStart, 10 µs after its entry. Its kernel runs from 100 to 300 µs after that.
///   1, 2: all-reduces   3: a replay of 2, with no entry   4: a send and a receive, for an all-to-all
///   5: an all-reduce for a barrier, which hangs
class CollectedSample {
 public:
  static constexpr u64 kStart = 1'800'000'000'000'000'000;
  static constexpr u64 kMs = 1'000'000;
  static constexpr u64 kGpuAhead = 77 * kMs;  ///< Of the host's clock.

  CollectedSample() {
    notes_.processes = {{.writer = "test", .wall_time = kStart}};
    notes_.devices = {{0}, {1, 0}};
    notes_.launches = {{1, capture::LaunchKind::collector, "NCCL"}};
    notes_.clock_samples = {{1, kGpuAhead, 0, 0}, {1, kGpuAhead + 6 * kMs, 6 * kMs, 6 * kMs}};
    notes_.endings = {{6 * kMs}};
    for (u32 launch = 1; launch <= 5; ++launch) add_launch(launch);
    using capture::RangeEdge;
    put(1, RangeEdge{1, 0, text("step"), 1, RangeEdge::kPush});
    put(1, RangeEdge{3 * kMs, 0, 0, 1, RangeEdge::kPop});
    put(1, capture::ThreadRole{2, capture::ThreadRole::kAutograd});
  }

  [[nodiscard]] std::string capture() const {
    const capture::Run run{{.probe = 1, .block_x = 1}, 0, static_cast<u32>(events.size()), 0, 6 * kMs};
    return capture::file_header() + seal(encode(notes_, 0, 6 * kMs)) +
           seal(encode(capture::EventBlock{0, {run}, events}));
  }

  static std::string flight_dump() {
    std::string entries;
    int sequence = 0;
    for (const auto& [launch, name] :
         {std::pair(1, "all_reduce"), {2, "all_reduce"}, {4, "all_to_all"}, {5, "all_reduce_barrier"}}) {
      entries += std::string(entries.empty() ? "" : ", ") + R"({"profiling_name": "nccl:)" + name +
                 R"(", "process_group": ["0", ""], "state": "scheduled", "collective_seq_id": )" +
                 std::to_string(++sequence) + R"(, "time_created_ns": )" +
                 std::to_string(kStart + launch * kMs - 10'000) + "}";
    }
    return R"({"pg_config": {}, "entries": [)" + entries + "]}";
  }

  std::vector<capture::Event> events;

  u32 text(const char* name) {
    const auto id = static_cast<u32>(notes_.sites.size() + 1);
    notes_.sites.push_back({id, {name}});
    return id;
  }

  template <class Struct>
  void put(u64 time, const Struct& what) {
    append_collected(events, time, what);
  }

 private:
  void add_launch(u32 launch) {
    using capture::Wide;
    const u64 time = launch * kMs;
    const bool is_exchange = launch == 4;
    const u32 id = 10 * launch;
    const capture::NcclCommunicator world{Wide::of(0xabc), 0, 2, 1};
    put(time, capture::ApiCall{time, time + 1000, launch, text("cuLaunchKernelEx"), 1});
    put(time + 2000, capture::NcclGroupBegin{id});
    put(time + 2100, capture::NcclTask{id + 1, id, world, is_exchange ? 0 : launch,
                                       text(is_exchange ? "Send" : "AllReduce"), text("ncclInt8"), text("RING")});
    if (is_exchange) put(time + 2200, capture::NcclTask{id + 2, id, world, 0, text("Recv")});
    put(time + 3000, capture::NcclGroupEnd{id, Wide::of(kStart + time + 3000)});
    const capture::NcclProxyBegin send{launch, id + 1, world, launch, 0, 1, 1, 1, 64};
    put(time + 4000, send);
    put(time + 5000, capture::NcclProxyStep{launch});
    put(time + 150'000, capture::NcclChannelBegin{launch, id + 1, 0, Wide::of(kGpuAhead + time + 110'000)});
    if (launch == 5) {
      put(time + 500'000, capture::NcclProxyState{send, 0, Wide::of(time + 4000), {}, {1}, {Wide::of(time + 5000)}});
      return;
    }
    put(time + 200'000, capture::NcclProxyStep{launch, 5 * (capture::NcclProxyStep::kStepMask + 1)});
    put(time + 201'000, capture::NcclProxyEnd{launch, Wide::of(64)});
    put(time + 350'000, capture::NcclChannelEnd{launch, Wide::of(kGpuAhead + time + 290'000)});
    put(time + 400'000, capture::GpuWork{time + 100'000, time + 300'000, launch, 0, text("ncclDevKernel_Generic"), 0, 7,
                                         capture::GpuWork::kIsKernel});
  }

  capture::Notes notes_;
};

}  // namespace warptape::test
