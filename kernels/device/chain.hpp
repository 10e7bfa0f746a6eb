// Broadcast and reduce along a chain, which starts or ends at the root.
#pragma once

#include "device/link.hpp"

namespace warptape::kernels {

template <class AnyBlock>
WARPTAPE_DEVICE void chain(const AnyBlock& block) {
  const Call& call = block.call;
  const Part& part = call.parts[0];
  const bool reduces = call.algorithm == Algorithm::chain_reduce;
  const bool is_first = (reduces ? call.before(1) : call.rank) == call.root;
  const bool is_last = (reduces ? call.rank : call.after(1)) == call.root;
  for (u64 offset = u64{block.channel} * call.piece_bytes; offset < part.input_bytes;
       offset += u64{call.blocks} * call.piece_bytes) {
    const Step step{is_first ? kNobody : call.before(1),
                    is_last ? kNobody : call.after(1),
                    reduces || is_first ? part.input + offset : nullptr,
                    !reduces || is_last ? part.output + offset : nullptr,
                    piece_at(offset, part.input_bytes, call.piece_bytes),
                    is_last,
                    call.signature};
    if (!run_step(block, step)) return;
  }
}

}  // namespace warptape::kernels
