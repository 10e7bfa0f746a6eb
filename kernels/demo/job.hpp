// The demo's job: ranks that all-reduce their buffers, as a traced program would.
#pragma once

#include <functional>
#include <warptape/session.hpp>

#include "demo/machine.hpp"

namespace warptape::demo {

struct Plan {
  u32 ranks;
  std::vector<u32> counts;  ///< Of each all-reduce, in Floats.
  Fault fault = Fault::none;
  u32 fault_rank = 0;

  /// A slow rank is late for every all-reduce. Another fault comes in the last.
  [[nodiscard]] Fault fault_of(u32 rank, size_t round) const {
    return rank == fault_rank && (fault == Fault::slow || round + 1 == counts.size()) ? fault : Fault::none;
  }
};

/// One rank's memory on a machine.
struct Rank {
  static constexpr size_t kInboxBytes = sizeof(kernels::Inbox) * kBlocks * kWarpsPerBlock;

  u32 number;
  kernels::Inbox* inboxes;
  kernels::Inbox* next_inboxes;
};

/// Runs the plan for some ranks in this process. After a fault that stops them, it returns when the watchdog has
/// dumped, with the session closed and the kernels still running. Otherwise it throws unless every sum is right.
/// `ready` is called just before the first launch.
void run_ranks(Machine& machine, Session& session, const Plan& plan, const std::vector<Rank>& ranks,
               const std::function<void()>& ready);

/// The same with all ranks.
void run_all_reduces(Machine& machine, Session& session, const Plan& plan);

}  // namespace warptape::demo
