// What each of the NCCL plugin's callbacks costs, at its default level and with its drain running.
#include <benchmark/benchmark.h>
#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>
#include <thread>
#include <utility>

#include "collectors/nccl/abi.hpp"
#include "support/files.hpp"
#include "support/scratch.hpp"

namespace {
thread_local size_t allocations_of_thread = 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" void* __libc_malloc(size_t size);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

// The plugin's allocations, and the C++ library's for it, come here.
extern "C" void* malloc(size_t size) noexcept {
  ++allocations_of_thread;
  return __libc_malloc(size);
}

namespace warptape::bench {
namespace {

/// Each call of a batch has its own event.
constexpr size_t kBatch = 256;
using Handles = std::array<void*, kBatch>;

class Callbacks {
 public:
  Callbacks() {
    // It is made before the plugin's session, and so removed after that has closed.
    static const test::ScratchFolder kFolder;
    setenv("WARPTAPE_DIR", kFolder.path.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
    const auto path = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "libwarptape-nccl.so";
    plugin_ = static_cast<nccl::ProfilerV5*>(dlsym(dlopen(path.c_str(), RTLD_NOW), "ncclProfiler_v5"));
    if (plugin_ == nullptr) throw std::runtime_error("cannot load " + path.string());
    plugin_->init(&context_, 1, &mask_, "world", 1, 4, 0, nullptr);
  }

  /// One all-reduce's worth for each of a batch.
  void run() {
    const Handles groups = start("start_group", {}, {nccl::kGroup});
    nccl::Event event{nccl::kCollective};
    event.collective = {1, "AllReduce", nullptr, nullptr, 1024, 0, "ncclFloat32", 2, 8, "RING", "LL", groups[0]};
    const Handles tasks = start("start_collective", {}, event);
    stop("stop_collective", tasks);
    stop("stop_group", groups);
    const Handles channels = start("start_channel", tasks, {nccl::kKernelChannel});
    event = {nccl::kProxyOperation};
    event.proxy = {getpid(), 0, 1, 1, 4096, 1};
    const Handles operations = start("start_proxy", tasks, event);
    const Handles steps = start("start_step", operations, {nccl::kProxyStep});
    for (const int state : {nccl::kSendGpuWait, nccl::kSendPeerWait, nccl::kSendWait})
      change("step_state", steps, state);
    stop("stop_step", steps);
    stop("stop_proxy", operations);
    change("channel_state", channels, nccl::kKernelChannelStop);
  }

  std::map<std::string_view, std::vector<double>> times;
  size_t allocations = 0;

 private:
  template <class Call>
  void time(std::string_view name, const Call& call) {
    const size_t before = allocations_of_thread;
    const u64 began = platform::now();
    for (size_t index = 0; index < kBatch; ++index) call(index);
    const u64 ns = platform::now() - began;
    allocations += allocations_of_thread - before;
    times[name].push_back(static_cast<double>(ns) / kBatch);
  }

  Handles start(std::string_view name, const Handles& parents, nccl::Event event) {
    Handles made{};
    time(name, [&](size_t index) {
      event.parent = parents[index];
      plugin_->start(context_, &made[index], &event);
    });
    return made;
  }
  void stop(std::string_view name, const Handles& handles) {
    time(name, [&](size_t index) { plugin_->stop(handles[index]); });
  }
  void change(std::string_view name, const Handles& handles, int state) {
    nccl::StateArguments arguments{4096};
    time(name, [&](size_t index) { plugin_->change(handles[index], state, &arguments); });
  }

  nccl::ProfilerV5* plugin_ = nullptr;
  void* context_ = nullptr;
  int mask_ = 0;
};

void host_nccl_callback(benchmark::State& state) {
  static Callbacks& callbacks = *new Callbacks;
  callbacks.run();
  state.counters["allocations_at_first"] = static_cast<double>(std::exchange(callbacks.allocations, 0));
  while (state.KeepRunning()) {
    callbacks.run();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  for (const auto& [name, each] : callbacks.times) state.counters[std::string(name)] = median(each);
  state.counters["allocations"] = static_cast<double>(callbacks.allocations);
}
BENCHMARK(host_nccl_callback)->Iterations(200);

}  // namespace
}  // namespace warptape::bench
