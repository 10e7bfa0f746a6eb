#include "readers/held_trace.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>

#include "readers/gpu_work.hpp"
#include "readers/wait_names.hpp"

namespace warptape::readers {
namespace {

/// A span that fits in none of so many lanes gets a new lane, without a search.
constexpr size_t kMaxSearchedLanes = 256;

std::vector<uint32_t> add_tracks(const std::vector<HeldTrace::Track>& tracks, model::Sink& sink) {
  std::vector<uint32_t> order(tracks.size());
  std::iota(order.begin(), order.end(), 0);
  const auto before = [](const std::string& left, const std::string& right) {
    // The host's rows go above the GPUs'.
    if ((left == "host") != (right == "host")) return left == "host";
    return strverscmp(left.c_str(), right.c_str()) < 0;
  };
  std::ranges::stable_sort(order, [&](uint32_t left, uint32_t right) {
    return std::ranges::lexicographical_compare(tracks[left].path, tracks[right].path, before);
  });
  std::vector<uint32_t> numbers(tracks.size());
  for (const uint32_t track : order) numbers[track] = sink.add_track(tracks[track]);
  return numbers;
}

}  // namespace

/// Gives the spans of one track their lanes. They come in order of their starts, and the longer first.
class HeldTrace::Nester {
 public:
  void add(model::PagedVector<Stored>& events, uint64_t index, const Stored& span) {
    // An annotation that begins within one call and ends within another nests in neither, but holds those between.
    Open* parent = nullptr;
    size_t lane = stacks_.size();
    for (size_t each = 0; each < stacks_.size(); ++each) {
      std::vector<Open>& stack = stacks_[each];
      while (!stack.empty() && stack.back().end <= span.start) stack.pop_back();
      const auto outside = std::ranges::partition_point(stack, [&](const Open& open) { return open.end >= span.end; });
      if (outside != stack.begin() && (parent == nullptr || outside[-1].index > parent->index)) parent = &outside[-1];
      if (outside == stack.end() && (lane == stacks_.size() || top_of(each) > top_of(lane))) lane = each;
    }
    if (parent != nullptr) add_child(events.edit(parent->index), *parent, span);
    if (lane == kMaxSearchedLanes) {
      lane += unsearched_lanes_++;
    } else {
      if (lane == stacks_.size()) stacks_.emplace_back();
      stacks_[lane].push_back({index, span.end, span.start});
    }
    if (lane != 0) events.edit(index).lane = static_cast<uint32_t>(lane);
  }

  /// How many kernels outlast two that began after them. One may overlap the next, with programmatic launches.
  [[nodiscard]] uint64_t overruns() const { return overruns_; }

  /// Of the spans that hold the moment, the one that began last.
  std::optional<uint64_t> innermost_at(model::Time time) {
    std::optional<uint64_t> innermost;
    for (std::vector<Open>& stack : stacks_) {
      while (!stack.empty() && stack.back().end < time) stack.pop_back();
      if (!stack.empty()) innermost = std::max(innermost.value_or(0), stack.back().index);
    }
    return innermost;
  }

 private:
  struct Open {
    uint64_t index;
    model::Time end;
    model::Time covered_until;  ///< By its children, which may overlap.
    uint64_t kernels = 0;
  };

  [[nodiscard]] uint64_t top_of(size_t lane) const {
    return stacks_[lane].empty() ? 0 : stacks_[lane].back().index + 1;
  }

  void add_child(Stored& stored, Open& parent, const Stored& child) {
    stored.children_ns += std::max<int64_t>(child.end - std::max(child.start, parent.covered_until), 0);
    parent.covered_until = std::max(parent.covered_until, child.end);
    if (stored.category == model::Category::kernel && child.category == model::Category::kernel &&
        ++parent.kernels == 2)
      ++overruns_;
  }

  std::vector<std::vector<Open>> stacks_;  ///< By lane.
  size_t unsearched_lanes_ = 0;
  uint64_t overruns_ = 0;
};

void HeldTrace::add(const Event& event) {
  ++size_;
  first_start_ = std::min(first_start_, event.start);
  last_end_ = std::max(last_end_, event.end);
  if (!keeps_events_) return;
  const uint64_t extras = extras_.append(event.args.data(), std::span(event.args).size_bytes());
  extras_.append(event.flows.data(), std::span(event.flows).size_bytes());
  unsorted_.add({event.start, event.end, event.name, event.bytes, extras, static_cast<uint32_t>(event.args.size()),
                 static_cast<uint32_t>(event.flows.size()), event.track, event.kind, event.category, event.is_transfer,
                 event.is_partial});
}

void HeldTrace::nest(model::Problems& problems) {
  const model::PagedVector<LooseFlow> loose = std::move(loose_flows_).sorted();
  std::vector<Nester> nesters(tracks.size());
  model::ExternalSorter<AttachedFlow> attached;
  size_t next = 0;
  const auto attach_before = [&](model::Time time) {
    for (; next < loose.size() && absolute(loose[next].time) < time; ++next) {
      const LooseFlow flow = loose[next];
      if (const auto span = nesters[flow.track].innermost_at(absolute(flow.time))) attached.add({*span, flow.flow});
    }
  };
  for (size_t index = 0; index < events_.size(); ++index) {
    Stored event = events_[index];
    event.start = absolute(event.start);
    event.end = absolute(event.end);
    attach_before(event.start);
    if (event.is_span()) nesters[event.track].add(events_, index, event);
  }
  attach_before(INT64_MAX);
  attached_ = std::move(attached).sorted();
  for (size_t track = 0; track < tracks.size(); ++track)
    problems[model::Problem::kernels_overrun] += tracks[track].is_stream ? nesters[track].overruns() : 0;
}

void HeldTrace::close(model::Problems& problems) {
  events_ = std::move(unsorted_).sorted();
  nest(problems);
  release();
}

void HeldTrace::release() const {
  events_.release();
  attached_.release();
  extras_.release();
}

void HeldTrace::emit(model::Sink& sink) const {
  const std::vector<uint32_t> numbers = add_tracks(tracks, sink);
  std::vector<model::Arg> args;
  std::vector<model::Flow> flows;
  size_t next_attached = 0;
  for (size_t index = 0; index < events_.size(); ++index) {
    Stored event = events_[index];
    if (event.category == model::Category::host && tracks[event.track].is_device)
      event.category = model::Category::kernel;
    args.resize(event.arg_count, {event.name, int64_t{0}});
    flows.resize(event.flow_count);
    extras_.read(event.extras, args.data(), std::span(args).size_bytes());
    extras_.read(event.extras + std::span(args).size_bytes(), flows.data(), std::span(flows).size_bytes());
    while (next_attached < attached_.size() && attached_[next_attached].event == index)
      flows.push_back(attached_[next_attached++].flow);
    const model::Row row{numbers[event.track], event.lane};
    if (event.is_span()) {
      model::GpuWork work = model::GpuWork::none;
      if (event.category == model::Category::kernel)
        work = event.is_transfer ? model::GpuWork::memory : gpu_work_of(event.name.string());
      sink.span({.row = row,
                 .category = event.category,
                 .name = event.name,
                 .start = absolute(event.start),
                 .end = absolute(event.end),
                 .unfinished = event.kind == Kind::unfinished_span,
                 .args = args,
                 .flows = flows,
                 .inside = {.children_ns = event.children_ns},
                 .bytes = event.bytes,
                 .is_partial = event.is_partial,
                 .is_wait = is_wait_name(event.name.string()),
                 .work = work});
    } else if (event.kind == Kind::mark) {
      sink.mark({row, event.category, event.name, absolute(event.start), args});
    } else {
      sink.counter(row.track, event.name, absolute(event.start), args.at(0).value);
    }
  }
  release();
}

}  // namespace warptape::readers
