// A kernel with no macros, in which warp 1 of the last block goes wrong: faults FAULT BLOCKS.
// FAULT is spin, illegal, trap or assert. The program prints CUDA's error, and exits with 3 if there was one.
#include <cassert>
#include <cstdio>
#include <cstdlib>

namespace {

__device__ __forceinline__ void wait_for(const volatile int* flag) {
  while (*flag == 0) {
  }
}

__global__ void exchange(char fault, int* flag, int* nowhere) {
  if (blockIdx.x == gridDim.x - 1 && threadIdx.x / 32 == 1) {
    if (fault == 'i') *nowhere = 1;
    if (fault == 't') __trap();
    assert(fault != 'a');
    wait_for(flag);
  }
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(flag + 1, 1);
  while (*static_cast<volatile int*>(flag + 1) != static_cast<int>(gridDim.x)) {
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  int* flag = nullptr;
  cudaMalloc(&flag, 2 * sizeof(int));
  cudaMemset(flag, 0, 2 * sizeof(int));
  exchange<<<std::strtoul(argv[2], nullptr, 10), 128>>>(argv[1][0], flag, nullptr);
  std::puts("launched");
  static_cast<void>(std::fflush(stdout));
  const cudaError_t error = cudaDeviceSynchronize();
  std::puts(cudaGetErrorName(error));
  return error == cudaSuccess ? 0 : 3;
}
