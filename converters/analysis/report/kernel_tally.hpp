// Adds up the scopes and the channels of instrumented kernels.
#pragma once

#include "analysis/report/launch_sweep.hpp"

namespace warptape::analysis {

class KernelTally {
 public:
  /// The kernel's number, for the other functions.
  uint32_t find(const std::string& name);
  [[nodiscard]] KernelReport& at(uint32_t kernel) { return kernels_[kernel]; }

  /// The span must have a place in a channel. It counts once that channel has ended.
  void add_spans(const model::Span& span, uint64_t count, int64_t ns);
  void add_channel(uint32_t kernel, int rank, const model::Channel& channel);

  std::vector<KernelReport> finish() &&;

 private:
  struct OpenChannel {
    std::vector<ScopeTime> scopes;
    std::vector<std::pair<model::Time, model::Time>> waiting;  ///< The latest times that its waiting pairs cover.
    int64_t overlap_ns = 0;                                    ///< As in RoleReport.

    void add_waiting_pair(model::Time start, model::Time end);
  };

  OpenChannel& open_channel(uint32_t slot);

  std::map<std::string, uint32_t> numbers_;
  std::vector<KernelReport> kernels_;
  std::vector<std::vector<ScopeTime>> slowest_scopes_;  ///< By kernel, those of its longest channel.
  std::vector<OpenChannel> open_;                       ///< By slot.
  LaunchSweep launches_;
};

}  // namespace warptape::analysis
