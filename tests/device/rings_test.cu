// The same tests, with their kernels on the GPU.
#include "device/rings_test.cpp"  // NOLINT(bugprone-suspicious-include)
