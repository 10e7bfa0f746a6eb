// What the CUPTI and roctracer collectors share. They only translate their records; a reader correlates them.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "capture/collected_activity.hpp"
#include "collectors/activity/spool.hpp"
#include "collectors/base/collector.hpp"

namespace warptape::collectors {

/// The values of WARPTAPE_ACTIVITY. Each level includes the levels before it.
enum class ActivityLevel { off, kernels, launches, calls };

class ActivityLog final : public Collector {
 public:
  /// Runs `action` with the library's only log, unless the log is off, has failed or belongs to a parent process.
  template <class Action>
  static void use(const Action& action) noexcept {
    if (ActivityLog* const log = usable()) log->latch_.guard([&] { action(*log); });
  }

  static ActivityLevel level() noexcept;

  void start(CollectorSession& session) override;
  void flush(capture::DumpTrigger trigger) override;
  void stop() override;

  /// Only the first call runs `attach`. If that throws, one message says what is left out, and ranges are still
  /// recorded.
  static void attach_once(void (*attach)(ActivityLog&)) noexcept;
  static void warn_of_missing_activity(std::string_view cause) noexcept;

  /// `flush_vendor` makes the vendor's library deliver its buffered records, and with `is_forced` also work that has
  /// not ended. It runs on its own thread: twice a second, before a dump and at exit. Every wait for it has a timeout.
  void follow(std::function<void(bool is_forced)> flush_vendor);

  void add(const capture::GpuWork& work) { spool_->add(work); }
  void add(const capture::ApiCall& call);
  void add(const capture::ActivityGap& gap) { spool_->add(gap); }
  void lose(u64 records);

  /// Records the edge of a range on the calling thread, at the current time.
  void add_range(capture::RangeEdge::Kind kind, u64 key, u32 name = 0);

  /// Finds a thread's role from its name, which can be read only while the thread is alive.
  void register_thread(u32 thread);
  u32 kernel_name(const char* mangled);
  /// Returns zero once there are too many range names, so that ids remain for the names of kernels.
  u32 range_name(std::string_view name);

 private:
  ActivityLog() = default;
  static ActivityLog* usable() noexcept;

  CollectorSession* session_ = nullptr;
  runtime::ErrorLatch latch_;
  std::unique_ptr<Spool> spool_;  ///< Null if the session is not open.
  std::atomic<runtime::PeriodicThread*> flusher_ = nullptr;

  std::mutex mutex_;
  std::unordered_set<u32> threads_;
  std::unordered_map<size_t, u32> kernel_names_;  ///< Both maps are keyed by the text's hash.
  std::unordered_map<size_t, u32> range_names_;
};

}  // namespace warptape::collectors
