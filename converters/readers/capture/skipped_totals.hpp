// The sums of the launches in totals mode that the gate skipped. Most come from the device's running totals. The rest
// are in channels that recorded before they knew that their launch was skipped, and so are not shown.
#pragma once

#include <set>

#include "readers/capture/executions.hpp"

namespace warptape::readers {

/// Sets KernelTracks::skips from the catalog's running totals. Call it before Executions::finish.
void assess_running_totals(const Catalog& catalog, Executions& executions);

class SkippedTotals {
 public:
  /// The kernels' tracks must have been declared.
  SkippedTotals(Catalog& catalog, Executions& executions, model::Sink& sink, model::Problems& problems);

  /// Takes the records of a channel whose execution is not shown.
  void add_hidden(u32 device, const capture::Run& run, std::span<const capture::Event> events);
  /// Emits what the running totals gained between one note and the next.
  void emit_noted();

 private:
  /// A record, with those of its continuations that have come so far.
  struct Pending {
    capture::Event first;
    Payload payload;
  };

  void add_if_whole_total(u32 device, const capture::Channel& channel, const Pending& record);
  void add_long_wait(u32 device, const capture::Channel& channel, const Pending& begin, u64 end);
  void emit(const capture::RunningTotal& total);

  Catalog& catalog_;
  Executions& executions_;
  model::Sink& sink_;
  model::Problems& problems_;
  std::set<std::pair<const KernelTracks*, u32>> summed_roles_;     ///< Those that record in totals mode.
  std::map<std::pair<u32, u32>, std::optional<Pending>> pending_;  ///< By device and ring.
};

}  // namespace warptape::readers
