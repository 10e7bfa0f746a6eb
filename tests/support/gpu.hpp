// The CUDA calls that tests and benchmarks share. A failure throws.
#pragma once

#include <cuda_runtime.h>

#include <cstring>
#include <memory>
#include <stdexcept>

namespace warptape::gpu {

inline void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

inline void wait() {
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
}

inline unsigned processors() {
  int count = 0;
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0));
  return static_cast<unsigned>(count);
}

/// Zeroed memory on the GPU.
template <class T>
std::shared_ptr<T[]> allocate(size_t count) {
  T* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  check(cudaMemset(memory, 0, count * sizeof(T)));
  wait();
  return {memory, cudaFree};
}

/// Zeroed memory that the host and a running kernel can both use.
template <class T>
std::shared_ptr<T[]> allocate_shared(size_t count) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, count * sizeof(T)));
  return {static_cast<T*>(std::memset(memory, 0, count * sizeof(T))), cudaFreeHost};
}

/// Lower numbers go first.
inline std::shared_ptr<CUstream_st> make_stream(int priority = 0) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority));
  return {stream, cudaStreamDestroy};
}

struct Graph {
  std::shared_ptr<CUgraphExec_st> executable;
  size_t nodes = 0;

  void replay(cudaStream_t stream) const { check(cudaGraphLaunch(executable.get(), stream)); }
};

/// In the strictest mode, where an unsafe call by any thread spoils the capture.
template <class Enqueue>
Graph capture_graph(cudaStream_t stream, const Enqueue& enqueue) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  enqueue();
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream, &graph));
  Graph result;
  check(cudaGraphGetNodes(graph, nullptr, &result.nodes));
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph));
  check(cudaGraphDestroy(graph));
  result.executable = {executable, cudaGraphExecDestroy};
  return result;
}

}  // namespace warptape::gpu
