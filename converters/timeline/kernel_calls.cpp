#include "timeline/kernel_calls.hpp"

#include "model/external_sorter.hpp"

namespace warptape::timeline {
namespace {

/// The calls of other threads and streams may lie between a kernel and its own call.
constexpr size_t kMaxNeighbours = 16;
/// The vendor's times are not exactly ours.
constexpr model::Time kSlackNs = 50'000;

struct CallInLaunch {
  int rank;
  uint32_t source;
  uint32_t launch;
  uint32_t index;

  [[nodiscard]] std::tuple<int, uint32_t, uint32_t> key() const { return {rank, source, launch}; }
};

// The kernel's span is the true one, since a library times only some of the kernel's threads.
void widen_to_kernel(PlacedCollective& call, const model::Collective& kernel, bool is_first, bool is_last) {
  const bool is_exact = call.timing == model::Timing::exact;
  const bool takes_all = !is_exact || call.site->call.is_p2p();
  if (takes_all || is_first) call.start = is_exact ? std::min(call.start, kernel.start) : kernel.start;
  if (takes_all || is_last) {
    call.end = is_exact && !call.unfinished ? std::max(call.end, kernel.end) : kernel.end;
    call.take_state(kernel);
  }
  // A call is reported just after its launch, by when a short kernel has begun.
  call.created = std::min(call.created, call.start);
  call.earliest_start = std::min(call.earliest_start, call.start);
  call.latest_end = std::max({call.latest_end == model::kEndOfTime ? 0 : call.latest_end, call.end, kernel.end});
  call.timing = model::Timing::exact;
  call.has_kernel = true;
}

model::Time misfit(const model::Collective& kernel, const model::Collective& call) {
  return std::abs(call.start - kernel.start) / 2 + std::abs(call.end - kernel.end) / 2;
}

class KernelJoiner {
 public:
  explicit KernelJoiner(Records& records) : records_(records) {
    model::ExternalSorter<RankTime> kernels;
    model::ExternalSorter<RankTime> calls;
    model::ExternalSorter<RankTime> exact_calls;
    model::ExternalSorter<CallInLaunch> launches;
    for (const PlacedCollective each : records) {
      if (each.is_hidden || each.origin() == model::Origin::flight_entry) continue;
      (each.origin() == model::Origin::kernel ? kernels : calls).add({each.created, each.rank, each.index});
      if (each.origin() == model::Origin::kernel) continue;
      launches.add({each.rank, each.source, each.launch, each.index});
      if (each.timing == model::Timing::exact) exact_calls.add({each.start, each.rank, each.index});
    }
    kernels_ = std::move(kernels).sorted();
    calls_ = std::move(calls).sorted();
    exact_calls_ = std::move(exact_calls).sorted();
    launches_ = std::move(launches).sorted();
  }

  void run() {
    model::ExternalSorter<RankTime> left_over;
    std::map<int, model::Time> left_over_until;  // By rank: when the last kernel with no call ends.
    for (size_t place = 0; place < kernels_.size(); ++place) {
      const PlacedCollective kernel = records_[kernels_[place].index];
      model::Time& until = left_over_until[kernel.rank];
      std::optional<PlacedCollective> call = next_call(place);
      // While an earlier kernel waits for its call, the next call to be reported may be that kernel's.
      if (call && call->site->may_be_late && call->created < until) call.reset();
      if (!call || call->timing == model::Timing::exact) call = overlapped_call(kernel);
      if (call) {
        join(kernel, *call);
      } else {
        left_over.add({kernel.start, kernel.rank, kernel.index});
        until = std::max(until, kernel.end);
      }
    }
    join_left_over(std::move(left_over).sorted());
  }

 private:
  void join_left_over(const model::PagedVector<RankTime>& kernels) {
    for (size_t place = 0; place < kernels.size(); ++place) {
      const PlacedCollective kernel = records_[kernels[place].index];
      std::optional<PlacedCollective> call = narrowly_missed_call(kernel);
      if (call && place + 1 < kernels.size()) {
        const PlacedCollective next = records_[kernels[place + 1].index];
        if (next.rank == kernel.rank && misfit(next, *call) < misfit(kernel, *call)) call.reset();
      }
      if (!call) call = earliest_waiting_call(kernel);
      if (call) join(kernel, *call);
    }
  }

  // A library reports a call just after launching its kernel. The kernels of a graph share one launch, so their launch
  // time tells nothing.
  [[nodiscard]] std::optional<PlacedCollective> next_call(size_t place) const {
    const RankTime kernel = kernels_[place];
    const bool has_next = place + 1 < kernels_.size();
    if (kernel.time == 0 || (place != 0 && kernels_[place - 1].key() == kernel.key())) return std::nullopt;
    const size_t found = calls_.lower_bound(kernel.key());
    if (found == calls_.size()) return std::nullopt;
    const RankTime call = calls_[found];
    if (call.rank != kernel.rank || (has_next && call.key() >= kernels_[place + 1].key())) return std::nullopt;
    return records_[call.index];
  }

  /// The call with exact times that `may_fit` accepts and that is nearest the kernel. The candidates are the last few
  /// to start before the kernel's end, and `later` more.
  template <class Predicate>
  [[nodiscard]] std::optional<PlacedCollective> best_fit(const model::Collective& kernel, size_t later,
                                                         const Predicate& may_fit) const {
    const size_t after = exact_calls_.upper_bound(RankTime::Key(kernel.rank, kernel.end));
    const size_t first = after - std::min(after, kMaxNeighbours);
    std::optional<PlacedCollective> best;
    for (size_t place = std::min(after + later, exact_calls_.size()); place-- > first;) {
      const PlacedCollective call = records_[exact_calls_[place].index];
      if (call.rank == kernel.rank && may_fit(call) && (!best || misfit(kernel, call) < misfit(kernel, *best)))
        best = call;
    }
    return best;
  }

  // The GPU has timed both, so the kernel's call is the one that it overlaps best.
  [[nodiscard]] std::optional<PlacedCollective> overlapped_call(const model::Collective& kernel) const {
    return best_fit(kernel, 0, [&](const PlacedCollective& call) { return call.end >= kernel.start; });
  }

  // The two times were converted from the GPU's clock separately, so a kernel of a few microseconds can miss its own
  // call. Only calls that no kernel overlaps are offered, or a kernel with no exact call would take its neighbour's.
  [[nodiscard]] std::optional<PlacedCollective> narrowly_missed_call(const model::Collective& kernel) const {
    return best_fit(kernel, kMaxNeighbours, [&](const PlacedCollective& call) {
      const model::Time clock_error = call.start - call.earliest_start;
      const model::Time gap = std::max(call.start - kernel.end, kernel.start - call.end);
      return !call.has_kernel && gap - kSlackNs <= clock_error;
    });
  }

  // A graph's kernels and calls come in the same order, and each call is reported before its kernel starts. So a
  // kernel's call is the earliest of those that are left, unless that call is known to have ended before.
  std::optional<PlacedCollective> earliest_waiting_call(const model::Collective& kernel) {
    while (next_waiting_ < calls_.size() &&
           calls_[next_waiting_].key() <= std::pair(kernel.rank, kernel.start + kSlackNs)) {
      const PlacedCollective call = records_[calls_[next_waiting_++].index];
      const bool has_span = call.timing == model::Timing::observed || call.timing == model::Timing::bounds;
      if (call.rank == kernel.rank && has_span && !call.unfinished && call.end + kSlackNs >= kernel.start) return call;
    }
    return std::nullopt;
  }

  /// The kernel also ran the other calls of `call`'s launch.
  void join(const PlacedCollective& kernel, const PlacedCollective& call) {
    launch_.clear();
    if (call.launch == 0) {
      launch_.push_back(call);
    } else {
      const auto key = CallInLaunch{call.rank, call.source, call.launch, 0}.key();
      for (size_t place = launches_.lower_bound(key); place < launches_.size() && launches_[place].key() == key;
           ++place)
        launch_.push_back(records_[launches_[place].index]);
    }
    const uint32_t first = std::ranges::min_element(launch_, {}, &model::Collective::start)->index;
    const uint32_t last = std::ranges::max_element(launch_, {}, &model::Collective::end)->index;
    for (const PlacedCollective& each : launch_)
      widen_to_kernel(records_.edit(each.index), kernel, each.index == first, each.index == last);
    join_record(records_, kernel.index, first);
  }

  Records& records_;
  model::PagedVector<RankTime> kernels_;      ///< By when they were launched.
  model::PagedVector<RankTime> calls_;        ///< By when they were reported.
  model::PagedVector<RankTime> exact_calls_;  ///< By their starts.
  model::PagedVector<CallInLaunch> launches_;
  std::vector<PlacedCollective> launch_;
  size_t next_waiting_ = 0;
};

}  // namespace

void join_kernels_to_calls(Records& records) { KernelJoiner(records).run(); }

}  // namespace warptape::timeline
