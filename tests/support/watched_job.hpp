// The files that a simulated job has under `record --flight`, once `watch` has had its ranks dump.
#pragma once

#include <algorithm>
#include <span>

#include "capture/collected_nccl.hpp"
#include "capture/process_report.hpp"
#include "simulator/simulator.hpp"
#include "support/collector_file.hpp"
#include "support/files.hpp"

namespace warptape::test {

class WatchedJob {
 public:
  static simulator::Answer write(const std::filesystem::path& folder, const simulator::Case& spec) {
    std::string pickle;
    return simulator::run(
        spec, [&](int /*rank*/, std::string_view bytes) { pickle = bytes; },
        [&](int rank, const simulator::RankRecording& recording) {
          const WatchedJob files(folder, rank, recording);
          write_file(files.stem_ + ".nccl.pickle", with_origin(pickle, recording, rank));
          files.write_reports(spec.ranks());
          files.write_nccl_dump();
          const CollectorFile torch(files.stem_ + "_torch.dump1.wtape", capture::kTorchCollector, files.process(1), {},
                                    files.now_);
        });
  }

 private:
  /// A ring of the NCCL plugin holds about so many calls.
  static constexpr size_t kCallsInRing = 800;

  WatchedJob(const std::filesystem::path& folder, int rank, const simulator::RankRecording& recording)
      : stem_(folder / ("rank" + std::to_string(rank))), rank_(rank), own_(recording), now_(steady(recording.now)) {}

  [[nodiscard]] u64 steady(int64_t wall) const { return static_cast<u64>(wall - own_.job_start); }

  [[nodiscard]] capture::Process process(u64 start) const {
    return {.writer = "test",
            .job = "job",
            .rank = rank_,
            .host = own_.host,
            .pid = 100 + rank_,
            .start_ticks = 1,
            .host_time = start,
            .wall_time = own_.job_start + static_cast<int64_t>(start),
            .keeps_last = true,
            .dump_time = now_,
            .dump_trigger = capture::DumpTrigger::request};
  }

  void write_reports(int ranks) const {
    const std::string header =
        line_of(capture::ReportedProcess{"job", 0, rank_, ranks, own_.host, 100 + rank_, 1, own_.job_start});
    const capture::ReportedThread main{
        100 + rank_, 100 + rank_, "futex", {"step (train.py:170)", "main (train.py:260)"}};
    write_file(stem_ + ".process.jsonl", header);
    write_file(stem_ + ".stacks.jsonl",
               header + line_of(capture::ProcessEvent{
                            .event = capture::ProcessEvent::Kind::stacks, .time = own_.now, .threads = {main}}));
  }

  void write_nccl_dump() const {
    using capture::Wide;
    const std::vector<std::string> of_torch = {"all_reduce", "_all_gather_base", "_reduce_scatter_base"};
    CollectorFile file(stem_ + "_nccl.dump1.wtape", capture::kNcclCollector, process(2),
                       {"AllReduce", "AllGather", "ReduceScatter", "ncclFloat32"}, now_);
    for (const auto& entry : std::span(own_.entries).last(std::min(own_.entries.size(), kCallsInRing))) {
      const auto function = static_cast<u32>(std::ranges::find(of_torch, entry.name) - of_torch.begin());
      if (function == of_torch.size()) continue;
      const std::vector<int>& members =
          std::ranges::find(own_.groups, entry.group, &simulator::RankRecording::Group::id)->ranks;
      const auto place = static_cast<u32>(std::ranges::lower_bound(members, rank_) - members.begin() + 1);
      const auto id = static_cast<u32>(2 * entry.record_id + 2);
      const Wide hash = Wide::of(entry.group + 1);
      const u64 time = steady(entry.created) + 2000;
      file.put(time, capture::NcclTask{.id = id,
                                       .group = id - 1,
                                       .communicator = {hash, 0, static_cast<u32>(members.size()), 0},
                                       .number = static_cast<u32>(entry.sequence),
                                       .function = function + 1,
                                       .datatype = 4,
                                       .count = Wide::of(1024),
                                       .member = {place, 0},
                                       .flags = capture::NcclTask::kIsCall | capture::NcclTask::kLacksChannels});
      file.put(time + 1000, capture::NcclGroupEnd{id - 1, Wide::of(entry.created + 3000), 1});
      file.put(time + 2000, capture::NcclAwaited{{id, hash, place}});
      if (entry.ended != 0) file.put(steady(entry.ended) + 5000, capture::NcclCompleted{{id, hash, place}});
    }
  }

  std::string stem_;
  int rank_;
  const simulator::RankRecording& own_;
  u64 now_;
};

}  // namespace warptape::test
