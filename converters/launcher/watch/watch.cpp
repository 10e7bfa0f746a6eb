#include "launcher/watch/watch.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <thread>

#include "launcher/watch/hook.hpp"
#include "launcher/watch/job_follower.hpp"
#include "launcher/watch/status_output.hpp"
#include "writers/console.hpp"
#include "writers/json_text.hpp"

namespace warptape::launcher {
namespace {

/// A launcher may start a job again after it has failed.
constexpr Seconds kRestartWait{30};
/// Sessions close a while before their processes have ended, and have said how.
constexpr Seconds kExitWait{20};
constexpr Seconds kStatusPeriod{10};

Seconds steady_now() { return std::chrono::steady_clock::now().time_since_epoch(); }

std::string time_of_day() { return fmt::format("{:%H:%M:%S} ", fmt::localtime(std::time(nullptr))); }

class Watcher {
 public:
  explicit Watcher(const WatchOptions& options) : options_(options), follower_(options.folder) {}

  bool follow() {
    poll();
    writers::say("watching for a running job in " + options_.folder.string() +
                 (std::filesystem::exists(options_.folder) ? "" : ", which does not exist yet"));
    for (; !is_over(); pause(), poll()) {
      if (status_.run == 0) continue;
      if (status_.run != judged_.run) judged_ = {.run = status_.run};
      if (!status_.has_ended() && steady_now() >= next_status_) show_status();
      if (is_running_well()) {
        judged_ = {.run = status_.run,
                   .has_run_hook = judged_.has_run_hook && status_.last_progress <= judged_.last_progress};
        if (!status_.groups.empty() || verdict_) conclude(verdict_of_progress(status_));
      } else if (needs_dumps()) {
        judge();
      }
    }
    return is_healthy();
  }

  // Two heartbeats give a rate.
  bool look_once() {
    for (poll(); follower_.awaits_answers(steady_now()); poll()) pause();
    if (status_.run != 0) {
      pause();
      poll();
      show_status();
    }
    is_running_well() && !status_.groups.empty() ? conclude(verdict_of_progress(status_)) : judge();
    return is_healthy();
  }

 private:
  /// How things stood at the last dumps.
  struct Judged {
    uint64_t run = 0;
    bool has_run_hook = false;
    Seconds time{};
    Seconds last_progress{};
    Seconds still{};
    bool was_past_timeout = false;
    bool had_ended = false;
    size_t missing_ranks = 0;
  };

  void poll() {
    polled_ = steady_now();
    const uint64_t run = status_.run;
    status_ = follower_.poll(polled_);
    if (!status_.has_ended() || status_.run != run) last_open_ = polled_;
    write_metrics();
  }

  void pause() const { std::this_thread::sleep_for(follower_.period() - (steady_now() - polled_)); }

  [[nodiscard]] bool is_healthy() const { return verdict_ && verdict_->verdict == diagnosis::Verdict::healthy; }
  [[nodiscard]] size_t missing_ranks() const { return status_.dead.size() + status_.silent.size(); }
  [[nodiscard]] bool is_stalled() const { return status_.still >= status_.stall_limit || status_.is_past_timeout(); }

  // The peers of a rank that has crashed see their collectives fail, which is no progress.
  [[nodiscard]] bool is_running_well() const {
    const bool has_crashed = verdict_ && verdict_->verdict == diagnosis::Verdict::crash && judged_.time.count() != 0;
    const bool has_gone_on =
        judged_.time.count() == 0 || status_.last_progress > judged_.last_progress || judged_.missing_ranks != 0;
    return !status_.beating.empty() && missing_ranks() == 0 && !is_stalled() && !has_crashed && has_gone_on;
  }

  // A job may load its model and data for minutes before its first collective.
  [[nodiscard]] bool is_only_starting(const WatchVerdict& verdict) const {
    return verdict.verdict == diagnosis::Verdict::inconclusive && !verdict.is_confirmed && !status_.has_ended() &&
           missing_ranks() == 0 && !status_.is_past_timeout() &&
           std::ranges::all_of(status_.groups, [](const GroupRate& group) { return group.calls == 0; });
  }

  // While a stall lasts, the dumps come ever more seldom.
  [[nodiscard]] bool needs_dumps() const {
    if (status_.has_ended()) return !judged_.had_ended;
    if (missing_ranks() > judged_.missing_ranks) return true;
    if (!is_stalled() || (verdict_ && verdict_->is_confirmed && judged_.time.count() != 0)) return false;
    return status_.last_progress > judged_.last_progress || status_.still >= 2 * judged_.still ||
           (status_.is_past_timeout() && !judged_.was_past_timeout);
  }

  [[nodiscard]] bool is_over() const {
    if (!status_.has_ended() || !judged_.had_ended || judged_.run != status_.run) return false;
    return !verdict_ || !verdict_->is_confirmed || steady_now() - judged_.time >= kRestartWait;
  }

  void judge() {
    WatchVerdict verdict = verdict_of_dumps(options_.folder, follower_.open_sessions(), status_);
    const bool may_change =
        verdict.verdict == diagnosis::Verdict::inconclusive || (verdict.awaits_exits && !verdict.is_confirmed);
    if (!options_.is_once && status_.has_ended() && may_change && steady_now() - last_open_ < kExitWait) return;
    judged_ = {status_.run,   judged_.has_run_hook,      steady_now(),        status_.last_progress,
               status_.still, status_.is_past_timeout(), status_.has_ended(), missing_ranks()};
    // The dumps took seconds, in which a pause may have ended, or the job may have started again.
    poll();
    const bool is_outdated = status_.run != judged_.run
                                 ? !verdict.is_confirmed
                                 : is_running_well() && verdict.verdict != diagnosis::Verdict::crash;
    if (options_.is_once || !(is_outdated || is_only_starting(verdict))) conclude(std::move(verdict));
  }

  /// The verdict is of the run in `judged_`.
  void conclude(WatchVerdict verdict) {
    if (verdict_ && verdict_->says_same_as(verdict) && judged_.run == run_of_verdict_) return;
    verdict.json["groups"] = groups_json(status_);
    const std::string line = writers::dump(verdict.json) + '\n';
    if (verdict_ && !is_healthy() && verdict.verdict == diagnosis::Verdict::healthy && judged_.run == run_of_verdict_)
      verdict.text += "The last verdict is taken back.\n";
    writers::print(options_.as_json ? line : time_of_day() + verdict.text + '\n');
    const bool runs_hook = verdict.is_confirmed && !std::exchange(judged_.has_run_hook, true) && !options_.hook.empty();
    verdict_ = std::move(verdict);
    run_of_verdict_ = judged_.run;
    write_metrics();
    if (runs_hook) run_hook(options_.hook, line);
  }

  void show_status() {
    next_status_ = steady_now() + kStatusPeriod;
    if (!options_.as_json) writers::print(time_of_day() + status_text(status_));
  }

  // A disk that fails later must not end the watch.
  void write_metrics() try {
    if (options_.metrics.empty()) return;
    capture::write_atomically(options_.metrics,
                              [&](const capture::Write& write) { write(metrics_text(status_, verdict_)); });
    has_written_metrics_ = true;
  } catch (const std::system_error& error) {
    if (!has_written_metrics_) throw model::UsageError(error.what() + std::string("; give --metrics another file"));
    if (!std::exchange(has_warned_, true))
      writers::say(std::string("warning: the metrics are out of date: ") + error.what());
  }

  const WatchOptions& options_;
  JobFollower follower_;
  JobStatus status_;
  Seconds polled_{};
  Seconds last_open_{};  ///< When the run last had an open session.
  Seconds next_status_{};
  Judged judged_;
  std::optional<WatchVerdict> verdict_;
  uint64_t run_of_verdict_ = 0;
  bool has_written_metrics_ = false;
  bool has_warned_ = false;
};

}  // namespace

bool watch(const WatchOptions& options) {
  const bool is_folder = std::filesystem::is_directory(options.folder);
  if (!is_folder && (options.is_once || std::filesystem::exists(options.folder)))
    throw model::UsageError("cannot watch " + options.folder.string() +
                            ": it is no folder; give the job's WARPTAPE_DIR");
  if (!options.metrics.empty() && options.metrics.extension() != ".prom")
    throw model::UsageError("cannot write " + options.metrics.string() + ": give --metrics a name that ends in .prom");
  Watcher watcher(options);
  return options.is_once ? watcher.look_once() : watcher.follow();
}

}  // namespace warptape::launcher
