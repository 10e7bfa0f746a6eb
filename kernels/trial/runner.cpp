#include "trial/runner.hpp"

#include <random>

namespace warptape::trial {
namespace {

/// More buffers than one launch takes, some of them empty.
std::vector<ProcessGroup::Buffer> cut_up(const Trial& trial, const char* input, char* output) {
  constexpr u64 kBuffers = 20;
  std::vector<ProcessGroup::Buffer> buffers;
  for (u64 index = 0; index < kBuffers; ++index) {
    const auto edge = [&](u64 number) { return trial.count * number * number / (kBuffers * kBuffers); };
    const u64 offset = edge(index) * size_of(trial.type);
    buffers.push_back({input + offset, output + offset, edge(index + 1) - edge(index)});
  }
  return buffers;
}

}  // namespace

std::string describe(const Trial& trial) {
  const auto number = [](const char* name, auto value) {
    return std::string(", ") + name + " " + std::to_string(static_cast<u64>(value));
  };
  return std::string(kOpNames.at(static_cast<size_t>(trial.op))) + (trial.is_uneven ? ", uneven" : "") +
         (trial.is_in_place ? ", in place" : "") + number("ranks", trial.ranks) + number("count", trial.count) +
         number("type", trial.type) + number("reduction", trial.reduction) + number("shift", trial.shift) +
         number("root", trial.root);
}

std::vector<Trial> every_kind(u32 ranks) {
  std::vector<Trial> trials;
  for (u32 op = 0; op < kOpNames.size(); ++op) {
    for (const DataType type : {DataType::float32, DataType::float16, DataType::bfloat16, DataType::int32}) {
      Trial trial{static_cast<Op>(op), ranks, 0, type};
      for (u32 reduction = 0; reduction <= (trial.reduces() ? static_cast<u32>(Reduction::average) : 0); ++reduction) {
        trial.reduction = static_cast<Reduction>(reduction);
        trials.push_back(trial);
      }
      trial.is_uneven = trial.op == Op::all_gather || trial.op == Op::scatter || trial.op == Op::all_to_all;
      if (trial.is_uneven) trials.push_back(trial);
    }
  }
  return trials;
}

Trial varied(Trial trial, u64 most, u64 seed) {
  std::mt19937_64 random(seed);
  const u64 limit = random() % 2 == 0 ? most : most >> random() % 16;
  trial.count = random() % (limit + 1);
  trial.root = static_cast<u32>(random() % trial.ranks);
  trial.shift = random() % 2 == 0 ? 0 : static_cast<u32>(random() % 8);
  trial.is_in_place = trial.op != Op::send_recv && random() % 2 == 0;
  return trial;
}

Work start(ProcessGroup& group, const Trial& trial, void* memory) {
  const auto rank = static_cast<u32>(group.rank());
  const char* const input = static_cast<char*>(memory) + trial.input_at(rank) * size_of(trial.type);
  char* const output = static_cast<char*>(memory) + trial.output_at(rank) * size_of(trial.type);
  const u64 count = trial.count;
  const DataType type = trial.type;
  const auto root = static_cast<int>(trial.root);
  ProcessGroup::Counts sent;
  ProcessGroup::Counts received;
  for (u32 other = 0; trial.is_uneven && other < trial.ranks; ++other) {
    sent.push_back(trial.part(rank, other));
    received.push_back(trial.part(other, rank));
  }
  switch (trial.op) {
    case Op::all_reduce: return group.all_reduce(input, output, count, type, trial.reduction);
    case Op::all_reduce_coalesced:
      return group.all_reduce_coalesced(cut_up(trial, input, output), type, trial.reduction);
    case Op::reduce: return group.reduce(input, output, count, type, trial.reduction, root);
    case Op::reduce_scatter: return group.reduce_scatter(input, output, count, type, trial.reduction);
    case Op::broadcast: return group.broadcast(input, output, count, type, root);
    case Op::all_gather:
      return trial.is_uneven ? group.all_gather_uneven(input, output, received, type)
                             : group.all_gather(input, output, count, type);
    case Op::gather: return group.gather(input, output, count, type, root);
    case Op::scatter:
      return trial.is_uneven ? group.scatter_uneven(input, output, sent, type, root)
                             : group.scatter(input, output, count, type, root);
    case Op::all_to_all:
      return trial.is_uneven ? group.all_to_all_uneven(input, output, sent, received, type)
                             : group.all_to_all(input, output, count, type);
    case Op::barrier: return group.barrier();
    default:
      return group.send_recv({input, count, (group.rank() + 1) % group.size(), trial.root},
                             {output, count, (group.rank() + group.size() - 1) % group.size(), trial.root}, type);
  }
}

Run::Run(std::vector<ProcessGroup>& groups) : groups_(&groups), memory_(groups.size()) {
  for (const ProcessGroup& group : groups) arenas_.push_back(make_arena(group.on_gpu()));
}

void Run::prepare(const Trial& trial) {
  trial_ = trial;
  for (size_t index = 0; index < arenas_.size(); ++index)
    memory_[index] = arenas_[index]->prepare(trial, (*groups_)[index].rank());
}

void Run::start() {
  works_.clear();
  for (size_t index = 0; index < arenas_.size(); ++index)
    works_.push_back(trial::start((*groups_)[index], trial_, memory_[index]));
}

// No rank may still use its memory when a failure unwinds.
void Run::wait() const {
  for (const Work& work : works_) work.future().wait();
  for (const Work& work : works_) work.wait();
}

bool Run::wait_for(std::chrono::milliseconds time) const {
  const auto limit = std::chrono::steady_clock::now() + time;
  for (const Work& work : works_) {
    if (work.future().wait_until(limit) != std::future_status::ready) return false;
  }
  wait();
  return true;
}

void Run::check() const {
  for (size_t index = 0; index < arenas_.size(); ++index) {
    if (const u64 wrong = arenas_[index]->count_wrong(); wrong != 0) {
      throw std::runtime_error("rank " + std::to_string((*groups_)[index].rank()) + " has " + std::to_string(wrong) +
                               " wrong elements after " + describe(trial_));
    }
  }
}

}  // namespace warptape::trial
