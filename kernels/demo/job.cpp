#include "demo/job.hpp"

#include <csignal>
#include <numeric>
#include <stdexcept>
#include <thread>

namespace warptape::demo {
namespace {

using kernels::Floats;
using kernels::Inbox;

constexpr u64 kPatienceNs = 15'000'000'000;

/// Small whole numbers, so that their sum is exact in any order.
std::vector<float> input_of(u32 rank, size_t floats) {
  std::vector<float> input(floats);
  for (size_t i = 0; i < floats; ++i) input[i] = static_cast<float>((i * 7 + size_t{rank} * 131) % 1021);
  return input;
}

void check_sums(Machine& machine, u32 ranks, const Floats* buffer, size_t floats) {
  std::vector<float> expected(floats);
  for (u32 rank = 0; rank < ranks; ++rank) {
    const std::vector<float> input = input_of(rank, floats);
    for (size_t i = 0; i < floats; ++i) expected[i] += input[i];
  }
  std::vector<float> result(floats);
  machine.copy(result.data(), buffer, floats * sizeof(float));
  if (result != expected) throw std::runtime_error("a rank has a wrong sum");
}

void wait_until(const std::function<bool()>& holds, const char* otherwise) {
  for (const u64 began = platform::now(); !holds(); std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    if (platform::now() - began > kPatienceNs) throw std::runtime_error(otherwise);
  }
}

void await_fate(Machine& machine, Session& session, Fault own_fault, const u32* faulted) {
  if (own_fault == Fault::trap) {
    try {
      machine.wait();
    } catch (const std::runtime_error&) {
      // As a framework does when its GPU has failed.
      std::abort();
    }
  }
  if (own_fault == Fault::kill) {
    wait_until([&] { return platform::load_acquire(faulted) != 0; }, "the rank did not reach its fault");
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    static_cast<void>(std::raise(SIGKILL));
  }
  wait_until([&] { return !session.last_dump_path().empty(); }, "the watchdog wrote no dump");
  session.close();
}

}  // namespace

void run_ranks(Machine& machine, Session& session, const Plan& plan, const std::vector<Rank>& ranks,
               const std::function<void()>& ready) {
  const size_t floats = std::accumulate(plan.counts.begin(), plan.counts.end(), size_t{0}) * Floats::kCount;
  std::vector<int> members(plan.ranks);
  std::iota(members.begin(), members.end(), 0);
  std::vector<Group> groups;
  std::vector<Floats*> buffers;
  Fault own_fault = Fault::none;
  for (const Rank& rank : ranks) {
    // PyTorch's tools refuse a back end that they do not know.
    groups.push_back(session.group("world", members, members[rank.number], {.description = "demo", .backend = "nccl"}));
    buffers.push_back(static_cast<Floats*>(machine.allocate(floats * sizeof(float))));
    machine.copy(buffers.back(), input_of(rank.number, floats).data(), floats * sizeof(float));
    if (rank.number == plan.fault_rank) own_fault = plan.fault;
  }
  auto* const gave_up = static_cast<u32*>(machine.allocate(sizeof(u32)));
  u32* const faulted = machine.allocate_flag();

  auto host = session.host_probe(ranks.front().number).open();
  ready();
  size_t first = 0;
  for (size_t round = 0; round < plan.counts.size(); first += plan.counts[round++]) {
    WARPTAPE_SCOPE(host, "enqueue");
    const std::vector<Tensor> tensors = {{{int64_t{plan.counts[round]} * Floats::kCount}, "float32"}};
    for (size_t index = 0; index < ranks.size(); ++index) {
      const auto [number, inboxes, next_inboxes] = ranks[index];
      const Collective op = session.collective("all_reduce", groups[index], tensors, tensors, machine.stream(number));
      machine.launch({{buffers[index] + first, plan.counts[round], number, plan.ranks, inboxes, next_inboxes, gave_up,
                       kPatienceNs},
                      plan.fault_of(number, round),
                      faulted},
                     op.probe("ring_kernel"));
    }
  }
  {
    WARPTAPE_SCOPE(host, "wait for the ranks");
    if (plan.fault != Fault::none && plan.fault != Fault::slow) return await_fate(machine, session, own_fault, faulted);
    machine.wait();
  }
  host.close();

  u32 timed_out = 0;
  machine.copy(&timed_out, gave_up, sizeof timed_out);
  if (timed_out != 0)
    throw std::runtime_error("a rank waited 15 s for its peer; the ranks cannot run side by side here");
  for (const Floats* buffer : buffers) check_sums(machine, plan.ranks, buffer, floats);
}

void run_all_reduces(Machine& machine, Session& session, const Plan& plan) {
  std::vector<Rank> ranks;
  ranks.reserve(plan.ranks);
  for (u32 number = 0; number < plan.ranks; ++number)
    ranks.push_back({number, static_cast<Inbox*>(machine.allocate(Rank::kInboxBytes))});
  for (Rank& rank : ranks) rank.next_inboxes = ranks[(rank.number + 1) % plan.ranks].inboxes;
  run_ranks(machine, session, plan, ranks, [] {});
}

}  // namespace warptape::demo
