// Finds the sessions of the job that runs in a folder, subscribes to their heartbeats, and reads those.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "capture/heartbeat.hpp"
#include "launcher/dump_request.hpp"
#include "launcher/watch/job_status.hpp"
#include "launcher/watch/usual_pause.hpp"

namespace warptape::launcher {

class JobFollower {
 public:
  explicit JobFollower(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Reads each heartbeat once. Call it about once a period(). Throws UsageError if a session's files are another
  /// user's.
  JobStatus poll(Seconds now);
  /// How often the sessions beat. It grows with their number.
  [[nodiscard]] Seconds period() const;
  /// Whether some session has been asked for heartbeats, and may yet answer.
  [[nodiscard]] bool awaits_answers(Seconds now) const;
  /// The run's sessions that have not closed.
  [[nodiscard]] std::vector<DumpTarget> open_sessions() const;

 private:
  /// A rank is in the first of the states that its sessions are in.
  enum class State : uint8_t { beating, dead, silent, unheard, closed };

  struct Session {
    std::string live_file;
    capture::Process process;
    State state = State::unheard;
    /// It is known to have lived while we watched. The files of a run that died earlier may still lie in the folder.
    bool is_of_run = false;
    Seconds heard{};
    Seconds subscribed{};
    std::optional<u64> beat;
    u64 changes = 0;
    u64 timeout_ms = 0;
    bool is_of_library = false;
    std::vector<std::pair<uint32_t, u64>> calls;  ///< By the group's number.

    [[nodiscard]] DumpTarget target() const { return {live_file, process}; }
  };
  struct Group {
    std::string name;
    std::deque<std::pair<Seconds, u64>> recent_calls;
  };

  void find_sessions(Seconds now);
  void add_session(const std::string& live_file, Seconds now);
  void add_report(const std::string& path, Seconds now);
  void subscribe(Session& session, Seconds now) const;
  void listen(Session& session, Seconds now);
  void take(Session& session, const capture::Heartbeat& heartbeat, Seconds now);
  void join_run(Session& session, Seconds now);
  [[nodiscard]] Seconds silence_limit() const;
  [[nodiscard]] Seconds stall_limit() const;
  std::vector<GroupRate> rate_groups(Seconds now);

  std::filesystem::path folder_;
  std::unordered_map<std::string, Session> sessions_;  ///< By their control files.
  std::unordered_set<std::string> reports_;            ///< The process reports that have been seen.
  Seconds next_search_{};
  bool has_searched_ = false;

  uint64_t run_ = 0;
  std::string job_;
  int attempt_ = 0;
  int64_t run_start_ = 0;                     ///< Of its first session, on that one's wall clock.
  std::multimap<int, const Session*> ranks_;  ///< The run's sessions.
  std::optional<Seconds> last_progress_;
  UsualPause usual_pause_;
  std::vector<Group> groups_;
  std::map<std::string, uint32_t> group_numbers_;
};

}  // namespace warptape::launcher
