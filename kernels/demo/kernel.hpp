// The demo's kernel: an all-reduce, and before it the fault that a rank may have.
#pragma once

#include "ring_all_reduce.hpp"

namespace warptape::demo {

enum class Fault : u32 { none, hang, slow, trap, kill };

struct Arguments {
  kernels::AllReduce all_reduce;
  Fault fault;
  u32* faulted;  ///< Set once a warp is in its fault.
};

WARPTAPE_INLINE void run_fault(const Arguments& args, Channel& channel) {
  constexpr u64 kSlowNs = 30'000'000;
  WARPTAPE_SCOPE(channel, "planted fault", value(args.fault));
  platform::store_release(args.faulted, 1);
  const u64 length = args.fault == Fault::slow || args.fault == Fault::trap ? kSlowNs : args.all_reduce.patience_ticks;
  for (const u64 began = platform::now();
       platform::now() - began < length && platform::load(args.all_reduce.gave_up) == 0;)
    platform::pause();
  if (args.fault == Fault::trap) platform::trap();
}

WARPTAPE_INLINE void run_rank(const Arguments& args, const Probe& probe) {
  auto channel = probe.open();
  if (args.fault != Fault::none) run_fault(args, channel);
  kernels::ring_all_reduce(args.all_reduce, channel);
}

}  // namespace warptape::demo
