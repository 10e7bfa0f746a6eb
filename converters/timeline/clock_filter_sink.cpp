#include "timeline/clock_filter_sink.hpp"

namespace warptape::timeline {

ClockFilterSink::ClockFilterSink(model::Sink& sink, const Filter& filter, model::Time start, const Records& collectives)
    : sink_(&sink), filter_(filter), start_(start) {
  if (filter.collectives.empty()) return;
  for (const PlacedCollective collective : collectives) {
    if (!filter.wants(collective)) continue;
    Windows& windows = windows_by_rank_[collective.rank];
    model::Time from = collective.start;
    model::Time to = collective.end;
    for (auto each = windows.lower_bound(from); each != windows.end() && each->second <= to;
         each = windows.erase(each)) {
      from = std::min(from, each->second);
      to = std::max(to, each->first);
    }
    windows[to] = from;
  }
}

uint32_t ClockFilterSink::add_track(model::Track track) {
  track.rank = placement.rank.value_or(track.rank);
  const Windows* const windows = filter_.wants_rank(track.rank) ? &windows_by_rank_[track.rank] : nullptr;
  const uint32_t number = sink_->add_track(std::move(track));
  windows_.resize(number + 1);
  windows_[number] = windows;
  return number;
}

bool ClockFilterSink::passes_filter(uint32_t track, model::Text name, model::Time from, model::Time to) {
  const Windows* const windows = windows_[track];
  if (windows == nullptr || !filter_.time.meets(from - start_, to - start_)) return false;
  if (!filter_.collectives.empty()) {
    const auto window = windows->lower_bound(from);
    if (window == windows->end() || window->second > to) return false;
  }
  if (filter_.names.empty()) return true;
  if (wanted_names_.size() <= name.index()) wanted_names_.resize(name.index() + 1);
  std::optional<bool>& wanted = wanted_names_[name.index()];
  if (!wanted) wanted = filter_.wants_name(name.string());
  return *wanted;
}

void ClockFilterSink::span(const model::Span& span) {
  const model::Time start = placement.apply(span.start);
  const model::Time end = placement.apply(span.end);
  if (!wants(span.row.track, span.name, start, end)) return;
  if (start == span.start && end == span.end && span.flows.empty()) {
    sink_->span(span);
    return;
  }
  flows_.assign(span.flows.begin(), span.flows.end());
  for (model::Flow& flow : flows_) flow.id += flow.is_signal ? 0 : placement.first_flow;
  model::Span placed = span;
  placed.start = start;
  placed.end = end;
  placed.flows = flows_;
  sink_->span(placed);
}

void ClockFilterSink::mark(const model::Mark& mark) {
  model::Mark placed = mark;
  placed.time = placement.apply(mark.time);
  if (wants(mark.row.track, mark.name, placed.time, placed.time)) sink_->mark(placed);
}

void ClockFilterSink::total(const model::Total& total) {
  // The sums of skipped launches are not kept by collective.
  const model::KernelPlace* const place = total.span.place;
  if (!filter_.collectives.empty() && place != nullptr && place->launch == model::KernelPlace::kSkippedLaunches) return;
  model::Total placed = total;
  model::Span& span = placed.span;
  span.start = span.end = placement.apply(span.end);
  if (wants(span.row.track, span.name, span.end, span.end)) sink_->total(placed);
}

void ClockFilterSink::channel(const model::Channel& channel) {
  model::Channel placed = channel;
  for (model::Time* time : {&placed.start, &placed.end, &placed.launch_start, &placed.launch_end})
    *time = placement.apply(*time);
  placed.launch_id += placement.first_flow;
  placed.is_wanted = windows_[channel.track] != nullptr && placed.launch_start - start_ >= filter_.time.first &&
                     placed.launch_end - start_ <= filter_.time.last;
  sink_->channel(placed);
}

void ClockFilterSink::counter(uint32_t track, model::Text name, model::Time time, model::Value value) {
  time = placement.apply(time);
  if (wants(track, name, time, time)) sink_->counter(track, name, time, value);
}

}  // namespace warptape::timeline
