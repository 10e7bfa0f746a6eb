// What the heartbeats say about a running job.
#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace warptape::launcher {

/// A length of time, or a moment on the watcher's own steady clock. No clock of the job's hosts is used.
using Seconds = std::chrono::duration<double>;

struct GroupRate {
  std::string group;
  uint64_t calls = 0;  ///< Of the rank that has made most.
  std::optional<double> calls_per_second;
  std::set<int> laggards;
};

struct JobStatus {
  uint64_t run = 0;  ///< Counts the launches and restarts that were seen. Zero before the first.
  std::string job;
  int attempt = 0;
  bool has_open_session = false;  ///< Of any run. One on another host counts until it closes.

  // The ranks. Each is in one set.
  std::set<int> beating;
  std::set<int> unheard;  ///< They were asked for heartbeats only a moment ago.
  std::set<int> silent;
  std::set<int> dead;
  std::set<int> closed;

  Seconds last_progress{};
  Seconds still{};        ///< Since then.
  Seconds stall_limit{};  ///< A longer pause is unusual for this job.
  Seconds timeout{};      ///< Zero is none.
  std::vector<GroupRate> groups;

  [[nodiscard]] size_t ranks() const {
    return beating.size() + unheard.size() + silent.size() + dead.size() + closed.size();
  }
  [[nodiscard]] bool has_ended() const { return run != 0 && ranks() == dead.size() + closed.size(); }
  [[nodiscard]] bool is_past_timeout() const { return timeout.count() > 0 && still >= timeout; }
};

}  // namespace warptape::launcher
