#include "demo/job.hpp"

#include <algorithm>
#include <csignal>
#include <thread>
#include <warptape/device.hpp>

namespace warptape::demo {
namespace {

using namespace std::chrono_literals;

constexpr u32 kChannels = 4;
constexpr u32 kSlotBytes = 16 << 10;

trial::Trial trial_of(const Job& job, u32 call) {
  constexpr std::array<u64, kCalls> kTiles = {1, 1, 2, 4};
  trial::Trial trial{job.op, job.ranks, 0};
  const u64 pieces = trial.splits() || trial.joins() ? 1 : std::max(job.ranks, 2U);
  trial.count = kTiles.at(call) * pieces * kChannels * kSlotBytes / sizeof(float) - (call + 1 == kCalls ? 1001 : 0);
  return trial;
}

Fault fault_of(const Job& job, u32 call) {
  if (job.mishap == Mishap::slow) return Fault::slow;
  if (job.mishap == Mishap::none || call + 1 != kCalls) return Fault::none;
  return job.mishap == Mishap::trap ? Fault::trap : Fault::hang;
}

void await_fate(Session& session, const std::vector<trial::Run>& runs, Mishap own) {
  if (own == Mishap::kill) {
    runs.at(kCalls - 2).wait();
    std::this_thread::sleep_for(500ms);
    static_cast<void>(std::raise(SIGKILL));
  }
  try {
    runs.back().wait_for(own == Mishap::trap ? 15s : 0s);
  } catch (const GroupFailure&) {
    // As a framework does when its GPU has failed.
    std::abort();
  }
  // A rank that needs nothing from the one that stopped has nothing to dump.
  for (const auto limit = std::chrono::steady_clock::now() + 15s;
       session.last_dump_path().empty() && !runs.back().wait_for(10ms);) {
    if (std::chrono::steady_clock::now() > limit) throw std::runtime_error("the watchdog wrote no dump");
  }
  session.close();
}

}  // namespace

ProcessGroupOptions group_options(Session& session, Backend backend) {
  return {.session = &session,
          .backend = backend,
          .timeout = 30s,
          .setup_timeout = 30s,
          .channels = kChannels,
          .slot_bytes = kSlotBytes};
}

std::string place_of(const ProcessGroup& group) {
  return group.on_gpu() ? "one " + group.device_name() : "CPU threads";
}

void run_ranks(std::vector<ProcessGroup>& groups, Session& session, const Job& job) {
  // Kernels that hang still use it.
  static std::vector<trial::Run>& runs = *new std::vector<trial::Run>;
  for (u32 call = 0; call < kCalls; ++call) runs.emplace_back(groups).prepare(trial_of(job, call));
  const auto unlucky = std::ranges::find(groups, static_cast<int>(job.mishap_rank), &ProcessGroup::rank);

  auto host = session.host_probe(groups.front().rank()).open();
  for (u32 call = 0; call < kCalls; ++call) {
    WARPTAPE_SCOPE(host, "enqueue");
    if (unlucky != groups.end()) unlucky->plant(fault_of(job, call));
    runs[call].start();
  }
  {
    WARPTAPE_SCOPE(host, "wait for the ranks");
    if (job.stops()) return await_fate(session, runs, unlucky != groups.end() ? job.mishap : Mishap::none);
    runs.back().wait();
  }
  host.close();
  for (const trial::Run& run : runs) run.check();
}

}  // namespace warptape::demo
