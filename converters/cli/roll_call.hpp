// Finds open sessions by their live files, asks them to dump, and learns what became of each.
#pragma once

#include <chrono>

#include "capture/live_file.hpp"

namespace warptape::cli {

struct Called {
  enum class Outcome : uint8_t { silent, answered, failed, dead, closed };

  std::filesystem::path live_file;
  capture::Process process;
  Outcome outcome = Outcome::silent;
  std::filesystem::path dump;  ///< Also of a dead session whose black box was saved.
  std::string trouble;
  size_t offset = 0;
};

/// Each throws UsageError if there is none.
std::vector<Called> sessions_of_process(int pid);
/// It is searched downward. Sessions of earlier runs are left out, and their live files removed if they are dead.
std::vector<Called> sessions_in_folder(const std::filesystem::path& folder);

void call_roll(std::vector<Called>& sessions, std::chrono::nanoseconds patience);

}  // namespace warptape::cli
