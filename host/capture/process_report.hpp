// What a process says of itself beside its capture: how it ended, and where its Python threads stood at a dump.
//
// A report is a file of JSON lines. The first line names the process, and each further line is one event. Each struct
// is a JSON object with its members' names as keys. Times are nanoseconds since 1970.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace warptape::capture {

/// Events are appended to the first file. The second has only the latest stacks, and is replaced at each dump.
constexpr std::string_view kProcessEventsExtension = "process.jsonl";
constexpr std::string_view kProcessStacksExtension = "stacks.jsonl";
/// The key by which a reader knows the format.
constexpr std::string_view kProcessReportKey = "warptape_process";

struct ReportedProcess {
  std::string job;
  int attempt = 0;
  int rank = 0;
  int world_size = 0;  ///< Zero if the launcher does not say.
  std::string host;
  int pid = 0;
  uint64_t start_ticks = 0;
  int64_t time = 0;
};

struct ReportedThread {
  int pid = 0;                      ///< Of the process itself, or of a descendant such as a DataLoader's worker.
  int tid = 0;                      ///< Zero if it is not known.
  std::string system_call;          ///< The call that it is blocked in. Empty if it runs, or if that is not known.
  std::vector<std::string> frames;  ///< From the innermost, each as "function (file:line)".
  /// Of the main thread, if it stands still. From the innermost, each as "function (library)".
  std::vector<std::string> native_frames;
};

/// What NVML says of one of the host's GPUs. It need not be the process's own.
struct ReportedGpu {
  std::string uuid;
  int xid = 0;             ///< An error that the driver has just reported, or zero.
  int64_t ecc_errors = 0;  ///< The uncorrectable ones since the process began.
  bool is_lost = false;    ///< It has fallen off the bus.
  uint64_t slowdowns = 0;  ///< NVML's bits for why heat or the power supply holds the clock down.
  int clock_mhz = 0;
  int max_clock_mhz = 0;
};

/// An exception from which another was raised, or during whose handling.
struct ReportedCause {
  std::string type;
  std::string message;
  std::vector<std::string> frames;
};

struct ProcessEvent {
  enum class Kind : uint8_t {
    unknown,
    exception,  ///< Python is exiting with an uncaught exception.
    exit,       ///< The process called exit().
    signal,     ///< The process, or its process group, was sent a signal that usually ends it.
    gone,       ///< The exit watcher saw the process end.
    stacks,
    gpu,
    script_end,  ///< Python has left its script, and is shutting down.
  };
  static constexpr std::array<std::string_view, 8> kKindNames = {"unknown", "exception", "exit", "signal",
                                                                 "gone",    "stacks",    "gpu",  "script_end"};

  Kind event = Kind::unknown;
  int64_t time = 0;
  int status = -1;  ///< The exit status. Negative if there is none, or if it is not known.
  int signal = 0;
  std::string sender;  ///< The name of the program that sent the signal, if that is known.

  std::string type;  ///< Of an exception, with its module unless it is built in.
  std::string message;
  std::vector<std::string> frames;
  std::vector<ReportedCause> causes;  ///< From the latest.

  std::vector<ReportedThread> threads;
  int64_t still_ns = 0;    ///< For how long the main thread has not moved, and no collective has begun or ended.
  int64_t timeout_ns = 0;  ///< The session's.

  ReportedGpu gpu;
};

struct ProcessReport {
  ReportedProcess process;
  std::vector<ProcessEvent> events;
  size_t damaged_lines = 0;
};

std::string line_of(const ReportedProcess& process);
std::string line_of(const ProcessEvent& event);

/// Throws FormatError if the first line is damaged.
ProcessReport decode_process_report(std::string_view text);

}  // namespace warptape::capture
