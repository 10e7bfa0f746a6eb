#include "readers/capture/overview.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace warptape::readers {

void Overview::add_tracks(model::Sink& sink) {
  for (auto& [kernel, tracks] : executions_.kernels) {
    const capture::Device& device = catalog_.device(kernel.device).description;
    const std::string& name = kernel.name.string();
    model::Track track{
        kernel.rank, {name}, kernel.is_kernel ? name : "", static_cast<double>(device.event_cost_ps) / 1000};
    if (kernel.is_kernel)
      track.path.insert(track.path.begin(), kernel.device == 0 ? "CPU" : fmt::format("GPU {}", kernel.device - 1));
    tracks.declare(sink, track, executions_.track_store, std::max(device.warp_size, 1U), catalog_.sites);
  }
}

std::vector<model::Arg> Overview::args_of(const Execution& execution) const {
  const Launch& launch = execution.launch;
  std::vector<model::Arg> args;
  const auto add = [&](std::string_view key, model::Value value) {
    args.push_back({catalog_.texts.intern(key), value});
  };
  add("channels", uint64_t{execution.channels});
  if (launch.kind == capture::LaunchKind::repeated) add("replay", int64_t{execution.replay});
  if (execution.is_partial()) add("partial", int64_t{1});
  if (execution.may_be_several) add("may_be_several", int64_t{1});
  if (execution.shown.first_sample != 0)
    add("block_every", int64_t{1} << detail::kSampleBits * execution.shown.first_sample);
  if (launch.stream != 0) add("stream", catalog_.texts.intern(fmt::format("{:#x}", launch.stream)));
  if (execution.device != 0) add("clock_error_ns", std::ceil(execution.clock_error_ns));
  return args;
}

void Overview::emit_kernels(model::Sink& sink, const model::PagedVector<FlowEnd>& flow_ends) {
  const bool reads_args = sink.reads_args();
  const model::Text no_role = catalog_.texts.intern("");
  size_t next_flow = 0;
  std::vector<model::Flow> flows;
  for (const Execution execution : executions_.by_start()) {
    const Launch& launch = execution.launch;
    if (launch.kind == capture::LaunchKind::host) continue;
    first_shown_.try_emplace({launch.rank, launch.name.index()}, execution);
    flows.clear();
    for (; reads_args && next_flow < flow_ends.size() && flow_ends[next_flow].execution == execution.id; ++next_flow)
      flows.push_back({flow_ends[next_flow].flow, true});
    const std::vector<model::Arg> args = reads_args ? args_of(execution) : std::vector<model::Arg>();
    const model::KernelPlace place{no_role, execution.number};
    sink.span({.row = {execution.tracks->kernel_track(), execution.lane},
               .category = model::Category::kernel,
               .name = launch.name,
               .start = catalog_.wall_time(execution.start),
               .end = catalog_.wall_time(execution.end),
               .unfinished = execution.ticks.unfinished,
               .args = args,
               .flows = flows,
               .is_partial = execution.is_partial(),
               .place = &place});
  }
  emit_skips(sink);
}

void Overview::emit_skips(model::Sink& sink) {
  const model::Text skipped = catalog_.texts.intern(model::kLaunchSkipped);
  const model::Text summed = catalog_.texts.intern(model::kLaunchSummed);
  const auto count = [&](const KernelTracks& tracks, u32 device, int64_t time) {
    // A process that was killed has not saved the sums of its last launches.
    const bool is_summed = tracks.skips.are_summed() && (catalog_.ending || time < catalog_.device(device).read_until);
    if (is_summed) ++launches_summed_;
    return is_summed ? summed : skipped;
  };
  const auto mark = [&](const KernelTracks& tracks, u32 device, int64_t time) {
    const model::Text name = count(tracks, device, time);
    sink.mark({{tracks.kernel_track(), 0}, model::Category::kernel, name, catalog_.wall_time(time), {}});
  };
  for (const capture::Omission note : catalog_.omissions) {
    const std::optional<Launch> launch =
        note.level == detail::kSkipped ? catalog_.find_launch(note.probe) : std::nullopt;
    if (!launch) continue;
    // A note lacks its time's highest bits. It takes them, and its track, from an execution that is shown.
    const auto found = first_shown_.find({launch->rank, launch->name.index()});
    if (found != first_shown_.end() && found->second.device == note.device) {
      const Execution& near = found->second;
      mark(*near.tracks, near.device,
           catalog_.device(near.device).clock.host_time(Omissions::whole_ticks(note, near.ticks.begin)));
    } else if (const auto kernel = executions_.kernels.find({launch->rank, true, note.device, launch->name});
               kernel != executions_.kernels.end()) {
      count(kernel->second, note.device, model::kEndOfTime);
    }
  }
  for (const Executions::Discarded each : executions_.discarded) mark(*each.tracks, each.device, each.start);
}

}  // namespace warptape::readers
