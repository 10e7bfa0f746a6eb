// Seeded training jobs with planted faults, and the dumps that PyTorch's flight recorder would write of them.
//
// Each rank has a host thread that runs ahead of one GPU stream. An operation starts when the stream reaches it and
// ends when all its members have started it, so no send or gather ends early from NCCL's buffers.
//
// random_case leaves out these faults, and no others, because the dumps could not tell who is at fault:
// - Any fault without a dump from an innocent rank: nobody is seen to suffer.
// - A stalled or slow GPU with timing off: the first reads as a wait for peers, and the second as no wait at all.
// - A death just before an operation of which the rank with the lost dump is a member: the two look alike.
// - A GPU's failure in a collective of which no other member has a dump: nobody is seen to finish it.
// - A mismatch that the culprit's ring and those of two other members do not all hold: there is no majority. That
//   covers pairs, sends and receives. Nor is the size of an all-to-all or gather wrong, as healthy ones differ too.
// - A second stopped rank whose stream still waits for the first: it is a victim as well.
// - A deadlock through an operation of more than two ranks: "the ranks of the cycle" would take in bystanders.
// - A straggler with no dump from another rank of its stage, as stages differ in their work; one that costs the job
//   under 10%, as when a pipeline's bubble hides it; and one whose ring holds fewer than four of its slow steps,
//   which hiccups would explain.
// - Dumps of only active entries from a job that ran to its end: they hold nothing.
// Faults come after the first step, by which time PyTorch has listed every group, and hangs before the last.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace warptape::simulator {

enum class Fault {
  none,
  host_stops,
  two_hosts_stop,
  dies,
  gpu_fails,  ///< In a collective that its peers finish.
  gpu_stalls,
  deadlock,  ///< The culprit reverses two operations, each with one other rank.
  wrong_operation,
  wrong_size,
  wrong_dtype,
  swapped,
  slow_gpu,
  slow_host,
  often_late,
  pauses,  ///< In every fifth step, as for a garbage collection. random_case does not draw it.
};

struct Case {
  uint64_t seed = 0;  ///< Decides the jitter, the clocks, and which operation of its step the fault strikes.

  int tensor = 1;
  int pipeline = 1;
  int data = 2;
  int ranks_per_host = 8;
  int clock_offset_ms = 0;  ///< The most that a host's clock is off, either way.
  int steps = 8;
  int microbatches = 1;
  int layers = 1;   ///< Of each stage.
  int buckets = 1;  ///< Of gradients.
  int layer_us = 5000;
  bool sharded = false;  ///< All-gathers and reduce-scatters take the place of all-reduces.
  bool batched = false;  ///< The pipeline's sends and receives are coalesced.
  bool all_to_all = false;
  bool broadcast = false;
  bool gather = false;
  bool tied_embedding = false;      ///< The first and last stages all-reduce in pairs.
  bool synchronizes_often = false;  ///< Before each forward pass and all-to-all, besides each step.
  std::vector<int> relay;           ///< Ranks that pass a tensor around a circle each step.
  bool relay_in_groups = false;     ///< By all-reduces in pairs, in place of sends and receives.

  Fault fault = Fault::none;
  int culprit = 0;
  int second_culprit = 1;
  int fault_step = 1;         ///< Also the step in which a healthy job is caught.
  bool silent = false;        ///< Mismatched collectives complete.
  int slowdown_percent = 30;  ///< Of a straggler.

  bool timing = true;
  int ring = 2000;
  bool only_active = false;
  int lost_dump = -1;
  bool mid_run = false;
  int dump_after_ms = 5000;  ///< From when the job ends or comes to a stand.

  int ranks() const { return tensor * pipeline * data; }
};

struct Answer {
  std::string verdict;        ///< As `diagnose` names it.
  std::vector<int> culprits;  ///< Ascending.
  std::string description;
  int swapper = -1;  ///< Of a deadlock: the rank that reversed its calls. Its earlier steps may give it away.

  [[nodiscard]] bool is(std::string_view found_verdict, const std::vector<int>& found_culprits) const {
    return (found_verdict == verdict && found_culprits == culprits) ||
           (found_verdict == "mismatch" && found_culprits == std::vector{swapper});
  }
};

Case random_case(uint64_t seed);

/// Tensor 8 x pipeline 4 x data, so `ranks` is a multiple of 32. Every ring is full, and one host stops.
Case large_case(int ranks, int entries);

/// What a rank's ring of flight entries holds, for a test that writes it in another format. Times are since 1970.
struct RankRecording {
  struct Group {
    int id;
    std::string description;
    std::vector<int> ranks;
  };
  struct Tensor {
    std::vector<int64_t> sizes;
    std::string dtype;
  };
  struct Entry {
    int64_t record_id;
    std::string name;  ///< Without the back end.
    int group;
    int64_t sequence;
    int64_t p2p_sequence;
    bool is_p2p;
    bool in_batch;
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    int64_t created;
    int64_t started;  ///< Truly, and not as a watchdog saw it. Zero if it has not.
    int64_t ended;
  };

  std::string host;
  int64_t job_start;
  int64_t now;
  std::vector<Group> groups;
  std::vector<Entry> entries;
};

using WritePickle = std::function<void(int rank, std::string_view pickle)>;
using WriteRecording = std::function<void(int rank, const RankRecording& recording)>;

/// Calls `write` for each rank that leaves a dump. Throws std::invalid_argument if no operation can take the fault.
Answer run(const Case& spec, const WritePickle& write, const WriteRecording& write_recording = {});

/// Adds the keys that `record` adds to a dump. The job is "job", and the process has the id 100 + `rank`.
std::string with_origin(std::string pickle, const RankRecording& where, int rank);

using WriteFile = std::function<void(const std::string& name, std::string_view bytes)>;

/// Writes what `warptape record` leaves of a random job, but for its captures and stacks. In turn with the seed, a rank
/// raises, is killed, segfaults, exits early, stops until the others time out, or pauses; or the job is cancelled.
Answer run_recorded(uint64_t seed, const WriteFile& write_file);

}  // namespace warptape::simulator
