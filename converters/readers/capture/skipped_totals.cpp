#include "readers/capture/skipped_totals.hpp"

#include <cmath>
#include <warptape/device/gate.hpp>

#include "readers/capture/event_output.hpp"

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
    skips.are_totals_partial = skips.are_totals_partial || note.site == RunningTotals::kWrapped;
  }
  if (!has_gaps) return;
  for (auto& [kernel, tracks] : executions.kernels) tracks.skips.lacks_events = tracks.skips.are_totals_partial = true;
}

SkippedTotals::SkippedTotals(Catalog& catalog, Executions& executions, model::Sink& sink, model::Problems& problems)
    : catalog_(catalog), executions_(executions), sink_(sink), problems_(problems) {
  for (const capture::RunningTotal note : catalog.running_totals) {
    if (note.site != RunningTotals::kRefused)
      summed_roles_.emplace(&executions.tracks_of(catalog.launch(note.probe), note.device), note.role);
  }
}

void SkippedTotals::add_hidden(u32 device, const capture::Run& run, std::span<const capture::Event> events) {
  const capture::Channel& channel = run.channel;
  // A channel in a scratch ring has added to the running totals itself.
  if (catalog_.running_totals.empty() || channel.sample > detail::kLastSample) return;
  std::optional<Pending>& pending = pending_[{device, channel.ring}];
  for (const capture::Event& event : events) {
    if (!detail::is_control(event.site, detail::Control::continuation)) {
      if (pending && detail::kind_of(event.site) == detail::Kind::scope_end)
        add_long_wait(device, channel, *pending, event.time);
      pending = {event, {}};
      if (detail::kind_of(event.site) == detail::Kind::scope_begin) pending->payload = {{event.payload}, 1};
    } else if (pending && pending->payload.extend(event, 2 * detail::kMaxFields)) {
      add_if_whole_total(device, channel, *pending);
    }
  }
  if (run.closed != 0) pending_.erase({device, channel.ring});
}

void SkippedTotals::add_if_whole_total(u32 device, const capture::Channel& channel, const Pending& record) {
  const auto& [first, payload] = record;
  if (!detail::is_extension(first.site, detail::Extension::total) ||
      payload.known != TotalRecord::words_after(first.site))
    return;
  const TotalRecord total(payload);
  emit({device, channel.probe, channel.role, first.payload & detail::kSiteIdMask,
        static_cast<u64>(catalog_.device(device).clock.host_time(first.time)), total.count, total.ticks,
        total.inner_ticks, total.bytes});
}

// In totals mode a long wait is a span. To keep only the short ones would lower the mean.
void SkippedTotals::add_long_wait(u32 device, const capture::Channel& channel, const Pending& begin, u64 end) {
  if (detail::kind_of(begin.first.site) != detail::Kind::scope_begin || end < begin.first.time) return;
  const u32 id = detail::id_of(begin.first.site);
  const SiteInfo& site = catalog_.sites.find(id);
  if (!site.is_wait ||
      !summed_roles_.contains({&executions_.tracks_of(catalog_.launch(channel.probe), device), channel.role}))
    return;
  WholeEvent event{&site, detail::Kind::scope_begin, 0, begin.payload};
  // A writer leaves out continuations that hold only zeros.
  event.payload.known = site.words;
  emit({device, channel.probe, channel.role, id, static_cast<u64>(catalog_.device(device).clock.host_time(end)), 1,
        end - begin.first.time, 0, event.bytes()});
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
  std::vector<model::Arg> args;
  Sums{total.count, ns, children_ns, total.bytes}.add_args(args, texts);
  if (tracks.skips.are_totals_partial) args.push_back({texts.intern("partial"), int64_t{1}});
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
                .is_partial = tracks.skips.are_totals_partial,
                .is_wait = site.is_wait,
                .place = &place},
               total.count,
               ns});
}

}  // namespace warptape::readers
