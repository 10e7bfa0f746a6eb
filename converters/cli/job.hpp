// The inputs of a command, opened with their warnings said and their progress shown.
#pragma once

#include <chrono>
#include <mutex>

#include "cli/commands.hpp"

namespace warptape::cli {

/// On standard error, if that is a terminal and the work takes long enough to notice.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  void begin(const char* label);
  void expect(uint64_t bytes) { total_ = bytes; }
  void advance(uint64_t bytes);
  void erase();

 private:
  std::mutex mutex_;
  const char* label_ = "Reading";
  uint64_t total_ = 0;
  uint64_t done_ = 0;
  bool is_drawn_ = false;
  std::chrono::steady_clock::time_point last_drawn_ = std::chrono::steady_clock::now();
};

class Job {
 public:
  /// `doing` labels the pass that follows.
  Job(const Request& request, const char* doing);

  [[nodiscard]] model::Timeline& timeline() { return inputs_.timeline; }
  void begin_pass(const char* doing) { bar_.begin(doing); }
  /// Throws UsageError if the inputs are only traces that `convert` wrote, which have no rings and no entries.
  void expect_evidence() const;
  /// After the last pass.
  void finish(const model::Problems& problems);

 private:
  readers::Inputs open(const Request& request);

  model::Texts texts_;
  ProgressBar bar_;
  readers::Inputs inputs_;
};

}  // namespace warptape::cli
