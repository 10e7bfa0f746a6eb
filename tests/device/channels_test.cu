// The same tests, with their kernels on the GPU.
#include "device/channels_test.cpp"  // NOLINT(bugprone-suspicious-include)
