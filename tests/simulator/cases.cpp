// Draws cases, turns away those that simulator.hpp excludes, and gives their answers.
#include <stdexcept>

#include "job.hpp"

namespace warptape::simulator {
namespace {

struct FaultKind {
  const char* name;
  std::string_view verdict;
  int percent;
};

/// By Fault.
constexpr FaultKind kFaultKinds[] = {{"no fault", "healthy", 25},   {"host stops", "hang", 11},
                                     {"two hosts stop", "hang", 5}, {"dies", "hang", 8},
                                     {"GPU fails", "hang", 7},      {"GPU stalls", "hang", 5},
                                     {"deadlock", "hang", 7},       {"wrong operation", "mismatch", 4},
                                     {"wrong size", "mismatch", 5}, {"wrong dtype", "mismatch", 4},
                                     {"swapped", "mismatch", 4},    {"slow GPU", "straggler", 6},
                                     {"slow host", "straggler", 4}, {"often late", "straggler", 5},
                                     {"pauses", "straggler", 0}};

std::string_view verdict_of(const Case& spec) { return kFaultKinds[static_cast<int>(spec.fault)].verdict; }
bool comes_to_a_stand(const Case& spec) {
  return verdict_of(spec) == "hang" || (verdict_of(spec) == "mismatch" && !spec.silent);
}
bool leaves_dump(const Case& spec, int rank) {
  return rank != spec.lost_dump && (spec.fault != Fault::dies || rank != spec.culprit);
}

/// Empty unless the waits lead back to `first`, each for one rank.
std::vector<int> cycle_through(const Job& job, int first) {
  std::vector<int> cycle;
  for (int id = first; cycle.size() < job.ranks.size();) {
    const Rank& rank = job.ranks[id];
    const std::vector<int>& members = job.channels[rank.call(rank.finished).channel];
    if (rank.finished == rank.made() || members.size() != 2) break;
    cycle.push_back(id);
    id = members[0] + members[1] - id;
    if (id == first) return cycle;
  }
  return {};
}

std::vector<int> planted_culprits(const Case& spec, const Job& job) {
  if (spec.fault == Fault::none) return {};
  std::vector<int> culprits =
      spec.fault == Fault::deadlock ? cycle_through(job, spec.culprit) : std::vector{spec.culprit};
  if (spec.fault == Fault::two_hosts_stop) culprits.push_back(spec.second_culprit);
  std::ranges::sort(culprits);
  return culprits;
}

bool ring_holds(const Case& spec, const Job& job, int id, int index) {
  return leaves_dump(spec, id) && job.ranks[id].entries(index, job.ranks[id].made()) <= spec.ring;
}

bool straggler_shows(const Case& spec, const Job& job) {
  const int stage_size = spec.tensor * spec.data;
  const bool peer_lost = spec.lost_dump >= 0 && spec.lost_dump / stage_size == spec.culprit / stage_size;
  const auto slow_steps = std::ranges::count_if(job.slow_steps, [&](int step) {
    return ring_holds(spec, job, spec.culprit, step * job.ranks[spec.culprit].step_calls());
  });
  if (stage_size < (peer_lost ? 3 : 2) || slow_steps < 4) return false;
  Case healthy = spec;
  healthy.fault = Fault::none;
  Job twin = write_program(healthy);
  execute(healthy, twin);
  return job.last_event * 10 >= twin.last_event * 11;
}

bool leaves_a_trace(const Case& spec, const Job& job) {
  const std::vector<int> culprits = planted_culprits(spec, job);
  const int innocent_dumps = spec.ranks() - static_cast<int>(culprits.size()) - (spec.lost_dump >= 0 ? 1 : 0);
  if (culprits.empty() || innocent_dumps < 1 || std::ranges::count(culprits, spec.lost_dump) != 0) return false;
  if (verdict_of(spec) == "straggler") return straggler_shows(spec, job);
  if (verdict_of(spec) == "mismatch") {
    const auto holds = [&](const auto& member) { return ring_holds(spec, job, member.first, member.second); };
    return ring_holds(spec, job, spec.culprit, job.ranks[spec.culprit].fault_at) &&
           std::ranges::count_if(job.faulty_operation, holds) >= 3;
  }
  const Rank& culprit = job.ranks[spec.culprit];
  const std::vector<int>& members = job.channels[culprit.call(culprit.fault_at).channel];
  const bool member_lost = std::ranges::count(members, spec.lost_dump) != 0;
  if (spec.fault == Fault::dies) return !member_lost;
  if (spec.fault == Fault::gpu_fails) return !member_lost || members.size() > 2;
  return spec.fault == Fault::deadlock ||
         std::ranges::all_of(culprits, [&](int id) { return job.ranks[id].finished == job.ranks[id].fault_at; });
}

void draw_fault(Case& spec, Random& random) {
  int kind = 0;
  for (int roll = random.below(100); roll >= kFaultKinds[kind].percent; ++kind) roll -= kFaultKinds[kind].percent;
  spec.fault = static_cast<Fault>(kind);
  spec.silent = verdict_of(spec) == "mismatch" && spec.fault != Fault::wrong_operation && random.chance(50);
  spec.timing = spec.fault == Fault::gpu_stalls || spec.fault == Fault::slow_gpu || random.chance(50);
  spec.only_active = comes_to_a_stand(spec) && random.chance(25);
  spec.mid_run = spec.fault == Fault::none && random.chance(60);
  spec.slowdown_percent = random.one_of({30, 30, 40, 50, 75, 100, 200});
  spec.dump_after_ms = random.one_of({3000, 10'000, 60'000, 599'000});
  if (spec.fault == Fault::none) spec.dump_after_ms = random.one_of({0, 50, 1000, 60'000});
}

void draw_layout(Case& spec, Random& random) {
  const int most = random.chance(12) ? 64 : 32;
  do {
    spec.tensor = random.one_of({1, 1, 2, 2, 4, 8});
    spec.pipeline = random.one_of({1, 1, 2, 2, 3, 4, 8});
    spec.data = random.one_of({1, 2, 2, 3, 4, 4, 6, 8, 16});
  } while (spec.ranks() < 2 || spec.ranks() > most);
  spec.ranks_per_host = std::max(spec.tensor, random.one_of({1, 4, 8, 8}));
  spec.clock_offset_ms = random.one_of({0, 1, 10, 30});
  spec.microbatches = random.between(1, 4);
  spec.layers = random.between(1, 2);
  spec.buckets = random.between(1, 3);
  spec.layer_us = random.between(2000, 30'000);
  for (bool* option : {&spec.sharded, &spec.batched, &spec.tied_embedding, &spec.relay_in_groups})
    *option = random.chance(50);
  for (bool* option : {&spec.all_to_all, &spec.broadcast, &spec.gather, &spec.synchronizes_often})
    *option = random.chance(25);
  spec.culprit = random.below(spec.ranks());
  spec.second_culprit = (spec.culprit + random.between(1, spec.ranks() - 1)) % spec.ranks();
  const bool deadlock = spec.fault == Fault::deadlock;
  const int relay = random.chance(deadlock ? 50 : 15) ? random.between(2, std::min(spec.ranks(), 5)) : 0;
  while (std::ssize(spec.relay) < relay) {
    const int rank = deadlock && spec.relay.empty() ? spec.culprit : random.below(spec.ranks());
    if (std::ranges::count(spec.relay, rank) == 0) spec.relay.push_back(rank);
  }
}

void draw_length(Case& spec, const Job& job, bool wrapped, Random& random) {
  int step_entries = 1;
  for (const Rank& rank : job.ranks) step_entries = std::max(step_entries, rank.entries(0, rank.step_calls()));
  // Healthy jobs are as long as those of stragglers half the time, so that length gives nothing away.
  const bool lengthy = verdict_of(spec) == "straggler" || (spec.fault == Fault::none && random.chance(50));
  const int ring_steps = lengthy ? random.between(5, 8) : random.between(1, 3);
  spec.steps = ring_steps + 3 + random.below(2 + 100 / step_entries);
  if (wrapped) spec.ring = ring_steps * step_entries + random.below(step_entries);
  spec.fault_step = random.between(wrapped ? ring_steps + 1 : 1, spec.steps - 2);
  if (spec.silent) spec.fault_step = random.between(wrapped ? spec.steps - ring_steps - 1 : 1, spec.steps - 1);
}

std::string describe_case(const Case& spec, const Job& job) {
  std::string text = kFaultKinds[static_cast<int>(spec.fault)].name;
  const auto number = [&](bool shown, const char* name, int value) {
    if (shown) text += std::string(", ") + name + " " + std::to_string(value);
  };
  const auto option = [&](bool shown, const char* name) {
    if (shown) text += std::string(", ") + name;
  };
  const Rank& culprit = job.ranks[spec.culprit];
  number(spec.fault != Fault::none, "rank", spec.culprit);
  number(spec.fault == Fault::two_hosts_stop, "and rank", spec.second_culprit);
  if (culprit.fault_at >= 0) {
    number(true, "at record", culprit.entries(0, culprit.fault_at));
    number(true, "in group", culprit.call(culprit.fault_at).group);
  }
  number(verdict_of(spec) == "straggler", "percent", spec.slowdown_percent);
  option(spec.silent, "silent");
  number(true, "tensor", spec.tensor);
  number(true, "pipeline", spec.pipeline);
  number(true, "data", spec.data);
  number(true, "steps", spec.steps);
  number(true, "layer us", spec.layer_us);
  number(!spec.relay.empty(), "relay of", static_cast<int>(spec.relay.size()));
  option(spec.batched && spec.pipeline > 1, "batched");
  option(spec.all_to_all && spec.data > 1, "all-to-all");
  option(spec.synchronizes_often, "synchronizes often");
  option(true, spec.timing ? "timing on" : "timing off");
  number(true, "clock offset ms", spec.clock_offset_ms);
  number(true, "ring", spec.ring);
  option(spec.only_active, "only active");
  number(spec.lost_dump >= 0, "lost dump", spec.lost_dump);
  option(spec.mid_run, "mid-run");
  number(!spec.mid_run, "dumped after ms", spec.dump_after_ms);
  return text;
}

}  // namespace

Case random_case(uint64_t seed) {
  Random random(seed);
  // These are drawn once, so that turning cases away does not tilt the mix towards the easy ones.
  Case fixed;
  draw_fault(fixed, random);
  const bool wrapped = random.chance(50);
  const bool loses_dump = random.chance(15);
  while (true) {
    Case spec = fixed;
    spec.seed = random.bits();
    draw_layout(spec, random);
    if (loses_dump) spec.lost_dump = random.below(spec.ranks());
    Job job = write_program(spec);
    draw_length(spec, job, wrapped, random);
    if (spec.fault == Fault::none) return spec;
    if (!plant(spec, job)) continue;
    execute(spec, job);
    if (leaves_a_trace(spec, job)) return spec;
  }
}

Case large_case(int ranks, int entries) {
  if (ranks < 32 || ranks % 32 != 0 || entries < 1)
    throw std::invalid_argument("a large case has a multiple of 32 ranks, and entries");
  Case spec;
  spec.tensor = 8;
  spec.pipeline = 4;
  spec.data = ranks / 32;
  spec.clock_offset_ms = 10;
  spec.microbatches = 4;
  spec.layers = 4;
  spec.sharded = spec.batched = true;
  spec.fault = Fault::host_stops;
  spec.culprit = ranks / 3;
  spec.ring = entries;
  const int fewest_step_entries = spec.microbatches * (4 * spec.layers + 3);
  spec.fault_step = entries / fewest_step_entries + 1;
  spec.steps = spec.fault_step + 1;
  spec.dump_after_ms = 599'000;
  return spec;
}

Answer run(const Case& spec, const WritePickle& write, const WriteRecording& write_recording) {
  Job job = write_program(spec);
  if (!plant(spec, job)) throw std::invalid_argument("no operation of this job can take the fault");
  execute(spec, job);
  Random random(spec.seed + 1);
  Time moment = job.last_event + spec.dump_after_ms * kMillisecond;
  if (spec.mid_run) {
    const Rank& rank = job.ranks.front();
    const int first = spec.fault_step * rank.step_calls();
    moment = random.between(rank.times.at(first - 1).ended, rank.times.at(first + rank.step_calls() - 1).ended);
  }
  // After a timeout, each rank learns that it should dump when it next polls the store, once a second.
  const Time spread = (comes_to_a_stand(spec) ? 1000 : 4) * kMillisecond;
  for (int rank = 0; rank < spec.ranks(); ++rank) {
    if (!leaves_dump(spec, rank)) continue;
    const Time now = moment + random.below(spread);
    write(rank, dump(spec, job, rank, now));
    if (write_recording) write_recording(rank, recording_of(spec, job, rank, now));
  }
  return {std::string(verdict_of(spec)), planted_culprits(spec, job), describe_case(spec, job),
          spec.fault == Fault::deadlock ? spec.culprit : -1};
}

}  // namespace warptape::simulator
