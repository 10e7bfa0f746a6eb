// What lies above the channels: a span for each execution of a kernel, and a mark for each that was skipped.
#pragma once

#include "readers/capture/collective_finder.hpp"

namespace warptape::readers {

class Overview {
 public:
  Overview(Catalog& catalog, Executions& executions) : catalog_(catalog), executions_(executions) {}

  /// The tracks of the kernels and of their channels. Call it before anything is emitted on them.
  void add_tracks(model::Sink& sink);
  /// `flow_ends` are the result of CollectiveFinder::finish.
  void emit_kernels(model::Sink& sink, const model::PagedVector<FlowEnd>& flow_ends);
  /// How many of the skipped launches lack nothing in the totals. Call it after emit_kernels().
  [[nodiscard]] u64 launches_summed() const { return launches_summed_; }

 private:
  [[nodiscard]] std::vector<model::Arg> args_of(const Execution& execution) const;
  void emit_skips(model::Sink& sink);

  Catalog& catalog_;
  Executions& executions_;
  u64 launches_summed_ = 0;
  std::map<std::pair<int, u32>, Execution> first_shown_;  ///< By rank and the index of the kernel's name.
};

}  // namespace warptape::readers
