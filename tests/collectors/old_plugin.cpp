// Stands in for a user's NCCL profiler plugin that is too old to be chained.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char* const ncclProfiler_v3 = "old";
