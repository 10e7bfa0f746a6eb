// The same job, with its kernels on the GPU.
#include "npkit/job.cpp"
