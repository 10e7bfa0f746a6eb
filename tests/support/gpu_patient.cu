// The same patient, with its kernels on the GPU.
#include "support/patient.cpp"
