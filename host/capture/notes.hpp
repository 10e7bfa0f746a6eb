// Everything in a capture but the events. Each struct is a JSON object with its members' names as keys,
// so a rename changes the file format. Host times are nanoseconds of CLOCK_MONOTONIC_RAW.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "capture/chunk.hpp"

namespace warptape::capture {

/// What made a session write a dump.
enum class DumpTrigger {
  unknown,    ///< The file is not a dump, or was written before this key existed.
  request,    ///< Session::dump or `warptape dump`.
  signal,     ///< The signal of WARPTAPE_DUMP_SIGNAL.
  timeout,    ///< A collective timed out or stalled, in this session or in another session of the job.
  error,      ///< A GPU, its driver, the disk or a process group failed.
  exit,       ///< The session closed while work was unfinished.
  black_box,  ///< The dump was made from outside the process, from its black box or by its keeper.
  idle,       ///< A process of the job has stood still for the timeout, outside any collective.
  failure,    ///< A process of the job is exiting with an uncaught exception.
  gpu_core,   ///< The process is about to ask the driver for a GPU core dump, which ends it.
  pause,      ///< `warptape watch` saw the job pause. It may well go on, so the dump must cost the trace nothing.
};
constexpr std::array<std::string_view, 11> kDumpTriggerNames = {
    "unknown", "request", "signal", "timeout", "error", "exit", "black_box", "idle", "failure", "gpu_core", "pause"};

/// Why a dump is written: `trigger` is for programs, and `text` is for people.
struct DumpCause {
  DumpTrigger trigger{};
  std::string text;
};

struct Process {
  std::string writer;
  std::string job;
  int attempt = 0;
  int rank = 0;
  std::string host;
  std::string boot_id;
  int pid = 0;
  u64 start_ticks = 0;  ///< When the process started, as /proc gives it. With the pid, it names one process.
  u64 host_time = 0;
  int64_t wall_time = 0;    ///< Nanoseconds since 1970 at `host_time`.
  std::string capture;      ///< The path of the session's capture.
  std::string black_box;    ///< The path of the session's black box, if it has one.
  bool keeps_last = false;  ///< The session keeps only its newest events, so its capture gets none.
  bool holds_lock = false;  ///< Whether the process has a lock on its control file.
  u64 dump_time = 0;        ///< Zero unless this file is a dump: what the session's rings held at that time.
  std::string dump_cause;   ///< Free text, for people only.
  DumpTrigger dump_trigger{};
};

struct Device {
  u32 id = 0;        ///< Zero is the host.
  int ordinal = -1;  ///< As the GPU runtime numbers it.
  std::string name;
  std::string uuid;
  std::string pci_address;
  u32 processors = 0;
  u32 warp_size = 32;
  u64 ticks_per_second = 1'000'000'000;
  u64 memory_bytes = 0;
  u64 event_cost_ps = 0;  ///< What an event adds to a loop of one thread.
  u32 warps_per_processor = 0;
  u64 ring_budget = 0;    ///< The memory for which its rings were planned.
  u64 ring_bytes = 0;     ///< The size of all its rings, if a setting gave one.
  bool is_gated = false;  ///< Whether launches could be skipped, and their blocks form samples.
};

struct Site {
  u32 id = 0;
  std::vector<std::string> names;
  std::string file;
  u32 line = 0;
  u64 schema = 0;
  bool is_wait = false;  ///< WARPTAPE_WAIT, or a span with warptape::waiting().

  bool operator==(const Site&) const = default;
};

enum class LaunchKind { single, repeated, host, collector };
constexpr std::array<std::string_view, 4> kLaunchKindNames = {"single", "repeated", "host", "collector"};

/// What a probe was made for.
struct Launch {
  u32 probe = 0;
  LaunchKind kind{};
  std::string name;
  int rank = 0;
  u64 stream = 0;
  u64 collective = 0;  ///< A flight entry's id, or zero.
  u64 host_time = 0;
  bool ends_collective = false;  ///< The collective has not completed until this kernel has run.
};

/// A launch, or one replay of it, that was not recorded in full. Its channels may still be in the file.
struct Omission {
  u32 device = 0;
  u32 probe = 0;
  u32 grid = 0;
  u32 replay = 0;  ///< The same number as in Channel::replay.
  u32 level = 0;   ///< As in detail::Verdict: the first sample that is whole, or that the launch was skipped.
  u64 ticks = 0;   ///< The low 48 bits of a time within the launch.
};

/// What skipped launches in totals mode have added up so far, for one kernel, role and site.
struct RunningTotal {
  u32 device = 0;
  u32 probe = 0;  ///< One of the kernel's probes. All notes of this entry have the same.
  u32 role = 0;
  u32 site = 0;  ///< Or one of the values that detail::RunningTotals names.
  u64 host_time = 0;
  u64 count = 0;
  u64 ticks = 0;
  u64 inner_ticks = 0;
  u64 bytes = 0;
};

struct Group {
  u32 id = 0;
  std::string name;
  std::vector<int> ranks;
  int rank = 0;
  std::string description;
  std::string backend;  ///< Empty in older captures.
};

struct Tensor {
  std::vector<int64_t> sizes;
  std::string dtype;
};

struct FlightEntry {
  u64 id = 0;
  std::string name;
  u32 group = 0;
  u64 sequence = 0;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  u64 host_time = 0;
  u64 p2p_sequence = 0;
  bool point_to_point = false;  ///< If so, `sequence` is that of the group's last collective.
  int peer = -1;                ///< A global rank.
  /// If so, the state and the times are on the group's next entry that is not in the batch.
  bool in_batch = false;
  u64 timeout_ms = 0;
  u32 stack = 0;
};

struct Stack {
  u32 id = 0;
  std::vector<std::string> frames;  ///< From the innermost, each as "function (file:line)".
};

enum class State { scheduled, started, completed };
constexpr std::array<std::string_view, 3> kStateNames = {"scheduled", "started", "completed"};

struct StateChange {
  u64 id = 0;
  State state{};
  u64 host_time = 0;
  u64 duration_ns = 0;  ///< Set if GPU events measured it. The host times then only say when those events were noticed.
  bool is_bound = false;  ///< The change happened at some unknown time before `host_time`.
};

/// An event that carries `ticks` happened, for certain, between the two host times.
struct ClockSample {
  u32 device = 0;
  u64 ticks = 0;
  u64 earliest = 0;
  u64 latest = 0;
  u64 step_ticks = 0;  ///< The smallest step that the device's clock was seen to take. Zero: not measured.
};

/// Everything that the device recorded before `host_time` is either in the file or counted in `problems`, which holds
/// running totals.
struct Checkpoint {
  u32 device = 0;
  u64 host_time = 0;
  std::map<std::string, u64> problems;
};

/// The session's last note.
struct Ending {
  u64 host_time = 0;
  std::map<std::string, u64> problems;
};

struct Notes {
  std::vector<Process> processes;
  std::vector<Device> devices;
  std::vector<Site> sites;
  std::vector<Launch> launches;
  std::vector<Group> groups;
  std::vector<FlightEntry> flight_entries;
  std::vector<Stack> stacks;
  std::vector<StateChange> state_changes;
  std::vector<ClockSample> clock_samples;
  std::vector<Checkpoint> checkpoints;
  std::vector<Ending> endings;
  std::vector<Omission> omissions;
  std::vector<RunningTotal> running_totals;
};

/// The times are when the first and the last of the notes were taken.
Chunk encode(const Notes& notes, u64 first_time, u64 last_time);

/// Unknown keys are ignored and missing ones keep their defaults. Throws FormatError.
Notes decode_notes(const Chunk& chunk);

}  // namespace warptape::capture
