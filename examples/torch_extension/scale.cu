// A PyTorch extension with an instrumented kernel. run.py builds and traces it.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

#include <warptape/device.hpp>
#include <warptape/session.hpp>

namespace {

constexpr int kThreads = 256;
constexpr int kBlocks = 8;

__global__ void scale_kernel(float* data, int64_t count, float factor, warptape::Probe probe) {
  auto channel = probe.open();
  int step = 0;
  for (int64_t first = int64_t{blockIdx.x} * kThreads; first < count; first += int64_t{kBlocks} * kThreads) {
    WARPTAPE_SCOPE(channel, "scale", warptape::step(step++));
    if (first + threadIdx.x < count) data[first + threadIdx.x] *= factor;
  }
}

void scale(const torch::Tensor& data, float factor, const std::string& probe) {
  TORCH_CHECK(data.is_cuda() && data.is_contiguous(), "data must be contiguous, and on the GPU");
  scale_kernel<<<kBlocks, kThreads, 0, c10::cuda::getCurrentCUDAStream()>>>(data.data_ptr<float>(), data.numel(),
                                                                            factor, warptape::probe_from_bytes(probe));
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("scale", scale); }
