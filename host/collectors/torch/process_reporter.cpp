#include "collectors/torch/process_reporter.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "collectors/torch/end_signals.hpp"
#include "collectors/torch/helper_programs.hpp"
#include "collectors/torch/python_stacks.hpp"
#include "os/environment.hpp"
#include "os/wall_time.hpp"

namespace warptape::collectors::torch {
namespace {

using capture::ProcessEvent;

std::filesystem::path beside_capture(const capture::Process& process, std::string_view extension) {
  return std::filesystem::path(process.capture).replace_extension(extension);
}

}  // namespace

ProcessReporter::ProcessReporter(const capture::Process& process, std::chrono::milliseconds timeout)
    : process_{process.job,  process.attempt, process.rank,        runtime::launcher_world_size().value_or(0),
               process.host, process.pid,     process.start_ticks, process.wall_time},
      stacks_path_(beside_capture(process, capture::kProcessStacksExtension)),
      events_(beside_capture(process, capture::kProcessEventsExtension), O_WRONLY | O_CREAT | O_APPEND),
      timeout_(timeout) {
  events_.write(line_of(process_));
  if (!runtime_) runtime::warn("dumps will have no Python stacks, which need CPython 3.10 to 3.15 with the GIL");
  start_exit_watcher(events_.descriptor());
  const auto report_exit = [](int status, void* self) noexcept {
    const auto& reporter = *static_cast<const ProcessReporter*>(self);
    if (reporter.process_.pid != getpid()) return;
    runtime::ErrorLatch().guard([&] { reporter.add({.event = ProcessEvent::Kind::exit, .status = status & 255}); });
  };
  on_exit(report_exit, this);
}

void ProcessReporter::add(ProcessEvent event) const {
  if (event.time == 0) event.time = runtime::wall_time();
  events_.write(line_of(event));
}

runtime::Duration ProcessReporter::sample(const PythonRuntime& python) try {
  const PythonMemory memory(process_.pid, python);
  const std::vector<PythonMemory::Thread> threads = memory.threads();
  std::vector<PythonMemory::Frame> position;
  if (!threads.empty()) position = memory.frames_of(threads.front());
  if (position.empty() || position != position_) {
    position_ = std::move(position);
    still_since_ = runtime::in({});
    has_dumped_standstill_ = false;
    system_call_.clear();
    last_system_call_.clear();
    threads_.clear();
    native_frames_.clear();
  }
  if (const std::string call = system_call_of(process_.pid, process_.pid); !is_holding_signal()) {
    if (!call.empty() && call != kResumedSystemCall) last_system_call_ = call;
    system_call_ = call == kResumedSystemCall && !last_system_call_.empty() ? last_system_call_ : call;
  }
  return runtime::in({}) - still_since_;
} catch (const std::system_error& error) {
  runtime_.reset();
  runtime::warn("dumps will have no Python stacks: ", error.what());
  return {};
}

void ProcessReporter::save_stacks() {
  const runtime::Duration still = runtime_ ? sample(*runtime_) : runtime::Duration();
  if (!runtime_) return;
  has_dumped_standstill_ = still >= timeout_;
  // The signal that ends the job has put the main thread in our handler, and may have ended the workers.
  write_stacks(!is_holding_signal() || threads_.empty() ? &*runtime_ : nullptr);
}

void ProcessReporter::write_stacks(const PythonRuntime* to_read) {
  try {
    if (to_read != nullptr) threads_ = read_python_stacks(*to_read);
    if (!threads_.empty() && threads_.front().pid == process_.pid) {
      threads_.front().system_call = system_call_;
      threads_.front().native_frames = native_frames_;
    }
    const ProcessEvent stacks{.event = ProcessEvent::Kind::stacks,
                              .time = runtime::wall_time(),
                              .threads = threads_,
                              .still_ns = (runtime::in({}) - still_since_).count(),
                              .timeout_ns = runtime::Duration(timeout_).count()};
    capture::write_atomically(stacks_path_,
                              [&](const capture::Write& write) { write(line_of(process_) + line_of(stacks)); });
  } catch (const std::exception& error) {
    runtime::warn("the dump has no Python stacks: ", error.what());
  }
}

void ProcessReporter::add_native_stack() {
  // Reading it stops the thread for a moment, so a job that runs is spared that.
  if (!runtime_ || sample(*runtime_) < std::chrono::seconds(1) || is_holding_signal() || !native_frames_.empty())
    return;
  native_frames_ = read_native_stack();
  if (!native_frames_.empty() && !threads_.empty()) write_stacks(nullptr);
}

bool ProcessReporter::has_become_idle(uint64_t collective_changes) {
  if (std::exchange(collective_changes_, collective_changes) != collective_changes) position_.clear();
  if (!runtime_ || runtime::in({}) < next_sample_) return false;
  next_sample_ = runtime::in(std::chrono::milliseconds(500));
  // A collective's timeout says more about the job, so it gets the time to come first.
  constexpr std::chrono::seconds kMargin(2);
  return sample(*runtime_) >= timeout_ + kMargin && timeout_.count() != 0 &&
         !std::exchange(has_dumped_standstill_, true);
}

}  // namespace warptape::collectors::torch
