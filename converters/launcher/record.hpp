// `warptape record`: runs an unchanged program with the collectors loaded.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace warptape::launcher {

struct RecordOptions {
  std::filesystem::path folder;  ///< Empty for WARPTAPE_DIR, or its default.
  bool is_flight = false;
  bool times_waits = false;  ///< Of Triton kernels.
  bool allows_cores = false;
  bool takes_cores_on_timeout = false;
  std::optional<std::chrono::milliseconds> timeout;
  std::vector<std::string> command;

  [[nodiscard]] bool arms_driver() const { return allows_cores || takes_cores_on_timeout; }
};

/// Returns the command's exit status. If a signal ended the command, the same signal ends this process.
int record(const RecordOptions& options);

}  // namespace warptape::launcher
