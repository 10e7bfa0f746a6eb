#include "model/library_calls.hpp"

#include <algorithm>
#include <utility>

namespace warptape::model {
namespace {

/// Those of other threads and streams may lie between two that belong together.
constexpr int kMostNeighbours = 16;
/// The sends and receives of one entry may take several launches, this far apart.
constexpr Time kLongestBatchNs = 10'000'000;

using ByRankAndTime = std::multimap<std::pair<int, Time>, Collective*>;

void move_flows(Collective& from, Collective& to) {
  const std::vector<Flow> flows = std::exchange(from.flows, {});
  to.flows.insert(to.flows.end(), flows.begin(), flows.end());
}

// Both are timed by the GPU, so a kernel's call is the one that it overlaps best.
void absorb_kernels(std::vector<Collective>& collectives) {
  ByRankAndTime calls;
  for (Collective& each : collectives) {
    if (each.call && each.timing == Timing::exact) calls.emplace(std::pair(each.rank, each.start), &each);
  }
  for (Collective& kernel : collectives) {
    if (!kernel.is_bare_kernel) continue;
    const auto misfit = [&](const Collective* call) {
      return std::abs(call->start - kernel.start) / 2 + std::abs(call->end - kernel.end) / 2;
    };
    Collective* best = nullptr;
    auto place = calls.upper_bound({kernel.rank, kernel.end});
    for (int tries = 0; tries < kMostNeighbours && place != calls.begin(); ++tries) {
      Collective* const call = (--place)->second;
      if (call->rank == kernel.rank && call->end >= kernel.start && (best == nullptr || misfit(call) < misfit(best)))
        best = call;
    }
    if (best == nullptr) continue;
    best->earliest_start = std::min(best->earliest_start, best->start = std::min(best->start, kernel.start));
    move_flows(kernel, *best);
    kernel.created.reset();
  }
}

bool could_make(const Collective& entry, const Collective& call) {
  const Operation wanted = entry.operation == Operation::barrier ? Operation::all_reduce : entry.operation;
  const bool uses_sends = wanted == Operation::all_to_all || wanted == Operation::rooted;
  return wanted == Operation::other || wanted == call.operation ||
         (uses_sends && call.operation == Operation::point_to_point);
}

void merge(Collective& entry, Collective& call, bool is_first) {
  move_flows(call, entry);
  if (is_first && call.details) {
    auto details = entry.details ? *entry.details : std::vector<Arg>();
    for (const Arg& arg : *call.details) {
      if (std::ranges::count(details, arg.key, &Arg::key) == 0) details.push_back(arg);
    }
    entry.details = std::make_shared<const std::vector<Arg>>(std::move(details));
  }
  if (call.timing != Timing::exact) return;
  const bool widens = entry.timing == Timing::exact;
  if (!widens || call.unfinished) std::tie(entry.state, entry.unfinished) = std::pair(call.state, call.unfinished);
  entry.timing = Timing::exact;
  entry.start = widens ? std::min(entry.start, call.start) : call.start;
  entry.earliest_start = widens ? std::min(entry.earliest_start, call.earliest_start) : call.earliest_start;
  entry.end = widens ? std::max(entry.end, call.end) : call.end;
  entry.latest_end = widens ? std::max(entry.latest_end, call.latest_end) : call.latest_end;
  if (entry.unfinished) entry.latest_end.reset();
}

Collective* entry_of(const ByRankAndTime& entries, const Collective& call, Time called) {
  auto place = entries.upper_bound({call.rank, called});
  for (int tries = 0; tries < kMostNeighbours && place != entries.begin(); ++tries) {
    Collective* const entry = (--place)->second;
    if (entry->rank == call.rank && could_make(*entry, call)) return entry;
  }
  return nullptr;
}

}  // namespace

// An entry is made just before its calls. A later call that finds it taken is a graph's replay, or newer than the dump.
void join_library_calls(std::vector<Collective>& collectives) {
  if (std::ranges::none_of(collectives, [](const Collective& each) { return each.call.has_value(); })) return;
  absorb_kernels(collectives);
  ByRankAndTime entries;
  for (Collective& each : collectives) {
    if (!each.call && each.timing != Timing::exact && each.name.string().starts_with("nccl:"))
      entries.emplace(std::pair(each.rank, each.created.value_or(0)), &each);
  }
  std::map<const Collective*, LibraryCall> first_calls;
  for (Collective& call : collectives) {
    if (!call.call) continue;
    const LibraryCall made = *call.call;
    Collective* const entry = entry_of(entries, call, made.called);
    if (entry == nullptr) continue;
    const auto [first, is_first] = first_calls.try_emplace(entry, made);
    const bool may_be_several = call.operation == Operation::point_to_point || entry->operation == Operation::other;
    if (first->second.launch != made.launch &&
        !(may_be_several && made.called - first->second.called < kLongestBatchNs))
      continue;
    merge(*entry, call, is_first);
    call.created.reset();
  }
  std::erase_if(collectives, [](const Collective& each) { return each.call && !each.created; });
}

}  // namespace warptape::model
