// How many launches of everyday kernels the default settings keep, and how much time tracing adds to them.
#include <benchmark/benchmark.h>

#include <set>

#include "device/everyday_kernels.hpp"
#include "support/gpu.hpp"
#include "support/scratch.hpp"

namespace warptape::bench {
namespace {

constexpr int kLoop = 200;

struct Shape {
  using Kernel = void (*)(Matrix, Probe);

  const char* name;
  std::array<Kernel, 5> kernels;  ///< Indexed by Mode.
  u32 rows;
  u32 columns;
  u32 blocks;  ///< Zero: one for each SM.
  u32 threads;
  u32 scopes;  ///< How many each warp records.

  [[nodiscard]] u32 grid() const { return blocks != 0 ? blocks : gpu::processors(); }
  [[nodiscard]] u32 spans() const { return grid() * (threads / 32) * scopes; }
};

// NOLINTBEGIN(bugprone-macro-parentheses): a template's name cannot have them.
#define WARPTAPE_IN_EVERY_MODE(kernel) \
  {kernel<Mode::off>, kernel<Mode::keep_newest>, kernel<Mode::keep_oldest>, kernel<Mode::lean>, kernel<Mode::totals>}
// NOLINTEND(bugprone-macro-parentheses)

const Shape& shape_of(const benchmark::State& state) {
  static const std::array<Shape, 5> kShapes = {
      {{"block_per_row", WARPTAPE_IN_EVERY_MODE(block_per_row), 32768, 4096, 32768, kRowThreads, 3},
       {"warp_per_row, 8192 rows", WARPTAPE_IN_EVERY_MODE(warp_per_row), 8192, 768, 1024, kRowThreads, 3},
       {"warp_per_row, 65536 rows", WARPTAPE_IN_EVERY_MODE(warp_per_row), 65536, 768, 8192, kRowThreads, 3},
       {"persistent, 512 steps", WARPTAPE_IN_EVERY_MODE(persistent), 512, 512, 0, kTileThreads, 1024},
       {"persistent, 2048 steps", WARPTAPE_IN_EVERY_MODE(persistent), 2048, 128, 0, kTileThreads, 4096}}};
  return kShapes.at(static_cast<size_t>(state.range(0)));
}

class Workload {
 public:
  explicit Workload(const Shape& shape)
      : shape_(shape), in_(gpu::allocate<float>(elements())), out_(gpu::allocate<float>(elements())) {
    for (const Mode mode : {Mode::off, Mode::keep_newest, Mode::keep_oldest, Mode::lean, Mode::totals})
      launch(mode, {});
    gpu::wait();
  }

  void launch(Mode mode, const Probe& probe) const {
    shape_.kernels.at(static_cast<size_t>(mode))<<<shape_.grid(), shape_.threads, 0, stream()>>>(
        {in_.get(), out_.get(), shape_.rows, shape_.columns}, probe);
  }

  /// Runs the kernel back to back, as launches or as replays of a graph. Returns the microseconds per launch.
  [[nodiscard]] double loop(const Session& session, Mode mode, int launches, bool in_graph) const {
    const auto once = [&] { launch(mode, mode == Mode::off ? Probe{} : session.probe("kernel", stream())); };
    std::optional<gpu::Graph> graph;
    if (in_graph) graph.emplace(gpu::capture_graph(stream(), once));
    gpu::wait();
    const u64 start = platform::now();
    for (int count = 0; count < launches; ++count) graph ? graph->replay(stream()) : once();
    gpu::wait();
    return static_cast<double>(platform::now() - start) / 1000 / launches;
  }

 private:
  [[nodiscard]] size_t elements() const { return size_t{shape_.rows} * shape_.columns; }
  [[nodiscard]] cudaStream_t stream() const { return stream_.get(); }

  const Shape& shape_;
  decltype(gpu::allocate<float>(0)) in_;
  decltype(gpu::allocate<float>(0)) out_;
  decltype(gpu::make_stream()) stream_ = gpu::make_stream();
};

class Totals final : public model::Sink {
 public:
  uint32_t add_track(model::Track /*track*/) override { return tracks_++; }
  void span(const model::Span& span) override {
    if (span.category == model::Category::kernel) {
      launches.emplace(span.start, true);
      partial += span.is_partial ? 1 : 0;
      return;
    }
    total({span, 1, span.end - span.start});
  }
  void total(const model::Total& more) override {
    Sum& sum = sums_[more.span.name.index()];
    if (sum.count == 0) sum.name = more.span.name.string();
    sum.count += static_cast<double>(more.count);
    sum.ns += static_cast<double>(more.ns);
    spans += static_cast<double>(more.count);
  }
  void mark(const model::Mark& mark) override {
    if (mark.name.string() == model::kLaunchSkipped) launches.emplace(mark.time, false);
  }
  void counter(uint32_t /*track*/, model::Text /*name*/, model::Time /*time*/, model::Value /*value*/) override {}
  [[nodiscard]] bool reads_args() const override { return false; }

  [[nodiscard]] std::map<std::string, double> means() const {
    std::map<std::string, double> all;
    for (const auto& [index, sum] : sums_) all[sum.name] = sum.ns / sum.count;
    return all;
  }

  std::map<model::Time, bool> launches;  ///< By start time: whether the launch was kept.
  double partial = 0;
  double spans = 0;

 private:
  struct Sum {
    std::string name;
    double ns = 0;
    double count = 0;
  };
  std::map<size_t, Sum> sums_;
  uint32_t tracks_ = 0;
};

std::map<std::string, double> means_with_ample_memory(const Workload& workload, int launches, bool in_graph) {
  ScratchSession session(Backend::gpu, size_t{26} << 30);
  static_cast<void>(workload.loop(session, Mode::keep_newest, launches, in_graph));
  model::Texts texts;
  Totals totals;
  emit_capture(session, texts, totals);
  return totals.means();
}

/// The scopes of each kernel here follow one another and are equally frequent, so their means add up.
void compare_means(benchmark::State& state, const std::map<std::string, double>& found,
                   const std::map<std::string, double>& wanted) {
  double found_sum = 0;
  double wanted_sum = 0;
  for (const auto& [name, mean] : wanted) {
    state.counters[name + "_mean_%"] = 100 * (found.at(name) / mean - 1);
    state.counters[name + "_ns"] = mean;
    found_sum += found.at(name);
    wanted_sum += mean;
  }
  state.counters["all_scopes_%"] = 100 * (found_sum / wanted_sum - 1);
}

void everyday_kept(benchmark::State& state) {
  const Shape& shape = shape_of(state);
  const auto launches = static_cast<int>(state.range(1));
  const bool in_graph = state.range(2) != 0;
  const Workload workload(shape);
  state.SetLabel(shape.name);
  while (state.KeepRunning()) {
    ScratchSession session(Backend::gpu);
    static_cast<void>(workload.loop(session, Mode::keep_newest, launches, in_graph));
    model::Texts texts;
    Totals totals;
    model::Problems problems = emit_capture(session, texts, totals);
    std::array<double, 3> thirds{};
    size_t index = 0;
    for (const auto& [time, is_kept] : totals.launches)
      thirds.at(3 * index++ / totals.launches.size()) += is_kept ? 1 : 0;
    const double kept = thirds[0] + thirds[1] + thirds[2];
    state.counters["kept"] = kept;
    state.counters["skipped"] = static_cast<double>(problems[model::Problem::launches_skipped]);
    state.counters["partial"] = totals.partial;
    state.counters["spans_missing"] = kept * shape.spans() - totals.spans;
    state.counters["events_lost"] = static_cast<double>(problems[model::Problem::events_lost]);
    if (launches == 1) continue;
    for (size_t third = 0; third < 3; ++third) state.counters["third_" + std::to_string(third + 1)] = thirds.at(third);
    // As many launches as fit in 26 GiB of rings, with room to spare.
    const auto ample = static_cast<int>(std::min<u32>(kLoop, 32'000'000 / shape.spans()));
    compare_means(state, totals.means(), means_with_ample_memory(workload, ample, in_graph));
  }
}
BENCHMARK(everyday_kept)
    ->ArgNames({"shape", "launches", "graph"})
    ->ArgsProduct({{0, 1, 2, 3, 4}, {1}, {0}})
    ->ArgsProduct({{0, 1, 2, 3}, {kLoop}, {0, 1}})
    ->Iterations(1)
    ->Unit(benchmark::kSecond);

void everyday_totals(benchmark::State& state) {
  constexpr int kLongLoop = 10'000;
  const Workload workload(shape_of(state));
  state.SetLabel(shape_of(state).name);
  while (state.KeepRunning()) {
    ScratchSession session(Backend::gpu);
    state.counters["launch_us"] = workload.loop(session, Mode::totals, kLongLoop, false);
    model::Texts texts;
    Totals totals;
    const model::Problems problems = emit_capture(session, texts, totals);
    state.counters["skipped"] = static_cast<double>(problems[model::Problem::launches_skipped]);
    state.counters["summed"] = static_cast<double>(problems[model::Problem::launches_summed]);
    state.counters["spans_missing"] = 1.0 * kLongLoop * shape_of(state).spans() - totals.spans;
    compare_means(state, totals.means(), means_with_ample_memory(workload, 10, false));
  }
}
BENCHMARK(everyday_totals)->ArgName("shape")->Arg(1)->Arg(3)->Iterations(1)->Unit(benchmark::kSecond);

void everyday_cost(benchmark::State& state) {
  const Workload workload(shape_of(state));
  // In a loop of 10, all or nearly all launches are kept. In a long loop, most are skipped.
  const auto launches = static_cast<int>(state.range(1));
  const bool in_graph = state.range(2) != 0;
  state.SetLabel(shape_of(state).name);
  while (state.KeepRunning()) {
    ScratchSession session(Backend::gpu);
    std::map<std::string, std::vector<double>> times;
    const auto time = [&](const char* name, Mode mode) {
      times[name].push_back(workload.loop(session, mode, launches, in_graph));
      session.flush();
    };
    for (int round = 0; round < (launches == kLoop ? 5 : 21); ++round) {
      time("plain", Mode::off);
      time("traced_%", Mode::keep_newest);
      time("keep_oldest_%", Mode::keep_oldest);
      time("lean_%", Mode::lean);
      time("totals_%", Mode::totals);
      session.stop();
      time("stopped_%", Mode::keep_newest);
      session.start();
    }
    const double plain = state.counters["plain_us"] = median(times.extract("plain").mapped());
    for (const auto& [name, each] : times) state.counters[name] = 100 * (median(each) / plain - 1);
  }
}
BENCHMARK(everyday_cost)
    ->ArgNames({"shape", "launches", "graph"})
    ->ArgsProduct({{0, 1, 2}, {10, kLoop}, {0, 1}})
    ->Iterations(1)
    ->Unit(benchmark::kSecond);

}  // namespace
}  // namespace warptape::bench
