// What tracing costs a host thread. These need no GPU.
#include <benchmark/benchmark.h>

#include <warptape/device.hpp>

#include "support/scratch.hpp"

namespace warptape::bench {
namespace {

void host_scope(benchmark::State& state) {
  const ScratchSession session(Backend::cpu);
  auto channel = session.host_probe().open();
  while (state.KeepRunning()) {
    WARPTAPE_SCOPE(channel, "scope", step(1));
  }
}
BENCHMARK(host_scope);

void host_probe_call(benchmark::State& state) {
  const ScratchSession session(Backend::automatic);
  static_cast<void>(session.probe("sets up the GPU"));
  while (state.KeepRunning()) benchmark::DoNotOptimize(session.probe("kernel"));
}
BENCHMARK(host_probe_call)->Iterations(50'000);

}  // namespace
}  // namespace warptape::bench
