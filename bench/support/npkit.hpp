// The NPKit drop-in, as NCCL has it. Its capture is thrown away.
#pragma once

#include <vector>

enum ncclResult_t { ncclSuccess };  // NOLINT(readability-identifier-naming)

#include <warptape/npkit/nccl.hpp>

#include "npkit/npkit_event.h"

namespace warptape::bench {

constexpr int kSpanEntry = NPKIT_EVENT_RING_ENTRY;
constexpr int kSpanExit = NPKIT_EVENT_RING_EXIT;

NpKitEventCollectContext* npkit_contexts();
/// Of the last spans to begin, in nanoseconds.
std::vector<double> newest_npkit_lengths(size_t count);

}  // namespace warptape::bench
