// Evidence for the rules' tests, written down rank by rank. No file is written or read.
#pragma once

#include <gtest/gtest.h>

#include "diagnosis/finding.hpp"

namespace warptape::test {

struct StagedCall {
  std::string name = "all_reduce";  ///< Or such as "send 0->1" and "recv 1<-0".
  std::string group = "world";      ///< Any other name lists its ranks: "12" has ranks 1 and 2.
  int elements = 64;
  std::string dtype = "Float";
  int duration_ms = 1;  ///< If it finishes.
  int64_t surplus = 0;  ///< Of an all-to-all.
};

/// Ways to end.
namespace ends {
using End = model::ProcessEnd;
inline End exit(int status) { return {End::Kind::exited, 0, status}; }
inline End exception(End::Fault fault = End::Fault::program) {
  return {.kind = End::Kind::exception,
          .fault = fault,
          .type = "ValueError",
          .message = "bad\nmore",
          .stack = "step (train.py:88)"};
}
inline End lost_peer() { return exception(End::Fault::communication); }
inline End crash(int signal) { return {End::Kind::crashed, 0, signal}; }
inline End killed() { return {End::Kind::killed, 0, 9}; }
inline End terminated() { return {.kind = End::Kind::terminated, .code = 15, .sender = "slurmstepd"}; }
}  // namespace ends

class StagedJob;

/// Some ranks of a job, which all do the same.
class StagedRanks {
 public:
  StagedRanks(StagedJob& job, std::vector<int> ranks) : job_(job), ranks_(std::move(ranks)) {}

  StagedRanks& finish(const StagedCall& call = {});
  /// The GPU has started the call, and never finishes it.
  StagedRanks& start(const StagedCall& call = {});
  /// The host has made the call, and the GPU is not seen to start it.
  StagedRanks& queue(const StagedCall& call = {});
  StagedRanks& pause(int ms);
  /// They are last seen now, and leave a black box.
  StagedRanks& die();
  /// Their processes end now.
  StagedRanks& end(model::ProcessEnd how);
  /// Their main threads have been in this frame for as long as the job has stood still.
  StagedRanks& stand_in(const std::string& frame, model::Activity activity = {},
                        const std::string& system_call = "read");
  StagedRanks& report(const model::GpuHealth& health);
  /// They show no sign of life from now on.
  StagedRanks& freeze();
  StagedRanks& time_out();
  /// PyTorch's watchdog has counted this many collectives as completed.
  StagedRanks& count_completed(int count);
  StagedRanks& lose_dump();
  StagedRanks& destroy_group();
  /// They dump now, and not when they end.
  StagedRanks& dump_for_the_last_time();
  /// A channel of their kernels has been in this scope for as long as the job has stood still.
  StagedRanks& work_in(const std::string& scope);
  StagedRanks& spin_in(const std::string& scope);
  /// Their GPU core dumps show one warp.
  StagedRanks& leave_core(model::WarpFault fault = {});
  /// The vendor's library says that their GPUs have been in one kernel for this long.
  StagedRanks& run_kernel_for(int ms);

 private:
  StagedRanks& add(const StagedCall& call, model::Progress progress);
  StagedRanks& open(const std::string& scope, bool is_wait);

  StagedJob& job_;
  std::vector<int> ranks_;
};

class StagedJob {
 public:
  struct Settings {
    int warm_up = 3;                            ///< All ranks first finish so many all-reduces.
    std::optional<int> dump_after_ms = 60'000;  ///< From the last call. With none, the dumps do not say their time.
    bool has_timing = true;
    std::string back_end = "nccl";
    bool is_recorded = false;
    bool is_alive_on_gpus = false;
    int ranks_per_host = 0;     ///< With zero, the hosts are not known.
    bool is_from_hook = false;  ///< The entries are those of PyTorch's newer recorder.
  };

  explicit StagedJob(int ranks) : StagedJob(ranks, {}) {}
  StagedJob(int ranks, Settings settings);

  StagedRanks rank(int rank) { return {*this, {rank}}; }
  StagedRanks ranks(std::vector<int> ranks) { return {*this, std::move(ranks)}; }
  StagedRanks all();

  // Each of these runs all the rules.
  /// The verdict, and each finding's rule with its culprits. Such as "hang: idle_rank[2], not_waiting".
  [[nodiscard]] std::string outline() const;
  /// The rule's first finding. Throws if it has none.
  [[nodiscard]] diagnosis::Finding finding(std::string_view rule) const;
  [[nodiscard]] std::set<int> victims() const;
  [[nodiscard]] std::set<int> suspects() const;
  [[nodiscard]] std::set<int> ranks_with_stacks() const;

  // These are copied into the evidence.
  std::vector<int> other_attempts;
  std::optional<diagnosis::Finding> finding_of_other_attempts;
  size_t other_runs = 0;
  std::set<int> strangers;
  bool has_nameless_dumps = false;
  bool has_own_numbers = false;

 private:
  friend class StagedRanks;
  struct Entry {
    StagedCall call;
    model::Progress progress;
    model::Time time;
  };
  struct Rank {
    std::vector<Entry> entries;
    model::Time now = 1'800'000'000'000'000'000;
    model::Time last_dump = 0;
    std::optional<int> completed;
    model::ProcessEnd end;
    std::optional<model::ProcessStacks> stacks;
    std::vector<model::GpuHealth> gpu_health;
    bool is_frozen = false;
    bool has_timed_out = false;
    bool has_dump = true;
    model::Time left_group_at = 0;
  };
  struct Judged;

  [[nodiscard]] diagnosis::RankEvidence evidence_of(int rank) const;
  void add_groups(diagnosis::Evidence& evidence) const;
  [[nodiscard]] Judged judge() const;

  Settings settings_;
  std::vector<Rank> ranks_;
  std::vector<analysis::OpenChannel> channels_;
  std::vector<analysis::RunningKernel> kernels_;
  analysis::WarpGroups warps_;
};

}  // namespace warptape::test
