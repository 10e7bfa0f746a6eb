// A library that is instrumented for NPKit, with its program: warptape-npkit-job SCENE RANK [STEPS [DUMP_FOLDER]].
//
// Each of two blocks has a span RING, with STEPS spans in it. Those last 100 us, and their size is their number.
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <iostream>
#include <thread>

#include "npkit/forms.hpp"
#include "support/launch.hpp"

WARPTAPE_DEFINE_NPKIT("npkit/npkit_event.h");

namespace warptape::test {
namespace {

constexpr u64 kStepNs = 100'000;

struct InNccl {
  NpKitEventCollectContext* contexts;
  const uint64_t* cpu_timestamp;
  u32 steps;
  u64 step_ns = kStepNs;

  WARPTAPE_INLINE void operator()(Probe /*unused*/) const {
    if (platform::thread_index() != 0) return;
    NpKitEventCollectContext* const own = contexts + size_t{platform::block_index().x} * 16;
    NpKit::CollectGpuEvent(NPKIT_EVENT_TIME_SYNC_CPU, 0, 0, *cpu_timestamp, own);
    NpKit::CollectGpuEvent(NPKIT_EVENT_TIME_SYNC_GPU, 0, 0, platform::cycles(), own);
    NpKit::CollectGpuEvent(NPKIT_EVENT_RING_ENTRY, 4096, 7, 0, own);
    for (u32 step = 0; step < steps; ++step) {
      NpKit::CollectGpuEvent(NPKIT_EVENT_WAIT_PEER_ENTRY, step, 0, platform::cycles(), own);
      spin(step_ns);
      NpKit::CollectGpuEvent(NPKIT_EVENT_WAIT_PEER_EXIT, step, 0, platform::cycles(), own);
    }
    NpKit::CollectGpuEvent(NPKIT_EVENT_RING_EXIT, 0xfffffff0, 0xffabcdef, 0, own);
  }
};

/// Every warp of every block records in the first context.
struct SharingOne : InNccl {
  WARPTAPE_INLINE void operator()(Probe /*unused*/) const {
    if (platform::lane_index() != 0) return;
    for (u32 step = 0; step < steps; ++step) NpKit::CollectGpuEvent(NPKIT_EVENT_WAIT_PEER_ENTRY, step, 0, 0, contexts);
  }
};

struct InMscclpp : InNccl {
  WARPTAPE_INLINE void operator()(Probe /*unused*/) const {
    NpKitEvent staged[NPKIT_SHM_NUM_EVENTS];
    uint64_t head = 0;
    const auto collect = [&](uint8_t type, u32 size, uint64_t time) {
      mscclpp::NpKit::CollectGpuEventShm(type, size, 0, time, staged, &head);
    };
    const uint64_t began = NPKIT_GET_GPU_TIMESTAMP();
    spin(step_ns);
    collect(NPKIT_EVENT_TIME_SYNC_CPU, 0, *cpu_timestamp);
    collect(NPKIT_EVENT_RING_ENTRY, 4096, began);
    for (u32 step = 0; step < steps; ++step) {
      collect(NPKIT_EVENT_EXECUTOR_OP_BASE_ENTRY + 2, step, NPKIT_GET_GPU_TIMESTAMP());
      spin(step_ns);
      collect(NPKIT_EVENT_EXECUTOR_OP_BASE_EXIT + 2, step, NPKIT_GET_GPU_TIMESTAMP());
    }
    collect(NPKIT_EVENT_RING_EXIT, 4096, NPKIT_GET_GPU_TIMESTAMP());
    mscclpp::NpKit::StoreGpuEventShm(contexts, staged, head);
  }
};

struct InRccl : InNccl {
  WARPTAPE_INLINE void operator()(Probe /*unused*/) const {
    using namespace rccl;  // NOLINT(google-build-using-namespace)
    if (platform::thread_index() != 0) return;
    ncclShmem.event_buffer_head = 0;
    rccl::NpKit::CollectGpuEventLDS(NPKIT_EVENT_TIME_SYNC_CPU, 0, 0, NPKIT_GET_CPU_TIMESTAMP_FROM_BLOCK);
    rccl::NpKit::CollectGpuEventLDS(NPKIT_EVENT_RING_ENTRY, -5, 3, NPKIT_GET_GPU_TIMESTAMP());
    for (u32 step = 0; step < steps; ++step) {
      rccl::NpKit::CollectGpuEventLDS(NPKIT_EVENT_WAIT_PEER_ENTRY, step, 0, NPKIT_GET_GPU_TIMESTAMP());
      spin(step_ns);
      rccl::NpKit::CollectGpuEventLDS(NPKIT_EVENT_WAIT_PEER_EXIT, step, 0, NPKIT_GET_GPU_TIMESTAMP());
    }
    rccl::NpKit::CollectGpuEventLDS(NPKIT_EVENT_RING_EXIT, 1, 3, NPKIT_GET_GPU_TIMESTAMP());
    NpKitEventCollectContext* const own = contexts + platform::block_index().x;
    // The blocks all copy to one place that nobody reads, which on the CPU would be a race.
    if (platform::on_gpu() || own == contexts)
      memcpy(own->event_buffer + own->event_buffer_head, ncclShmem.event_buffer,
             sizeof(NpKitEvent) * ncclShmem.event_buffer_head);
    own->event_buffer_head += ncclShmem.event_buffer_head;
  }
};

InNccl communicator(int rank, u32 steps) {
  if (NpKit::Init(rank) != ncclSuccess) throw std::runtime_error("Init failed");
  return {NpKit::GetGpuEventCollectContexts(), NpKit::GetCpuTimestamp(), steps};
}

template <class Kernel>
void run(const Kernel& kernel) {
  launch(kernel, {}, {2});
  wait_for_kernels();
}

/// Two sends overlap on channel 3, and one has a channel that cannot be.
void send() {
  const auto collect = [](uint8_t type, u32 slot, int channel) {
    NpKit::CollectCpuEvent(type, 512, slot, *NpKit::GetCpuTimestamp(), channel);
  };
  for (const int type : {NPKIT_EVENT_NET_SEND_ENTRY, NPKIT_EVENT_NET_SEND_EXIT}) {
    for (const u32 slot : {5U, 0xe00005U}) collect(static_cast<uint8_t>(type), slot, 3);
  }
  collect(NPKIT_EVENT_NET_SEND_ENTRY, 0, -1);
}

void use_in_child() {
  const pid_t child = fork();
  if (child == 0) {
    send();
    NpKit::Dump("/proc/absent");
    NpKit::Shutdown();
    _exit(NpKit::GetGpuEventCollectContexts() == nullptr ? 0 : 1);
  }
  int status = 1;
  if (waitpid(child, &status, 0) != child || status != 0) throw std::runtime_error("the child failed");
}

void play(const std::string& scene, int rank, u32 steps, const char* folder) {
  if (scene == "no-init") {
    send();
    run(InMscclpp{{NpKit::GetGpuEventCollectContexts(), NpKit::GetCpuTimestamp(), steps}});
    NpKit::Dump(".");
    NpKit::Shutdown();
    return;
  }
  InNccl kernel = communicator(rank, steps);
  if (scene == "hang" || scene == "flood") kernel.step_ns = scene == "hang" ? 40'000'000'000 : 0;
  if (scene == "hang") {
    launch(kernel, {}, {2});
    std::cout << "launched\n" << std::flush;
    wait_for_kernels();
  }
  if (scene == "nccl" || scene == "no-shutdown" || scene == "flood") run(kernel);
  if (scene == "shared") {
    launch(SharingOne{kernel}, {}, {2}, 4);
    wait_for_kernels();
  }
  if (scene == "mscclpp") run(InMscclpp{kernel});
  if (scene == "rccl") run(InRccl{kernel});
  if (scene == "no-shutdown") return use_in_child();
  if (scene == "nccl") {
    run(kernel);
    std::thread(send).join();
  }
  if (scene == "communicators") {
    const InNccl second = communicator(0, steps);
    run(second);
    NpKit::Shutdown();
    run(kernel);
    NpKit::Shutdown();
    run(communicator(rank, steps));
  }
  if (folder != nullptr) NpKit::Dump(folder);
  NpKit::Shutdown();
}

}  // namespace
}  // namespace warptape::test

int main(int argc, char** argv) try {
  if (argc < 3) return 2;
  if (const char* const reason = warptape::test::reason_to_skip()) throw std::runtime_error(reason);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  warptape::test::play(argv[1], std::stoi(argv[2]), argc > 3 ? std::stoi(argv[3]) : 3, argc > 4 ? argv[4] : nullptr);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
