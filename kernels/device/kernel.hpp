// What one block of a launch does. The GPU and the CPU run this same source.
#pragma once

#include "device/chain.hpp"
#include "device/exchange.hpp"
#include "device/low_latency.hpp"
#include "device/ring.hpp"
#include "device/tagged.hpp"

namespace warptape::kernels {

template <class AnyChannel>
WARPTAPE_DEVICE void run_fault(const Call& call, AnyChannel& tape) {
  constexpr u64 kSlowTicks = 30'000'000;
  WARPTAPE_SCOPE(tape, "planted fault", value(call.fault));
  const u64 began = platform::now();
  spin_until(call, call.rank, [&] { return call.fault != Fault::hang && platform::now() - began > kSlowTicks; });
  if (call.fault == Fault::trap) platform::trap();
}

template <Mode kMode>
WARPTAPE_DEVICE void run_block(const Call& call, const Probe& probe, BlockState& state) {
  const u32 channel = platform::block_index().x;
  // These loads and the open then wait for memory together.
  const u64 turn = call.algorithm == Algorithm::low_latency ? peek(turns_of(call, channel)) + 1 : 0;
  const bool uses_ports = call.algorithm < Algorithm::low_latency;
  if (uses_ports) fetch_counters(call, state, channel);
  auto tape = probe.open<kMode>(per_block(leader()));
  if (call.fault != Fault::none && is_leader()) run_fault(call, tape);
  if (uses_ports || call.fault != Fault::none) sync_block();

  const Block<decltype(tape)> block{call, state, tape, channel};
  switch (call.algorithm) {
    case Algorithm::chain_broadcast:
    case Algorithm::chain_reduce: return chain(block);
    case Algorithm::exchange: return exchange(block);
    case Algorithm::low_latency: return low_latency(block, turn);
    case Algorithm::tagged: return tagged(block);
    default: return ring(block);
  }
}

}  // namespace warptape::kernels
