// Runs a kernel of two warps and three steps: on the GPU if nvcc compiles it and there is one.
#include <warptape/cpu.hpp>
#include <warptape/device.hpp>
#include <warptape/session.hpp>

namespace {

WARPTAPE_INLINE void outside_work(const warptape::Probe& probe) {
  auto channel = probe.open();
  for (int i = 0; i < 3; ++i) {
    WARPTAPE_SCOPE(channel, "outside step", warptape::step(i));
  }
}

#if defined(__CUDACC__)
__global__ void outside_kernel(warptape::Probe probe) { outside_work(probe); }
#endif

}  // namespace

extern "C" void run_with_probe(const char* bytes, size_t size) {
  const warptape::Probe probe = warptape::probe_from_bytes({bytes, size});
  warptape::cpu::launch({{}, 2}, [&] { outside_work(probe); });
}

extern "C" int run_in_session() {
  const warptape::Session session;
  const warptape::Probe probe = session.probe("outside kernel");
#if defined(__CUDACC__)
  if (session.on_gpu()) {
    outside_kernel<<<1, 64>>>(probe);
    return cudaDeviceSynchronize();
  }
#endif
  warptape::cpu::launch({{}, 2}, [&] { outside_work(probe); });
  return 0;
}
