#include "session/watchdog.hpp"

#include <fmt/format.h>

#include <utility>

#include "capture/gpu_core.hpp"
#include "os/environment.hpp"
#include "session/abort_hold.hpp"

namespace warptape::runtime {

using capture::DumpTrigger;

Watchdog::Watchdog(const capture::Process& process, const Settings& settings, flight::Recorder& recorder,
                   Dumper& dumper, const ErrorLatch& tracing)
    : recorder_(recorder),
      dumper_(dumper),
      tracing_(tracing),
      rank_(process.rank),
      folder_(std::filesystem::path(process.capture).parent_path()),
      control_file_(process),
      heartbeat_(process, settings, recorder),
      signal_(settings.dump_signal),
      thread_("warptape-watch", latch_, [this](PeriodicThread::Reason reason) { return step(reason); }) {}

std::string Watchdog::dump(capture::DumpCause cause, Deadline deadline) {
  const auto call = std::make_shared<Call>(Call{std::move(cause), {}});
  std::unique_lock lock(mutex_);
  calls_.push_back(call);
  lock.unlock();
  thread_.flush(deadline);
  lock.lock();
  std::erase(calls_, call);
  return call->path;
}

bool Watchdog::stop(const std::optional<capture::DumpCause>& cause, Deadline deadline) {
  {
    const std::lock_guard lock(mutex_);
    last_cause_ = cause;
  }
  const bool ended = thread_.stop(deadline);
  control_file_.remove();
  signal_.stop();
  return ended;
}

Duration Watchdog::step(PeriodicThread::Reason reason) {
  recorder_.session_log().heartbeat();
  const size_t dumps_before = dumps_;
  // An error in one check must not stop the others.
  for (const auto check : {&Watchdog::answer_calls, &Watchdog::check_gpu_failures, &Watchdog::check_timeouts,
                           &Watchdog::check_stalls, &Watchdog::answer_requests, &Watchdog::beat}) {
    try {
      (this->*check)();
    } catch (const std::exception& error) {
      if (!std::exchange(has_warned_, true)) warn("a dump or a heartbeat may be missed: ", error.what());
    }
  }
  if (signal_.was_received()) announce(dump_now({DumpTrigger::signal, "signal"}), "a signal came");
  if (reason == PeriodicThread::Reason::stop && dumps_ == dumps_before) {
    std::unique_lock lock(mutex_);
    const std::optional<capture::DumpCause> cause = last_cause_;
    lock.unlock();
    if (cause && dump_now(*cause).dump.empty()) has_lost_evidence_ = true;
  }
  // The period is long because in a virtual machine, merely waking up can take 0.1 ms.
  return std::chrono::milliseconds(150);
}

capture::Answer Watchdog::dump_now(const capture::DumpCause& cause) {
  ++dumps_;
  return dumper_.dump(cause, dumper_.take_snapshots(cause.trigger));
}

void Watchdog::announce(const capture::Answer& answer, const std::string& why) const {
  warn(fmt::format("{}; {}{}{}", why,
                   answer.dump.empty() ? "no dump was written" : "wrote " + (folder_ / answer.dump).string(),
                   answer.error.empty() ? "" : "; ", answer.error));
}

void Watchdog::answer_calls() {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<Call>> calls = std::exchange(calls_, {});
  lock.unlock();
  if (calls.empty()) return;
  const capture::Answer answer = dump_now(calls.front()->cause);
  if (!answer.error.empty()) announce(answer, "a dump is not whole");
  lock.lock();
  for (const auto& call : calls) call->path = answer.dump.empty() ? "" : (folder_ / answer.dump).string();
}

// Prints nothing, since the failure has already been reported.
void Watchdog::check_gpu_failures() {
  const auto failures =
      static_cast<size_t>(std::ranges::count_if(dumper_.device_contexts(), &DeviceContext::has_failed));
  if (failures <= failures_seen_) return;
  failures_seen_ = failures;
  if (dump_now({DumpTrigger::error, "GPU failure"}).dump.empty()) has_lost_evidence_ = true;
}

void Watchdog::check_timeouts() {
  const u64 began = platform::now();
  // Once tracing is off, nothing says that an entry has completed.
  if (began < next_scan_ || tracing_.tripped()) return;
  const bool suspects = recorder_.overdue_after(last_timed_out_).has_value();
  // A large ring is searched less often.
  next_scan_ = began + std::min<u64>(500 * (platform::now() - began), 1'000'000'000);
  if (!suspects) return;
  const Dumper::PoolSnapshots pools = dumper_.take_snapshots(DumpTrigger::timeout);
  const std::optional<capture::LoggedEntry> entry = recorder_.overdue_after(last_timed_out_);
  if (!entry) return;
  last_timed_out_ = recorder_.session_log().entries().last_id();
  const flight::GroupState* const group = recorder_.find_group(entry->head.group);
  const std::string cause = fmt::format(
      "rank {}: {} number {} of group \"{}\" has not completed in {} ms", group != nullptr ? group->note.rank : rank_,
      entry->name, entry->head.point_to_point != 0 ? entry->head.p2p_sequence : entry->head.sequence,
      group != nullptr ? group->note.name : "", entry->head.timeout_ms);
  ++dumps_;
  announce(dumper_.dump({DumpTrigger::timeout, cause}, pools), cause);
  // Dumps that were requested in the first half of the entry's wait may predate the hang, so they do not count.
  control_file_.request_job_dump(
      {DumpTrigger::timeout, cause},
      Duration(platform::now() - entry->head.host_time) - std::chrono::milliseconds(entry->head.timeout_ms / 2));
}

void Watchdog::follow_collector(StallCheck check, HeartbeatWriter::FindProgress find_progress) {
  const std::lock_guard lock(mutex_);
  stall_check_ = std::move(check);
  find_progress_ = std::move(find_progress);
}

void Watchdog::beat() {
  std::unique_lock lock(mutex_);
  const HeartbeatWriter::FindProgress find_progress = find_progress_;
  lock.unlock();
  heartbeat_.step(find_progress);
}

void Watchdog::check_stalls() {
  std::unique_lock lock(mutex_);
  const StallCheck check = stall_check_;
  lock.unlock();
  const std::optional<capture::DumpCause> cause = check ? check() : std::nullopt;
  if (!cause) return;
  announce(dump_now(*cause), cause->text);
  request_job_dump(*cause);
}

void Watchdog::answer_requests() {
  const capture::ControlLines lines = control_file_.read();
  if (lines.subscription) heartbeat_.subscribe(*lines.subscription);
  if (lines.releases_abort) release_abort();
  std::vector<capture::Request> requests;
  std::vector<capture::Request> core_requests;
  for (const capture::Request& request : lines.requests)
    (request.trigger == DumpTrigger::gpu_core ? core_requests : requests).push_back(request);
  if (!requests.empty()) answer_with_dump(requests);
  if (!core_requests.empty()) answer_with_core(core_requests);
}

void Watchdog::answer_with_dump(const std::vector<capture::Request>& requests) {
  // One dump answers them all. A timeout says the most about the job, and a pause the least.
  const capture::Request& chosen = *std::ranges::max_element(requests, {}, [](const capture::Request& request) {
    return std::pair(request.trigger == DumpTrigger::timeout, request.trigger != DumpTrigger::pause);
  });
  answer_all(requests, dump_now({chosen.trigger, std::string(capture::clipped(chosen.cause))}));
}

// The dump tells the diagnosis that the process did not end by its own fault.
void Watchdog::answer_with_core(const std::vector<capture::Request>& requests) {
  capture::Answer answer;
  try {
    const capture::CorePipe pipe("/proc/self",
                                 [](const char* name) { return std::string(text_of({name}).value_or("")); });
    answer = dump_now({DumpTrigger::gpu_core, std::string(capture::clipped(requests.front().cause))});
    warn("a GPU core dump was asked for, which ends this process");
    hold_abort();
    pipe.trigger();
    answer.core = pipe.destination();
  } catch (const std::runtime_error& error) {
    release_abort();
    answer.error = error.what();
  }
  answer_all(requests, answer);
}

void Watchdog::answer_all(const std::vector<capture::Request>& requests, capture::Answer answer) const {
  for (const capture::Request& request : requests) {
    answer.token = request.token;
    control_file_.answer(answer);
  }
}

}  // namespace warptape::runtime
