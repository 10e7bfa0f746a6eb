// How right and how fast `warptape diagnose` is, on the simulator's jobs.
#include <benchmark/benchmark.h>

#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

#include "peak.hpp"
#include "simulator/simulator.hpp"
#include "support/files.hpp"
#include "support/program.hpp"

namespace warptape::bench {
namespace {

using Simulation = std::function<simulator::Answer(const simulator::WriteFile&)>;

Simulation dumps_of(const simulator::Case& job) {
  return [job](const simulator::WriteFile& write) {
    return simulator::run(job,
                          [&](int rank, std::string_view pickle) { write("rank_" + std::to_string(rank), pickle); });
  };
}

struct DiagnosedJob {
  simulator::Answer answer;
  std::string verdict;
  std::vector<int> culprits;
  double seconds = 0;
  long peak_kib = 0;

  explicit DiagnosedJob(const Simulation& simulate) {
    const test::ScratchFolder folder;
    answer = simulate([&](const std::string& name, std::string_view bytes) {
      test::write_file(folder.path / name, std::string(bytes));
    });
    forget_own_peak();
    const auto start = std::chrono::steady_clock::now();
    const test::Outcome outcome = test::run_warptape({"diagnose", "--json", folder.path});
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    peak_kib = outcome.peak_kib;
    const nlohmann::json found = nlohmann::json::parse(outcome.output);
    found.at("verdict").get_to(verdict);
    found.at("culprits").get_to(culprits);
  }

  [[nodiscard]] bool is_right() const { return answer.is(verdict, culprits); }
};

void diagnose_accuracy(benchmark::State& state) {
  for (auto seed = static_cast<uint64_t>(state.range(0)); state.KeepRunning(); ++seed) {
    const DiagnosedJob diagnosed(state.range(1) != 0 ? std::bind_front(simulator::run_recorded, seed)
                                                     : dumps_of(simulator::random_case(seed)));
    const bool is_healthy = diagnosed.answer.verdict == "healthy";
    state.counters["right"] += diagnosed.is_right() ? 1 : 0;
    state.counters["inconclusive"] += diagnosed.verdict == "inconclusive" ? 1 : 0;
    state.counters["healthy"] += is_healthy ? 1 : 0;
    state.counters["healthy_accused"] += is_healthy && !diagnosed.culprits.empty() ? 1 : 0;
    if (!diagnosed.is_right()) {
      std::cerr << "seed " << seed << ": " << diagnosed.verdict << ' ' << nlohmann::json(diagnosed.culprits) << ", for "
                << diagnosed.answer.description << '\n';
    }
  }
}

void diagnose_speed(benchmark::State& state) {
  while (state.KeepRunning()) {
    const DiagnosedJob diagnosed(dumps_of(simulator::large_case(static_cast<int>(state.range(0)), 2000)));
    if (!diagnosed.is_right()) throw std::runtime_error("the answer is wrong for " + diagnosed.answer.description);
    state.SetIterationTime(diagnosed.seconds);
    state.counters["peak_MiB"] = static_cast<double>(diagnosed.peak_kib) / 1024;
  }
}

BENCHMARK(diagnose_accuracy)
    ->ArgNames({"first_seed", "recorded"})
    ->ArgsProduct({{0, 1'000'000}, {0, 1}})
    ->Iterations(1000);
BENCHMARK(diagnose_speed)
    ->ArgName("ranks")
    ->Arg(512)
    ->Arg(16384)
    ->Iterations(1)
    ->UseManualTime()
    ->Unit(benchmark::kSecond);

}  // namespace
}  // namespace warptape::bench
