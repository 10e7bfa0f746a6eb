"""Traces a numba-cuda kernel. Afterwards, run `warptape report warptape-captures`.

The macros are C++, so the kernel calls them through small functions. Between the calls, the channel is parked in a
local array. That makes an event cost more than in C++, so keep the spans long.
"""

import numpy
from cuda.core import Program, ProgramOptions
from numba import cuda, types

import warptape

SOURCE = """
#include <warptape/device.hpp>
using warptape::ParkedChannel;
static_assert(sizeof(ParkedChannel) <= 64);

// Numba passes a place for the result first, and takes what is returned as a status.
extern "C" __device__ int open_channel(int*, ParkedChannel* spot, const warptape::Probe* probe) {
  probe->open().park(*spot);
  return 0;
}
extern "C" __device__ int begin_step(int*, ParkedChannel* spot, long long step) {
  auto channel = warptape::resume(*spot);
  WARPTAPE_BEGIN(channel, "double", warptape::step(step));
  return 0;
}
extern "C" __device__ int end_step(int*, ParkedChannel* spot) {
  auto channel = warptape::resume(*spot);
  WARPTAPE_END(channel, "double");
  return 0;
}
extern "C" __device__ int close_channel(int*, ParkedChannel* spot) {
  warptape::resume(*spot).close();
  return 0;
}
"""

options = ProgramOptions(std="c++17", include_path=warptape.include_dirs(), relocatable_device_code=True)
ptx = Program(SOURCE, "c++", options).compile("ptx").code
warptape.register_sites(ptx)

open_channel = cuda.declare_device("open_channel", "int32(uintp, uintp)", link=cuda.PTXSource(ptx))
begin_step = cuda.declare_device("begin_step", "int32(uintp, int64)")
end_step = cuda.declare_device("end_step", "int32(uintp)")
close_channel = cuda.declare_device("close_channel", "int32(uintp)")


@cuda.jit
def scale(data: types.Array, probe: types.Array) -> None:
    spot = cuda.local.array(8, types.uint64)
    open_channel(spot.ctypes.data, probe.ctypes.data)
    for step in range(data.shape[0]):
        begin_step(spot.ctypes.data, step)
        data[step, cuda.grid(1)] *= 2
        end_step(spot.ctypes.data)
    close_channel(spot.ctypes.data)


data = cuda.to_device(numpy.ones((8, 64 * 128), numpy.float32))
with warptape.Session() as session:
    scale[64, 128](data, cuda.to_device(numpy.frombuffer(session.probe("scale"), numpy.uint64).copy()))
    cuda.synchronize()
assert (data.copy_to_host() == 2).all()
