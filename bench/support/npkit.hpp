// The NPKit drop-in, as NCCL has it. Its capture is thrown away.
#pragma once

#include <vector>

enum ncclResult_t { ncclSuccess };  // NOLINT(readability-identifier-naming)

#include <warptape/npkit/nccl.hpp>

#include "npkit/npkit_event.h"

namespace warptape::bench {

constexpr int kSpanEntry = NPKIT_EVENT_RING_ENTRY;
constexpr int kSpanExit = NPKIT_EVENT_RING_EXIT;
/// For the spans that are read back. The same capture can hold many millions of the others.
constexpr int kTimedEntry = NPKIT_EVENT_WAIT_PEER_ENTRY;
constexpr int kTimedExit = NPKIT_EVENT_WAIT_PEER_EXIT;

NpKitEventCollectContext* npkit_contexts();
/// Of the last timed spans to begin, in nanoseconds.
std::vector<double> newest_npkit_lengths(size_t count);

}  // namespace warptape::bench
