#include "demo/job.hpp"

#include <numeric>
#include <stdexcept>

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

void check_sums(Machine& machine, const std::vector<Floats*>& buffers, size_t floats) {
  std::vector<float> expected(floats);
  for (u32 rank = 0; rank < buffers.size(); ++rank) {
    const std::vector<float> input = input_of(rank, floats);
    for (size_t i = 0; i < floats; ++i) expected[i] += input[i];
  }
  std::vector<float> result(floats);
  for (u32 rank = 0; rank < buffers.size(); ++rank) {
    machine.copy(result.data(), buffers[rank], floats * sizeof(float));
    if (result != expected) throw std::runtime_error("rank " + std::to_string(rank) + " has a wrong sum");
  }
}

}  // namespace

void run_all_reduces(Machine& machine, const Session& session, u32 ranks, const std::vector<u32>& counts) {
  const size_t floats = std::accumulate(counts.begin(), counts.end(), size_t{0}) * Floats::kCount;
  std::vector<int> members(ranks);
  std::iota(members.begin(), members.end(), 0);
  std::vector<Group> groups;
  std::vector<Floats*> buffers;
  std::vector<Inbox*> inboxes;
  for (u32 rank = 0; rank < ranks; ++rank) {
    groups.push_back(session.group("world", members, members[rank]));
    buffers.push_back(static_cast<Floats*>(machine.allocate(floats * sizeof(float))));
    inboxes.push_back(static_cast<Inbox*>(machine.allocate(sizeof(Inbox) * kBlocks * kWarpsPerBlock)));
    machine.copy(buffers.back(), input_of(rank, floats).data(), floats * sizeof(float));
  }
  auto* const gave_up = static_cast<u32*>(machine.allocate(sizeof(u32)));

  auto host = session.host_probe(0).open();
  size_t first = 0;
  for (const u32 count : counts) {
    WARPTAPE_SCOPE(host, "enqueue");
    const std::vector<Tensor> tensors = {{{int64_t{count} * Floats::kCount}, "float32"}};
    for (u32 rank = 0; rank < ranks; ++rank) {
      const Collective op = session.collective("all_reduce", groups[rank], tensors, tensors, machine.stream(rank));
      machine.launch(
          {buffers[rank] + first, count, rank, ranks, inboxes[rank], inboxes[(rank + 1) % ranks], gave_up, kPatienceNs},
          op.probe("ring_kernel"));
    }
    first += count;
  }
  {
    WARPTAPE_SCOPE(host, "wait for the ranks");
    machine.wait();
  }
  host.close();

  u32 timed_out = 0;
  machine.copy(&timed_out, gave_up, sizeof timed_out);
  if (timed_out != 0)
    throw std::runtime_error("a rank waited 15 s for its peer; the ranks cannot run side by side here");
  check_sums(machine, buffers, floats);
}

}  // namespace warptape::demo
