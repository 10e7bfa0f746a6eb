"""Traces a CUDA C++ kernel that CuPy compiles. Afterwards, run `warptape report warptape-captures`."""

import cupy
import numpy

import warptape

SOURCE = """
#include <warptape/device.hpp>

extern "C" __global__ void scale(float* data, int steps, warptape::Probe probe) {
  auto channel = probe.open();
  for (int i = 0; i < steps; ++i) {
    WARPTAPE_SCOPE(channel, "double", warptape::step(i));
    data[(i * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x] *= 2;
  }
}
"""

# A RawKernel would not give us the compiled image, which has the names of the events.
options = ("-std=c++17", *(f"-I{folder}" for folder in warptape.include_dirs()))
image, _ = cupy.cuda.compiler.compile_using_nvrtc(SOURCE, options)
warptape.register_sites(image)

data = cupy.ones(8 * 64 * 128, cupy.float32)
module = cupy.cuda.Module()
module.load(image)
with warptape.Session() as session:
    probe = session.probe("scale", cupy.cuda.get_current_stream().ptr)
    module.get_function("scale")((64,), (128,), (data, numpy.int32(8), numpy.frombuffer(probe, f"V{len(probe)}")))
    cupy.cuda.Device().synchronize()
assert (data == 2).all()
