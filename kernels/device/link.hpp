// One step of a pipeline: a piece arrives from a peer, meets the user's data, and goes on to another peer.
#pragma once

#include "device/block.hpp"

namespace warptape::kernels {

struct Step {
  u32 from;           ///< Or kNobody.
  u32 to;             ///< Or kNobody.
  const Byte* input;  ///< Or null.
  Byte* output;       ///< Or null.
  u32 bytes;
  bool completes_reduction;
  u32 signature;
};

/// The movers fetch the counters while the leader opens its channel.
WARPTAPE_DEVICE void fetch_counters(const Call& call, BlockState& state, u32 channel) {
  for (u32 peer = platform::thread_index(); peer < call.ranks(); peer += kMovers) {
    const auto& port = call.in_inbox<Port>(call.rank, call.layout.port(peer, channel));
    state.sent[peer] = port.sent;
    state.received[peer] = port.received;
    state.emptied[peer] = acquire(port.emptied, call.reach);
  }
}

template <class AnyBlock>
WARPTAPE_DEVICE bool wait_for_step(const AnyBlock& block, const Step& step, Move& move) {
  const Call& call = block.call;
  BlockState& state = block.state;
  if (step.to != kNobody) {
    const u64 piece = state.sent[step.to];
    const u64& emptied = call.in_inbox<Port>(call.rank, call.layout.port(step.to, block.channel)).emptied;
    const auto has_room = [&] { return piece - (state.emptied[step.to] = acquire(emptied, call.reach)) < kSlots; };
    if (piece - state.emptied[step.to] >= kSlots && !block.wait(News::room, step.to, piece - kSlots, has_room))
      return false;
    move.onward = call.inboxes[step.to] + call.layout.slot(call.rank, block.channel, piece);
  }
  if (step.from == kNobody) return true;
  const u64 piece = state.received[step.from];
  const u64& filled = call.in_inbox<Port>(call.rank, call.layout.port(step.from, block.channel)).filled[piece % kSlots];
  u64 header = 0;
  const auto has_come = [&] {
    return static_cast<u32>(header = acquire(filled, call.reach)) == static_cast<u32>(piece + 1);
  };
  move.arrived = call.inboxes[call.rank] + call.layout.slot(step.from, block.channel, piece);
  return block.wait(News::data, step.from, piece, has_come) && agrees(call, step.from, header, step.signature);
}

template <class AnyBlock>
WARPTAPE_DEVICE void signal_step(const AnyBlock& block, const Step& step) {
  const Call& call = block.call;
  const u64 ours = call.layout.port(call.rank, block.channel);
  if (step.to != kNobody) {
    const u64 piece = block.state.sent[step.to]++;
    block.signal(News::data, step.to, piece, [&] {
      fence(call.reach);
      post(call.in_inbox<Port>(step.to, ours).filled[piece % kSlots],
           u64{step.signature} << 32 | static_cast<u32>(piece + 1));
    });
    call.in_inbox<Port>(call.rank, call.layout.port(step.to, block.channel)).sent = piece + 1;
  }
  if (step.from != kNobody) {
    const u64 piece = block.state.received[step.from]++;
    block.signal(News::room, step.from, piece, [&] {
      if (step.to == kNobody) fence(call.reach);
      post(call.in_inbox<Port>(step.from, ours).emptied, piece + 1);
    });
    call.in_inbox<Port>(call.rank, call.layout.port(step.from, block.channel)).received = piece + 1;
  }
}

/// Returns false if it gave up.
template <class AnyBlock>
WARPTAPE_DEVICE bool run_step(const AnyBlock& block, const Step& step) {
  if (step.bytes == 0) return true;
  const Call& call = block.call;
  const u32 divisor = step.completes_reduction && call.reduction == Reduction::average ? call.ranks() : 0;
  Move move{nullptr, step.input, nullptr, step.output, step.bytes, call.type, call.reduction, divisor};
  if (!wait_for_step(block, step, move)) return false;
  const u32 onward = step.to != kNobody ? step.to : call.rank;
  block.move(move, step.from != kNobody ? step.from : onward);
  signal_step(block, step);
  return true;
}

}  // namespace warptape::kernels
