// The processor time and the memory of `watch`, on the heartbeats and the dumps of a large job.
#include <benchmark/benchmark.h>
#include <sched.h>
#include <sys/resource.h>

#include <thread>

#include "peak.hpp"
#include "support/program.hpp"
#include "support/simulated_ranks.hpp"
#include "support/watched_job.hpp"

namespace warptape::bench {
namespace {

double childrens_seconds() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

// Each rank is in the group of all, and in two smaller ones. Rank 7 is far behind.
void watch(benchmark::State& state) {
  constexpr u64 kBeats = 15;
  constexpr std::chrono::seconds kPeriod(2);
  const test::ScratchFolder folder;
  test::SimulatedRanks ranks(folder.path, static_cast<int>(state.range(0)));
  while (state.KeepRunning()) {
    forget_own_peak();
    const double before = childrens_seconds();
    test::Program watcher({test::programs() / "warptape", "watch", folder.path});
    const auto start = std::chrono::steady_clock::now();
    for (u64 beat = 1; beat <= kBeats; ++beat) {
      ranks.beat([&](int rank) {
        const u64 calls = 10 * beat + (rank == 7 ? 0 : 1000);
        return capture::Progress{
            beat, {{"0", calls}, {"tp" + std::to_string(rank / 8), calls}, {"dp" + std::to_string(rank % 8), calls}}};
      });
      std::this_thread::sleep_until(start + beat * kPeriod);
    }
    const test::Outcome outcome = watcher.kill();
    if (outcome.output.find("behind: rank 7") == std::string::npos ||
        outcome.output.find("silent") != std::string::npos)
      throw std::runtime_error(outcome.output + outcome.errors);
    state.counters["cores"] = (childrens_seconds() - before) / static_cast<double>((kBeats * kPeriod).count());
    state.counters["peak_MiB"] = static_cast<double>(outcome.peak_kib) / 1024;
  }
}
BENCHMARK(watch)->ArgName("ranks")->Arg(16'384)->Iterations(1)->Unit(benchmark::kSecond);

// The job has already stalled. The time runs from the ranks' answers to the verdict, on one core.
void watch_verdict(benchmark::State& state) {
  const test::ScratchFolder folder;
  const auto count = static_cast<int>(state.range(0));
  const simulator::Answer answer =
      test::WatchedJob::write(folder.path, simulator::large_case(count, static_cast<int>(state.range(1))));
  test::SimulatedRanks ranks(folder.path, count);
  while (state.KeepRunning()) {
    forget_own_peak();
    test::Program watcher({"taskset", "--cpu-list", std::to_string(sched_getcpu()), test::programs() / "warptape",
                           "watch", "--once", folder.path});
    for (int answered = 0; answered < count; answered += ranks.answer()) {
      if (answered == 0) ranks.beat([](int /*rank*/) { return capture::Progress(); });
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    }
    const auto start = std::chrono::steady_clock::now();
    const test::Outcome outcome = watcher.wait();
    state.SetIterationTime(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    if (outcome.output.find("hang: rank " + std::to_string(answer.culprits.front()) + " of") == std::string::npos)
      throw std::runtime_error(outcome.output + outcome.errors);
    state.counters["peak_MiB"] = static_cast<double>(outcome.peak_kib) / 1024;
  }
}
BENCHMARK(watch_verdict)
    ->ArgNames({"ranks", "entries"})
    ->Args({256, 8192})
    ->Args({1024, 8192})
    ->Args({4096, 2000})
    ->Args({16'384, 2000})
    ->Iterations(1)
    ->UseManualTime()
    ->Unit(benchmark::kSecond);

}  // namespace
}  // namespace warptape::bench
