#include "readers/process_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <csignal>

#include "capture/process_report.hpp"
#include "readers/exception_fault.hpp"
#include "readers/gpu_health.hpp"
#include "readers/text_scan.hpp"

namespace warptape::readers {
namespace {

using capture::ProcessEvent;
using model::ProcessEnd;

/// For an error that may have come from anywhere, such as one that a worker process has passed on.
constexpr std::string_view kUnknownFrame = "?";

std::string stack_text(const std::vector<std::string>& frames) { return fmt::format("{}", fmt::join(frames, "\n")); }

ProcessEnd end_by_signal(const ProcessEvent& event) {
  return {.kind = end_kind_of_signal(event.signal), .time = event.time, .code = event.signal, .sender = event.sender};
}

// torch.distributed.checkpoint raises one exception on all ranks. It lists those that failed, and then has their
// tracebacks, of which the report may have only the first few.
void read_checkpoint_failure(ProcessEnd& end, int rank) {
  const std::string_view rest = after(end.message, "ranks:dict_keys([").value_or("");
  const size_t list_end = rest.find("])");
  if (list_end == std::string_view::npos ||
      !mentions(fmt::format(" {},", rest.substr(0, list_end)), {fmt::format(" {},", rank)}))
    return;
  std::string_view error = after(rest, fmt::format("(RANK {})", rank)).value_or("");
  error = error.substr(0, error.find("Traceback (most recent call last): (RANK"));
  if (error.ends_with('\n')) {
    error.remove_suffix(1);
    end.cause = error.substr(error.rfind('\n') + 1);
  }
  end.fault = fault_of(end.cause.substr(0, end.cause.find(':')), end.cause, kUnknownFrame);
  if (end.fault == ProcessEnd::Fault::program) end.fault = ProcessEnd::Fault::listed_by_checkpoint;
}

// A program may wrap every error in a type of its own. The earliest that is not the program's fault then decides.
ProcessEnd end_by_exception(const ProcessEvent& event, int rank) {
  ProcessEnd end{.kind = ProcessEnd::Kind::exception,
                 .time = event.time,
                 .fault = fault_of(event.type, event.message, event.frames.empty() ? "" : event.frames.front()),
                 .type = event.type,
                 .message = event.message,
                 .stack = stack_text(event.frames)};
  for (const auto& [type, message, frames] : event.causes) {
    const ProcessEnd::Fault fault = fault_of(type, message, frames.empty() ? kUnknownFrame : frames.front());
    if (fault != ProcessEnd::Fault::program && end.fault != ProcessEnd::Fault::hardware) end.fault = fault;
    end.cause = message.empty() ? type : fmt::format("{}: {}", type, message);
  }
  if (end.type.ends_with("CheckpointException")) read_checkpoint_failure(end, rank);
  return end;
}

ProcessEnd end_in(const ProcessEvent& event, int rank) {
  if (event.event == ProcessEvent::Kind::exception) {
    if (event.type == "KeyboardInterrupt") return {ProcessEnd::Kind::terminated, event.time, SIGINT};
    return end_by_exception(event, rank);
  }
  return event.status >= 0 ? ProcessEnd{ProcessEnd::Kind::exited, event.time, event.status} : end_by_signal(event);
}

/// The first event that ends a process is the cause of the later ones, with these exceptions.
bool supersedes(const ProcessEnd& later, const ProcessEnd& earlier) {
  constexpr int64_t kMaxShutdownNs = 120'000'000'000;
  switch (earlier.kind) {
    case ProcessEnd::Kind::unknown: return true;
    // The program caught the signal, and went on.
    case ProcessEnd::Kind::terminated: return later.time - earlier.time > kMaxShutdownNs;
    // An interactive interpreter, or a test runner, keeps the last exception although it has handled it.
    case ProcessEnd::Kind::exception: return later.is_normal();
    default: return earlier.is_normal() && later.kind == ProcessEnd::Kind::crashed;
  }
}

model::Activity activity_in(const std::vector<std::string>& frames) {
  const auto has = [&](std::string_view function) {
    return std::ranges::any_of(
        frames, [&](const std::string& frame) { return frame.starts_with(function) && mentions(frame, {"/torch/"}); });
  };
  if (has("_try_get_data (")) return model::Activity::waits_for_worker;
  if (frames.empty()) return model::Activity::own_code;
  if (has("init_process_group (") || has("new_group (") ||
      mentions(frames.front(),
               {"/torch/distributed/distributed_c10d.py", "/torch/distributed/rendezvous.py",
                "/torch/distributed/utils.py", "/torch/distributed/pipelining/", "/torch/nn/parallel/distributed.py"}))
    return model::Activity::waits_for_ranks;
  return mentions(frames.front(), {"/torch/cuda/", "/torch/accelerator/"}) ? model::Activity::waits_for_gpu
                                                                           : model::Activity::own_code;
}

std::optional<model::ProcessStacks> stacks_in(const ProcessEvent& event, int pid, model::LogTables& tables) {
  if (event.threads.empty() || event.threads.front().pid != pid) return std::nullopt;
  // Warptape's own hook runs only once the script has ended.
  if (mentions(stack_text(event.threads.front().frames), {"(<warptape>:"})) return std::nullopt;
  model::ProcessStacks stacks{.time = event.time,
                              .still_ns = std::clamp<int64_t>(event.still_ns, 0, event.time),
                              .has_timed_out = event.timeout_ns > 0 && event.still_ns >= event.timeout_ns,
                              .activity = activity_in(event.threads.front().frames)};
  std::string native = stack_text(event.threads.front().native_frames);
  // Many operations on tensors wait for the GPU, and Python's stack does not show that.
  if (stacks.activity == model::Activity::own_code && mentions(native, {"(libcuda.so", "(libamdhip64.so"}))
    stacks.activity = model::Activity::waits_for_gpu;
  if (stacks.activity == model::Activity::own_code && mentions(native, {"c10d::"}) && mentions(native, {"Work::wait("}))
    stacks.activity = model::Activity::waits_for_ranks;
  if (!native.empty())
    stacks.native_stack = tables.stacks.of(std::hash<std::string>()(native), [&] { return std::move(native); });
  for (const capture::ReportedThread& thread : event.threads) {
    std::string text = stack_text(thread.frames);
    const bool is_worker =
        thread.pid != pid && thread.tid == thread.pid && mentions(text, {"/torch/utils/data/_utils/worker.py"});
    if (thread.pid != pid && !is_worker) continue;
    if (is_worker && stacks.busy_worker < 0 && mentions(text, {"/torch/utils/data/_utils/fetch.py"}))
      stacks.busy_worker = static_cast<int>(stacks.workers.size());
    const auto shared = tables.stacks.of(std::hash<std::string>()(text), [&] { return std::move(text); });
    (is_worker ? stacks.workers : stacks.threads).push_back({thread.pid, thread.tid, thread.system_call, shared});
  }
  return stacks;
}

class ProcessReportSource final : public model::Source {
 public:
  ProcessReportSource(const InputFile& file, const Context& context) {
    constexpr size_t kMaxBytes = size_t{64} << 20;
    const std::string text = read_whole(file.open(), kMaxBytes);
    const auto [process, events, damaged_lines] = capture::decode_process_report(text);
    if (process.rank < 0 || !valid_time(process.time)) throw std::runtime_error("its first line is damaged");
    damaged_ = damaged_lines;
    summary = {.kind = model::SourceKind::process_report,
               .attempt = process.attempt,
               .format = "process report",
               .job = process.job,
               .host = process.host,
               .pid = process.pid,
               .start_ticks = process.start_ticks,
               .ranks = {process.rank},
               .start = process.time,
               .fingerprint = std::hash<std::string>()(text),
               .seen_until = process.time,
               .gpu_health = gpu_health_in(events),
               .world_size = process.world_size};
    for (const ProcessEvent& event : events) add(event, *context.tables);
  }

  void emit(model::Sink& /*sink*/, model::Problems& problems) override {
    problems[model::Problem::damaged_records] += damaged_;
  }

 private:
  void add(const ProcessEvent& event, model::LogTables& tables) {
    // What a GPU reports is no sign of the process's life.
    if (event.event == ProcessEvent::Kind::unknown || event.event == ProcessEvent::Kind::gpu) return;
    if (!valid_time(event.time)) return static_cast<void>(++damaged_);
    summary.seen_until = std::max(summary.seen_until, event.time);
    if (event.event == ProcessEvent::Kind::stacks) {
      summary.stacks = stacks_in(event, summary.pid, tables);
    } else if (event.event == ProcessEvent::Kind::script_end) {
      summary.has_left_script = summary.has_left_script || summary.end.kind == ProcessEnd::Kind::unknown;
    } else if (ProcessEnd end = end_in(event, summary.ranks.front()); supersedes(end, summary.end)) {
      summary.end = std::move(end);
    }
  }

  uint64_t damaged_ = 0;
};

}  // namespace

bool looks_like_process_report(std::string_view start) {
  return has_json_key(start.substr(0, 64), std::string(capture::kProcessReportKey));
}

std::unique_ptr<model::Source> open_process_report(const InputFile& file, const Context& context) {
  return std::make_unique<ProcessReportSource>(file, context);
}

}  // namespace warptape::readers
