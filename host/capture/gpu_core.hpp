// How NVIDIA's driver is asked for a core dump of a process's GPUs, and where that goes.
//
// A driver that is armed through the environment makes a named pipe. One byte in the pipe has it write the core, and
// then abort the process. In the names, it replaces %t with the time, %h with the host and %p with the process id.
#pragma once

#include <optional>

#include "capture/file.hpp"

namespace warptape::capture {

/// Within the job's folder. The core's own name is the driver's default.
constexpr std::string_view kCoreFilePattern = "cores/core_%t_%h_%p.nvcudmp";
constexpr std::string_view kCoreFolder = kCoreFilePattern.substr(0, kCoreFilePattern.find('/'));

/// `record --core-on-timeout` sets it to a path. The session that first sees a collective time out creates that file.
constexpr const char* kCoreAlarmVariable = "WARPTAPE_CORE_ALARM";

struct CoreOwner {
  std::string host;
  int pid = 0;

  bool operator==(const CoreOwner&) const = default;
};

struct CoreName {
  CoreOwner owner;
  uint32_t seconds_since_1970 = 0;
};

/// Reads what the driver makes of %h_%p, such as node_7_4242.
std::optional<CoreOwner> parse_core_owner(std::string_view text);
/// Reads a file name that follows kCoreFilePattern.
std::optional<CoreName> parse_core_name(std::string_view name);

/// A core has the job's code, and what its registers held, so only the job's user may open the folder. Returns whether
/// the folder is there.
bool make_core_folder(const std::filesystem::path& folder);

class CorePipe {
 public:
  /// Returns a variable of the process, or an empty string.
  using Variable = std::function<std::string(const char* name)>;

  /// `process` is its folder in /proc. Throws std::runtime_error with the cause if its driver is not armed.
  CorePipe(const std::filesystem::path& process, const Variable& variable);

  /// The pattern for the core's path.
  [[nodiscard]] const std::string& destination() const { return destination_; }
  /// This ends the process.
  void trigger() const { pipe_.write("1"); }

 private:
  File pipe_;
  std::string destination_;
};

}  // namespace warptape::capture
