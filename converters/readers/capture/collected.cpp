#include "readers/capture/collected.hpp"

#include <utility>

#include "readers/capture/activity.hpp"
#include "readers/capture/nccl.hpp"

namespace warptape::readers {
namespace {

/// Null for a collector that this version does not know.
std::unique_ptr<CollectedReader> reader_of(u32 types, [[maybe_unused]] CollectedOutput& output) {
  switch (types) {
    case capture::kNcclTypes: return nccl_reader(output);

    case capture::kActivityTypes: return read_activity(output);

    default: return nullptr;
  }
}

}  // namespace

model::Text CollectedOutput::text(u32 id) { return id == 0 ? catalog.texts.intern("") : catalog.sites.find(id).name; }

u32 CollectedOutput::track(int rank, const std::vector<std::string>& path) {
  const auto [place, is_new] = tracks_.try_emplace({rank, path}, static_cast<u32>(trace.tracks.size()));
  if (is_new) trace.tracks.push_back({{rank, path}});
  return place->second;
}

model::Time CollectedOutput::end() const {
  return std::max(catalog.wall_time(std::max(catalog.last_noted, catalog.device(0).read_until)), last_recorded);
}

void CollectedPass::add(const capture::EventBlock& block) {
  std::span<const capture::Event> rest = block.events;
  for (const capture::Run& run : block.runs) {
    const std::span<const capture::Event> events = rest.first(run.count);
    rest = rest.subspan(run.count);
    if (run.channel.unit == detail::Unit::context || output_.catalog.is_instrumented(run.channel)) continue;
    Partial& partial = partials_[run.channel.ring];
    if (partial.opened != run.channel.opened || partial.next_record != run.first) partial.wanted = 0;
    partial.opened = run.channel.opened;
    partial.next_record = run.first + run.count;
    partial.record.thread = run.channel.block_x;
    for (const capture::Event& event : events) take(partial, event);
  }
}

void CollectedPass::take(Partial& partial, const capture::Event& event) {
  Collected& record = partial.record;
  if (detail::is_control(event.site, detail::Control::collected)) {
    record = {capture::collected_type(event.site),
              record.thread,
              output_.catalog.wall_time(steady_time(event.time)),
              {event.payload}};
    partial.known = 1;
    partial.wanted = capture::collected_words(event.site);
  } else if (detail::is_control(event.site, detail::Control::continuation) && partial.known < partial.wanted) {
    record.words.at(partial.known++) = static_cast<u32>(event.time);
    record.words.at(partial.known++) = event.payload;
  } else {
    return;
  }
  if (partial.known >= partial.wanted) give(record);
}

void CollectedPass::give(const Collected& record) {
  output_.last_recorded = std::max(output_.last_recorded, record.time);
  const auto [place, is_new] = readers_.try_emplace(record.type & ~255U);
  if (is_new) place->second = reader_of(place->first, output_);
  if (place->second) return place->second->add(record);
  ++output_.problems[model::Problem::unknown_records];
}

CollectedOutput& CollectedPass::finish() {
  for (const auto& [types, reader] : std::exchange(readers_, {})) {
    if (reader) reader->finish();
  }
  return output_;
}

}  // namespace warptape::readers
