#include "collectors/activity/activity_log.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <utility>

#include "capture/demangle.hpp"
#include "os/environment.hpp"

namespace warptape::collectors {
namespace {

constexpr size_t kMaxRememberedActivity = 1 << 15;

}  // namespace

ActivityLevel ActivityLog::level() noexcept {
  static const ActivityLevel kChosen =
      runtime::text_of({"WARPTAPE_ACTIVITY"}) == "0"
          ? ActivityLevel::off
          : runtime::choice_of("WARPTAPE_ACTIVITY", {"off", "kernels", "launches", "calls"}, ActivityLevel::launches);
  return kChosen;
}

ActivityLog* ActivityLog::usable() noexcept {
  static ActivityLog* const log = [] {
    ActivityLog* started = nullptr;
    runtime::ErrorLatch().guard([&] {
      if (level() == ActivityLevel::off) return;
      static auto& only = *new ActivityLog;  // NOLINT(bugprone-unhandled-exception-at-new): the guard catches it.
      Settings settings = default_settings();
      // The GPU's records do not pass through the rings, so a keeper could not save them.
      settings.keeper = false;
      start_collector(only, capture::kActivityCollector, {settings});
      started = &only;
    });
    return started;
  }();
  return log != nullptr && log->session_->session().is_recording() && !log->latch_.tripped() ? log : nullptr;
}

void ActivityLog::start(CollectorSession& session) {
  session_ = &session;
  if (session.is_open()) spool_ = std::make_unique<Spool>(session, latch_);
}

void ActivityLog::flush(capture::DumpTrigger trigger) {
  constexpr std::chrono::milliseconds kTimeout{400};
  // Work that is forced out never gets its times, so after a mere pause it stays with the vendor's library.
  runtime::PeriodicThread* const flusher = trigger == capture::DumpTrigger::pause ? nullptr : flusher_.load();
  if (flusher != nullptr && !flusher->flush(runtime::in(kTimeout)))
    runtime::warn("the dump lacks the newest kernels, since the GPU's tracing library does not answer");
  const runtime::Deadline deadline = runtime::in(kTimeout);
  if (spool_->flush(deadline)) session_->wait_for_blocks(deadline);
}

void ActivityLog::attach_once(void (*attach)(ActivityLog&)) noexcept {
  static std::atomic<bool> has_started = false;
  if (has_started.exchange(true)) return;
  use([&](ActivityLog& log) {
    try {
      attach(log);
    } catch (const std::runtime_error& error) {
      warn_of_missing_activity(error.what());
    }
  });
}

void ActivityLog::warn_of_missing_activity(std::string_view cause) noexcept {
  runtime::warn("the GPU's kernels and copies, and their launches, are left out: ", cause);
}

void ActivityLog::follow(std::function<void(bool)> flush_vendor) {
  flusher_ = new runtime::PeriodicThread(
      "warptape-flush", latch_,
      [deliver = std::move(flush_vendor), is_first = true](runtime::PeriodicThread::Reason reason) mutable {
        const bool is_forced = reason != runtime::PeriodicThread::Reason::time;
        // At the first step the driver is still starting.
        if (!std::exchange(is_first, false) || is_forced) deliver(is_forced);
        return std::chrono::milliseconds(500);
      });
  stop_before_older_exit_handlers();
}

void ActivityLog::stop() {
  if (usable() == nullptr) return;
  constexpr std::chrono::seconds kTimeout{2};
  if (runtime::PeriodicThread* const flusher = flusher_; flusher != nullptr && !flusher->stop(runtime::in(kTimeout))) {
    runtime::warn("the last kernels are missing, since the GPU's tracing library does not answer");
    lose(1);
  }
  spool_->stop(runtime::in(kTimeout));
}

void ActivityLog::add(const capture::ApiCall& call) {
  register_thread(call.thread);
  spool_->add(call);
}

void ActivityLog::lose(u64 records) {
  if (records != 0) spool_->add(capture::ActivityLoss{records});
}

void ActivityLog::add_range(capture::RangeEdge::Kind kind, u64 key, u32 name) {
  using capture::RangeEdge;
  thread_local const auto kThread = static_cast<u32>(gettid());
  const bool lacks_name = name == 0 && kind != RangeEdge::kPop && kind != RangeEdge::kEnd;
  spool_->add(RangeEdge{platform::now(), key, name, kThread, kind, lacks_name ? 1U : 0U});
}

void ActivityLog::register_thread(u32 thread) {
  using capture::ThreadRole;
  {
    const std::lock_guard lock(mutex_);
    if (threads_.size() == kMaxRememberedActivity) threads_.clear();
    if (!threads_.insert(thread).second) return;
  }
  // Threads inherit the program's name, and a program may itself be named like our threads.
  const auto name_in = [](const std::string& folder) {
    std::string name;
    std::getline(std::ifstream(folder + "/comm"), name);
    return name;
  };
  const std::string name = name_in("/proc/self/task/" + std::to_string(thread));
  if (name.starts_with("warptape-") && name != name_in("/proc/self"))
    spool_->add(ThreadRole{thread, ThreadRole::kWarptape});
  if (name.starts_with("pt_autograd")) spool_->add(ThreadRole{thread, ThreadRole::kAutograd});
}

u32 ActivityLog::kernel_name(const char* mangled) {
  const std::string_view name = mangled != nullptr ? mangled : "kernel";
  const size_t hash = std::hash<std::string_view>()(name);
  std::unique_lock lock(mutex_);
  if (const auto known = kernel_names_.find(hash); known != kernel_names_.end()) return known->second;
  lock.unlock();
  const u32 text = CollectorSession::text(capture::demangled(mangled));
  lock.lock();
  if (kernel_names_.size() == kMaxRememberedActivity) kernel_names_.clear();
  return kernel_names_[hash] = text;
}

u32 ActivityLog::range_name(std::string_view name) {
  const size_t hash = std::hash<std::string_view>()(name);
  const std::lock_guard lock(mutex_);
  if (const auto known = range_names_.find(hash); known != range_names_.end()) return known->second;
  if (range_names_.size() == kMaxRememberedActivity) return 0;
  return range_names_[hash] = CollectorSession::text(name.empty() ? "range" : name);
}

}  // namespace warptape::collectors
