// What `watch` holds to be true of a job, and how it comes to that.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "diagnosis/finding.hpp"
#include "launcher/dump_request.hpp"
#include "launcher/watch/job_status.hpp"

namespace warptape::launcher {

struct WatchVerdict {
  diagnosis::Verdict verdict = diagnosis::Verdict::inconclusive;
  std::map<int, std::string> culprits;  ///< With their hosts, where those are known.
  std::set<int> suspects;
  /// The job will not go on by itself: a rank has failed, or ranks have waited past the timeout.
  bool is_confirmed = false;
  bool has_ended = false;
  bool awaits_exits = false;  ///< Some rank is shutting down, and its status is not yet known.
  std::string text;
  nlohmann::ordered_json json;

  [[nodiscard]] bool says_same_as(const WatchVerdict& other) const {
    return std::tie(verdict, culprits, suspects, is_confirmed, has_ended) ==
           std::tie(other.verdict, other.culprits, other.suspects, other.is_confirmed, other.has_ended);
  }
};

/// From the heartbeats alone, for a job that makes progress.
WatchVerdict verdict_of_progress(const JobStatus& status);

/// Has the sessions dump, and diagnoses the folder. If that fails, the verdict is `inconclusive` and says why.
WatchVerdict verdict_of_dumps(const std::filesystem::path& folder, std::vector<DumpTarget> sessions,
                              const JobStatus& status);

}  // namespace warptape::launcher
