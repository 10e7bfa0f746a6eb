// What a reader makes of one input.
#pragma once

#include <optional>
#include <set>
#include <tuple>

#include "model/collective_log.hpp"
#include "model/gpu_core.hpp"
#include "model/gpu_health.hpp"
#include "model/job_log.hpp"
#include "model/process_state.hpp"

namespace warptape::model {

struct DeviceSummary {
  std::string name;
  std::string uuid;
  std::string pci_address;
  uint64_t clock_step_ns = 0;
  uint64_t clock_error_ns = 0;  ///< The widest bound on any of its kernels' times.
};

/// What a launch that did not fit in its rings would have needed.
struct Shortfall {
  std::string kernel;
  uint64_t memory_bytes = 0;  ///< Zero if no setting is enough.
  uint64_t ring_bytes = 0;    ///< Zero if that setting can stay.
  uint64_t block_every = 0;   ///< One block of so many is shown, and is whole. Zero if no sample is shown.

  /// The larger, the more it needs.
  [[nodiscard]] auto size() const { return std::pair(memory_bytes - 1, block_every); }
};

enum class SourceKind : uint8_t {
  profile,         ///< Spans from another tool.
  npkit_dump,      ///< One rank of it.
  capture,         ///< A Warptape session's files.
  flight_dump,     ///< Flight entries in PyTorch's format.
  own_trace,       ///< A trace that `convert` wrote.
  process_report,  ///< How a process ended, or its stacks.
  gpu_core,        ///< A core dump that a GPU's driver wrote.
};

/// What a source knows of itself before it gives its spans.
struct Summary {
  SourceKind kind = SourceKind::profile;
  int attempt = 0;     ///< Of the job.
  std::string format;  ///< For people.
  std::string job;
  std::string host;  ///< Empty if it is not known.
  int pid = 0;
  uint64_t start_ticks = 0;    ///< Of its process. Zero unless Warptape wrote it.
  std::vector<int> ranks;      ///< Ascending. Empty if the input does not say: the timeline then gives it one.
  bool rank_is_given = false;  ///< By the timeline, among several inputs or to a GPU core dump.
  Time start = 0;
  std::vector<DeviceSummary> devices;

  /// Sources with the same non-empty name share a steady clock, to which this one has added `wall_offset`.
  std::string clock;
  int64_t wall_offset = 0;
  bool knows_date = true;    ///< If not, its times count from some unknown moment.
  uint32_t argument = 0;     ///< Which of the paths that the user gave led to it.
  uint64_t fingerprint = 0;  ///< Of its content. With the rest, it shows a second copy.
  std::string folder;
  Time finish = 0;  ///< Of a profile: when its last event ends. Zero if that is not known.
  /// Equal for the processes of one file, which are of one run. Zero if its file has no other.
  uint64_t shared_file = 0;
  /// Of a PyTorch profile. A process numbers its operators across all its profiling cycles. Zero if there are none.
  int64_t first_operator = 0;
  int64_t last_operator = 0;
  /// The name of its session's capture. A flight dump that gives one says nothing that the capture does not.
  std::string capture;

  std::map<std::string, GroupNote> groups;  ///< By name.

  // Of a capture or a process's report:
  Time seen_until = 0;
  ProcessEnd end;
  std::optional<ProcessStacks> stacks;
  std::vector<GpuHealth> gpu_health;  ///< Of the host's GPUs that reported anything amiss.
  int world_size = 0;                 ///< Zero if it is not known.
  bool has_left_script = false;       ///< Python began to shut down with no exception, before any signal came.

  // Of a capture:
  bool is_running = false;        ///< Its session is still open.
  Time dumped_at = 0;             ///< When the session last wrote a dump. Zero if it never did.
  Time timed_out_at = 0;          ///< The same, for the dumps that a timeout triggered.
  Time core_requested_at = 0;     ///< When it asked the driver for a GPU core dump, which ends the process.
  bool sees_collectives = false;  ///< So if it has none, its rank has made none.
  /// Of the collectors in one process, the most trusted gives the others its rank. Zero for any other session.
  int rank_trust = 0;
  std::optional<Shortfall> shortfall;  ///< Of the launch that needed most.

  std::shared_ptr<GpuCore> core;  ///< Of a GPU core dump.

  /// Equal for the sources of one process.
  [[nodiscard]] auto process() const { return std::tuple(host, pid, start_ticks); }
  [[nodiscard]] bool shares_file_with(const Summary& other) const {
    return shared_file != 0 && shared_file == other.shared_file;
  }
};

/// It can be read more than once. The ids of its flows are its own, and below 2^32.
class Source {
 public:
  virtual ~Source() = default;

  /// Says that `emit` follows, after that of the sources that were told before. One that is read elsewhere can start.
  virtual void prepare(const Sink& /*sink*/) {}
  /// All but the collectives.
  virtual void emit(Sink& sink, Problems& problems) = 0;

  Summary summary;
  CollectiveLog log;
};

/// The sources that a command's inputs have.
struct SourceSet {
  std::shared_ptr<const void> files;  ///< Keeps the temporary files that the sources read, such as unpacked archives.
  std::vector<std::unique_ptr<Source>> sources;
  Problems problems;
  std::vector<std::string> warnings;  ///< Why files were left out, or read only in part.
  std::vector<JobLog> logs;
  std::set<int> unread_ranks;  ///< A file that is named for each of these was left out.
};

}  // namespace warptape::model
