// What tracing costs a host thread, and how fast a capture converts. These need no GPU.
#include <benchmark/benchmark.h>

#include <warptape/device.hpp>

#include "readers/inputs.hpp"
#include "support/scratch.hpp"
#include "writers/chrome_json.hpp"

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

void host_convert(benchmark::State& state) {
  ScratchSession session(Backend::cpu);
  auto channel = session.host_probe().open();
  for (int span = 1; span <= 1'000'000; ++span) {
    WARPTAPE_SCOPE(channel, "scope", bytes(span));
    if (span % 4000 == 0) session.flush();
  }
  channel.close();
  session.close();
  while (state.KeepRunning()) {
    model::Texts texts;
    const readers::Inputs inputs = readers::open_inputs({session.capture_path()}, texts);
    const writers::Written written = writers::write_chrome_json(inputs.timeline, [](std::string_view /*bytes*/) {});
    state.counters["spans"] = {static_cast<double>(written.spans), benchmark::Counter::kIsIterationInvariantRate};
  }
}
BENCHMARK(host_convert)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace warptape::bench
