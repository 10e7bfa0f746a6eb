#include "readers/capture/skipped_totals.hpp"

#include <cmath>
#include <warptape/device/gate.hpp>

namespace warptape::readers {

using detail::RunningTotals;

void assess_running_totals(const Catalog& catalog, Executions& executions) {
  model::Problems at_end;
  if (catalog.ending) at_end += catalog.ending->problems;
  bool has_gaps = catalog.is_full() || at_end[model::Problem::notes_dropped] != 0;
  for (const capture::RunningTotal note : catalog.running_totals) {
    if (note.site == RunningTotals::kRefused) {
      has_gaps = true;
      continue;
    }
    KernelTracks::Skips& skips = executions.tracks_of(catalog.launch(note.probe), note.device).skips;
    skips.has_totals = true;
    skips.lacks_events = skips.lacks_events || note.site == RunningTotals::kOtherEvents;
    skips.may_have_wrapped = skips.may_have_wrapped || note.site == RunningTotals::kWrapped;
  }
  for (auto& [kernel, tracks] : executions.kernels) tracks.skips.lacks_events = tracks.skips.lacks_events || has_gaps;
}

void SkippedTotals::add_hidden(u32 device, const capture::Run& run, std::span<const capture::Event> events) {
  const capture::Channel& channel = run.channel;
  // A channel in a scratch ring has added to the running totals itself.
  if (catalog_.running_totals.empty() || channel.sample > detail::kLastSample) return;
  const std::pair<u32, u32> ring(device, channel.ring);
  for (const capture::Event& event : events) {
    if (!detail::is_control(event.site, detail::Control::continuation)) {
      pending_.erase(ring);
      if (detail::is_extension(event.site, detail::Extension::total)) pending_[ring] = {event, {}};
      continue;
    }
    const auto found = pending_.find(ring);
    if (found == pending_.end()) continue;
    auto& [first, payload] = found->second;
    payload.words.at(payload.known++) = static_cast<u32>(event.time);
    payload.words.at(payload.known++) = event.payload;
    if (payload.known < 2 * std::min(detail::extension_data_of(first.site), detail::kMaxTotalContinuations)) continue;
    const auto& words = payload.words;
    emit({device, channel.probe, channel.role, first.payload & detail::kSiteIdMask,
          static_cast<u64>(catalog_.device(device).clock.host_time(first.time)), words[0], words[1], words[2],
          u64{words[4]} << 32 | words[3]});
    pending_.erase(found);
  }
}

void SkippedTotals::emit_noted() {
  std::map<std::array<u32, 4>, capture::RunningTotal> earlier;
  for (const capture::RunningTotal note : catalog_.running_totals) {
    const capture::RunningTotal last = std::exchange(earlier[{note.device, note.probe, note.role, note.site}], note);
    const auto gain = [&](u64 capture::RunningTotal::* sum) { return note.*sum - std::min(note.*sum, last.*sum); };
    using Note = capture::RunningTotal;
    if (note.site == RunningTotals::kWrapped) problems_[model::Problem::totals_in_doubt] += gain(&Note::count);
    if (note.site > detail::kSiteIdMask) continue;
    emit({note.device, note.probe, note.role, note.site, note.host_time, gain(&Note::count), gain(&Note::ticks),
          gain(&Note::inner_ticks), gain(&Note::bytes)});
  }
}

void SkippedTotals::emit(const capture::RunningTotal& total) {
  const KernelTracks& tracks = executions_.tracks_of(catalog_.launch(total.probe), total.device);
  if (!tracks.skips.has_totals) return;
  const auto ticks_per_second = std::max<u64>(catalog_.device(total.device).description.ticks_per_second, 1);
  const auto ns_of = [&](u64 ticks) -> int64_t {
    return std::llround(
        std::min(static_cast<double>(ticks) * 1e9 / static_cast<double>(ticks_per_second), model::kMaxNs));
  };
  const int64_t ns = ns_of(total.ticks);
  const int64_t children_ns = std::min(ns, ns_of(total.inner_ticks));
  const SiteInfo& site = catalog_.sites.find(total.site);
  model::Texts& texts = catalog_.texts;
  const model::KernelPlace place{total.role != 0 ? catalog_.sites.find(total.role).name : texts.intern(""),
                                 model::KernelPlace::kSkippedLaunches};
  std::vector<model::Arg> args = {{texts.intern("count"), uint64_t{total.count}},
                                  {texts.intern("total_ns"), ns},
                                  {texts.intern("self_ns"), ns - children_ns}};
  if (total.bytes != 0) args.push_back({texts.intern("bytes"), uint64_t{total.bytes}});
  if (tracks.skips.may_have_wrapped) args.push_back({texts.intern("partial"), int64_t{1}});
  if (total.role != 0) args.push_back({texts.intern("role"), place.role});
  args.push_back({texts.intern("source"), site.source});
  const model::Time time = catalog_.wall_time(steady_time(total.host_time));
  sink_.total({{.row = {tracks.kernel_track(), 0},
                .category = model::Category::device,
                .name = site.name,
                .start = time,
                .end = time,
                .args = args,
                .inside = {.children_ns = children_ns},
                .bytes = total.bytes,
                .is_partial = tracks.skips.may_have_wrapped,
                .is_wait = site.is_wait,
                .place = &place},
               total.count,
               ns});
}

}  // namespace warptape::readers
