#include "capture/process_report.hpp"

#include "capture/json_structs.hpp"

namespace warptape::capture {

// NOLINTBEGIN(misc-use-anonymous-namespace): the library finds these by the type's namespace.
WARPTAPE_JSON_ENUM(ProcessEvent::Kind, ProcessEvent::kKindNames)
WARPTAPE_JSON(ReportedProcess, job, attempt, rank, world_size, host, pid, start_ticks, time)
WARPTAPE_JSON(ReportedThread, pid, tid, system_call, frames, native_frames)
WARPTAPE_JSON(ReportedGpu, uuid, xid, ecc_errors, is_lost, slowdowns, clock_mhz, max_clock_mhz)
WARPTAPE_JSON(ReportedCause, type, message, frames)
WARPTAPE_JSON(ProcessEvent, event, time, status, signal, sender, type, message, frames, causes, threads, still_ns,
              timeout_ns, gpu)
// NOLINTEND(misc-use-anonymous-namespace)

std::string line_of(const ReportedProcess& process) {
  // The key comes first, however long the job's name is.
  return "{\"" + std::string(kProcessReportKey) + "\":1," + json_text(process).substr(1) + '\n';
}

std::string line_of(const ProcessEvent& event) {
  json object = event;
  if (event.event != ProcessEvent::Kind::gpu) object.erase("gpu");
  return json_text(object) + '\n';
}

ProcessReport decode_process_report(std::string_view text) {
  const auto take_line = [&] {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    return line;
  };
  ProcessReport report{parse_struct<ReportedProcess>(take_line())};
  while (!text.empty()) {
    const std::string_view line = take_line();
    if (line.find_first_not_of(" \r") == std::string_view::npos) continue;
    try {
      report.events.push_back(parse_struct<ProcessEvent>(line));
    } catch (const FormatError&) {
      ++report.damaged_lines;
    }
  }
  return report;
}

}  // namespace warptape::capture
