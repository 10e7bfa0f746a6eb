// The same tests, with their kernels on the GPU.
#include "device/events_test.cpp"  // NOLINT(bugprone-suspicious-include)
