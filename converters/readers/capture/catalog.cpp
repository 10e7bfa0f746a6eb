#include "readers/capture/catalog.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace warptape::readers {

void Catalog::add(capture::Notes notes) {
  if (!notes.processes.empty()) process = std::move(notes.processes.front());
  if (!notes.endings.empty()) ending = std::move(notes.endings.back());
  for (const capture::Site& site : notes.sites) sites.add(site);
  for (capture::Device& note : notes.devices) devices[note.id].description = std::move(note);
  for (const capture::Launch& note : notes.launches) {
    unsorted_launches_.add({texts.intern(note.name), note.stream, note.collective, note.probe, note.rank, note.kind,
                            note.ends_collective});
  }
  for (const capture::Omission& note : notes.omissions) omissions.push_back(note);
  for (const capture::RunningTotal& note : notes.running_totals) running_totals.push_back(note);
  for (capture::Group& note : notes.groups) groups[note.id] = std::move(note);
  entries.add(notes);
  for (const capture::Stack& note : notes.stacks)
    stacks_.insert_or_assign(note.id, texts.intern(fmt::format("{}", fmt::join(note.frames, "\n"))));
  for (const capture::ClockSample& sample : notes.clock_samples) {
    Device& device = devices[sample.device];
    device.brackets.push_back({sample.ticks, sample.earliest, sample.latest});
    if (sample.step_ticks != 0 && (device.step_ticks == 0 || sample.step_ticks < device.step_ticks))
      device.step_ticks = sample.step_ticks;
  }
  for (const capture::Checkpoint& checkpoint : notes.checkpoints) {
    Device& device = devices[checkpoint.device];
    device.read_until = std::max(device.read_until, steady_time(checkpoint.host_time));
    for (const auto& [name, count] : checkpoint.problems) device.problems[name] = count;
  }
}

void Catalog::finish() {
  std::move(unsorted_launches_).drain([&](const Launch& each) { launches_.append(each); });
  for (const Launch each : launches_) {
    if (each.kind == capture::LaunchKind::collector) collectors.emplace(each.probe, each.name);
    if (each.ends_collective) entries.add_end_marker(each.collective);
  }
  entries.finish();
  for (auto& [id, device] : devices) {
    if (id != 0) device.clock = model::ClockFit(device.brackets, device.description.ticks_per_second);
  }
}

void Catalog::see_ticks(u32 id, u64 ticks) {
  Device& seen = devices[id];
  if (id == 0 || !seen.brackets.empty()) return;
  const auto start = static_cast<u64>(steady_time(process.host_time));
  seen.brackets.push_back({ticks, start, std::max(start, static_cast<u64>(last_noted))});
  seen.clock = model::ClockFit(seen.brackets, seen.description.ticks_per_second);
  ++devices_without_clock_;
}

const Catalog::Device& Catalog::device(u32 id) { return devices[id]; }

Launch Catalog::see_probe(u32 probe) {
  if (const std::optional<Launch> noted = launches_.find(probe)) return *noted;
  unsorted_unknown_probes_.add({probe});
  return unknown_launch(probe);
}

void Catalog::finish_probes() {
  std::move(unsorted_unknown_probes_).drain([&](const Probe& each) { unknown_probes_.append(each); });
}

Launch Catalog::unknown_launch(u32 probe) const {
  return {unknown_kernel_, 0, 0, probe, process.rank, capture::LaunchKind::repeated, false};
}

Launch Catalog::launch(u32 probe) const { return launches_.find(probe).value_or(unknown_launch(probe)); }

std::optional<Launch> Catalog::find_launch(u32 probe) const {
  return unknown_probes_.find(probe) ? unknown_launch(probe) : launches_.find(probe);
}

model::Text Catalog::stack(u32 id) const {
  const auto found = stacks_.find(id);
  return found != stacks_.end() ? found->second : texts.intern("");
}

const capture::Group& Catalog::group(u32 id) {
  return groups.try_emplace(id, capture::Group{id, "", {}, process.rank}).first->second;
}

u64 Catalog::count_of(u32 device, model::Problem problem) const {
  const auto found = devices.find(device);
  if (found == devices.end()) return 0;
  const auto count = found->second.problems.find(std::string(model::name_of(problem)));
  return count == found->second.problems.end() ? 0 : count->second;
}

void Catalog::add_problems(model::Problems& problems) const {
  for (const auto& [id, device] : devices) problems += device.problems;
  if (ending) problems += ending->problems;
  problems[model::Problem::devices_without_clock] += devices_without_clock_;
  problems[model::Problem::unknown_launches] += unknown_probes_.size();
}

std::vector<model::Arg> Catalog::still_open_args(size_t spans, bool has_lost) const {
  std::vector<model::Arg> args = {{texts.intern("open_spans"), uint64_t{spans}},
                                  {texts.intern("job"), texts.intern(process.job)},
                                  {texts.intern("pid"), int64_t{process.pid}}};
  if (has_lost) args.push_back({texts.intern("outer_scopes"), texts.intern("overwritten")});
  return args;
}

void Catalog::release() {
  for (const auto& [id, device] : devices) {
    device.brackets.release();
    device.clock.release();
  }
  sites.release();
  entries.release();
  omissions.release();
  running_totals.release();
  launches_.release();
  unknown_probes_.release();
}

}  // namespace warptape::readers
