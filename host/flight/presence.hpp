// The session's side of its live file.
#pragma once

#include "capture/live_file.hpp"
#include "runtime/uninherited.hpp"

namespace warptape::flight {

/// Each function throws std::system_error if the folder fails.
class Presence {
 public:
  explicit Presence(capture::Process process);

  /// Those that have come since the last call.
  std::vector<capture::Request> requests();
  void answer(const capture::Answer& answer) const;
  /// Asks the job's other sessions to dump, unless one of them has done that so recently.
  void raise_alarm(const std::string& cause, std::chrono::nanoseconds recent) const;
  void remove() const noexcept;

 private:
  std::string run_name_;
  capture::File file_;
  runtime::Uninherited guard_;
  size_t offset_ = 0;
  u64 last_opened_ = 0;
};

}  // namespace warptape::flight
