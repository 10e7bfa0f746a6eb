#include "readers/capture/index_pass.hpp"

#include <algorithm>
#include <utility>
#include <warptape/device/site.hpp>

#include "readers/capture/skipped_totals.hpp"

namespace warptape::readers {

using capture::LaunchKind;

void IndexPass::add(const capture::EventBlock& block) {
  if (!block.runs.empty()) catalog_.see_ticks(block.device, block.runs.front().channel.opened);
  std::span<const capture::Event> rest = block.events;
  for (const capture::Run& run : block.runs) {
    const std::span<const capture::Event> events = rest.first(run.count);
    rest = rest.subspan(run.count);
    if (run.channel.unit == detail::Unit::context) add_npkit(block.device, run, events);
    if (catalog_.is_instrumented(run.channel)) add_instrumented(block.device, run, events);
  }
}

void IndexPass::add_npkit(u32 device, const capture::Run& run, std::span<const capture::Event> events) {
  const int rank = catalog_.see_probe(run.channel.probe).rank;
  if (events.empty()) return;
  TickInterval& ticks = npkit_ticks_.try_emplace({rank, device}, TickInterval{events.front().time}).first->second;
  ticks.begin = std::min(ticks.begin, events.front().time);
  ticks.end = std::max({ticks.end, ticks.begin, events.back().time});
}

void IndexPass::add_instrumented(u32 device, const capture::Run& run, std::span<const capture::Event> events) {
  const capture::Channel& channel = run.channel;
  const std::pair<u32, u32> ring(device, channel.ring);
  auto place = open_.find(ring);
  if (place == open_.end() || place->second.channel != channel) {
    // If the ring has a new owner, the previous owner's close was lost.
    if (place != open_.end()) {
      place->second.is_damaged = true;
      end_channel(device, place->second, false);
    }
    place = open_.insert_or_assign(ring, OpenChannel{channel, catalog_.see_probe(channel.probe), channel.opened}).first;
  }
  OpenChannel& open = place->second;
  see_loss(device, run, open);
  if (std::exchange(open.next_record, run.first + run.count) != run.first) end_work(device, open, true);
  open.has_single_events = open.has_single_events || std::ranges::any_of(events, [](const capture::Event& event) {
                             return detail::kind_of(event.site) != detail::Kind::control;
                           });
  for (const capture::Event& event : events) {
    if (!capture::has_time(event.site)) continue;
    open.last_time = std::max(open.last_time, event.time);
    if (!detail::is_control(event.site, detail::Control::collective)) continue;
    end_work(device, open, false);
    open.collective = event;
  }
  if (run.closed == 0) return;
  open.last_time = std::max(open.last_time, run.closed);
  end_work(device, open, false);
  end_channel(device, open, false);
  open_.erase(place);
}

void IndexPass::see_loss(u32 device, const capture::Run& run, OpenChannel& open) {
  // Scratch rings are meant to be overwritten.
  if (run.channel.sample > detail::kLastSample) return;
  const u64 lost = run.first - std::min(run.first, open.next_record) + run.dropped;
  open.lost_records += lost;
  open.dropped += run.dropped;
  open.is_damaged = open.is_damaged || lost != 0 || run.follows_loss;
  if (lost != 0) omissions_.add_explained(device, lost);
  if (run.follows_loss)
    omissions_.add_gap(device, ring_times_[u64{device} << 32 | run.channel.ring], run.channel.opened);
}

void IndexPass::end_work(u32 device, OpenChannel& open, bool unfinished) {
  const std::optional<capture::Event> record = std::exchange(open.collective, {});
  if (!record) return;
  named_.add({{{device, open.channel.probe, open.channel.grid}, detail::data_of(record->site), record->payload},
              open.launch.kind == LaunchKind::repeated,
              {record->time, open.last_time, unfinished}});
}

void IndexPass::end_channel(u32 device, OpenChannel& open, bool unfinished) {
  end_work(device, open, true);
  const capture::Channel& channel = open.channel;
  const Launch& launch = open.launch;
  const Opener opener(channel, device);
  const u64 hash = opener.hash();
  // A channel that keeps its oldest events counts the dropped ones only when it closes.
  const bool is_full = unfinished && channel.room != 0 && open.next_record == channel.room;
  const BusyInterval interval{
      {channel.opened, open.last_time, unfinished},
      hash,
      hash,
      Coverage::of(channel, open.next_record + open.dropped, open.lost_records, open.is_damaged || is_full)};
  ring_times_[u64{device} << 32 | channel.ring] = open.last_time;
  // On a GPU, even a probe for one launch may have been captured in a graph.
  const bool can_repeat = launch.kind == LaunchKind::repeated || (launch.kind == LaunchKind::single && device != 0);
  busy_.add({{device, channel.probe, channel.grid}, can_repeat, interval});

  KernelTracks& tracks = executions_.tracks_of(launch, device);
  tracks.add(opener, channel.ring);
  // A channel in another mode than totals leaves no sign of itself in a skipped launch.
  tracks.skips.lacks_events = tracks.skips.lacks_events || open.has_single_events;
  // Executions that overlap get tracks of their own, but all the host probes of a rank share theirs.
  const u64 scope =
      launch.kind != LaunchKind::host ? u64{channel.probe} << 32 | channel.grid : static_cast<u32>(launch.rank);
  if (!tracks.is_folded() && overlaps_own_channel(detail::mix(hash, scope), interval)) tracks.fold();
}

bool IndexPass::overlaps_own_channel(u64 opener, const TickInterval& channel) {
  constexpr size_t kMaxRemembered = 1 << 18;
  if (latest_channels_.size() == kMaxRemembered) latest_channels_.clear();
  const u64 end = channel.unfinished ? ~u64{0} : channel.end;
  auto& [latest_begin, latest_end] = latest_channels_[opener];
  const bool overlaps = channel.begin < latest_end && latest_begin < end;
  if (end > latest_end) std::tie(latest_begin, latest_end) = std::pair<u64, u64>(channel.begin, end);
  return overlaps;
}

void IndexPass::finish(Omissions::Files files, const ExecutionFinder::UseWork& use_work) {
  for (auto& [ring, open] : std::exchange(open_, {})) end_channel(ring.first, open, true);
  decltype(latest_channels_)().swap(latest_channels_);
  catalog_.finish_probes();
  omissions_.finish(files);
  assess_running_totals(catalog_, executions_);
  ExecutionFinder finder(catalog_, omissions_, std::move(named_), executions_, use_work);
  std::move(busy_).drain([&](const auto& item) { finder.add(item.series, item.interval); });
  finder.finish();
}

}  // namespace warptape::readers
