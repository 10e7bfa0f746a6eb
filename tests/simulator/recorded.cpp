// Jobs under `warptape record`, in which each rank also reports how it ended.
#include <array>

#include "job.hpp"

namespace warptape::simulator {
namespace {

enum class Story { raises, is_killed, segfaults, exits_early, times_out, is_cancelled, pauses };

struct StoryKind {
  Story story;
  const char* name;
  const char* verdict;
  Fault fault;
};
constexpr std::array kStories = {
    StoryKind{Story::raises, "raises", "crash", Fault::host_stops},
    StoryKind{Story::is_killed, "is killed", "crash", Fault::host_stops},
    StoryKind{Story::segfaults, "segfaults", "crash", Fault::host_stops},
    StoryKind{Story::exits_early, "exits early", "hang", Fault::host_stops},
    StoryKind{Story::times_out, "the others time out", "hang", Fault::host_stops},
    StoryKind{Story::is_cancelled, "is cancelled", "healthy", Fault::none},
    StoryKind{Story::pauses, "pauses in every fifth step", "straggler", Fault::often_late}};

constexpr Time kSecond = 1000 * kMillisecond;

struct End {
  Time time;
  std::string event;  ///< The members of a JSON object, but for the time.
  bool has_dumped = true;
};

std::string exception_event(const std::string& type) {
  return R"("event":"exception","type":")" + type + R"x(","message":"planted","frames":["step (train.py:88)"])x";
}

class RecordedJob {
 public:
  explicit RecordedJob(uint64_t seed) : random_(seed), kind_(kStories.at(seed % kStories.size())) {
    do {
      spec_ = random_case(random_.bits());
    } while (spec_.fault != kind_.fault || spec_.lost_dump >= 0 || spec_.only_active ||
             spec_.mid_run != (kind_.story == Story::is_cancelled));
    if (kind_.story == Story::pauses) {
      spec_.fault = Fault::pauses;
      spec_.steps = 30;
      spec_.ring = 100'000;
    }
    job_ = write_program(spec_);
    plant(spec_, job_);
    execute(spec_, job_);
    const Rank& culprit = job_.ranks[spec_.culprit];
    failure_ = culprit.times.back().created + kMillisecond;
    // The launcher notices a death within 0.1 s on its own host, and within 5 s on the others.
    shutdown_ = failure_ + random_.between(100 * kMillisecond, 5 * kSecond);
    if (kind_.story == Story::is_cancelled) shutdown_ = random_.between(job_.last_event / 2, job_.last_event * 9 / 10);
    if (kind_.story == Story::exits_early || kind_.story == Story::times_out)
      shutdown_ = job_.last_event + 600 * kSecond;
  }

  Answer write(const WriteFile& write_file) {
    for (int rank = 0; rank < spec_.ranks(); ++rank) {
      const End end = rank == spec_.culprit && spec_.fault == Fault::host_stops ? culprits_end() : others_end();
      const RankRecording where = recording_of(spec_, job_, rank, end.time);
      const std::string name = "rank" + std::to_string(rank);
      const std::string pid = std::to_string(100 + rank);
      write_file(name + ".process.jsonl", R"({"warptape_process":1,"job":"job","rank":)" + std::to_string(rank) +
                                              R"(,"world_size":)" + std::to_string(spec_.ranks()) + R"(,"host":")" +
                                              where.host + R"(","pid":)" + pid + R"(,"start_ticks":1,"time":)" +
                                              std::to_string(where.job_start) + "}\n{" + end.event + R"(,"time":)" +
                                              std::to_string(where.now) + "}\n");
      if (end.has_dumped) write_file(name + ".pickle", with_origin(dump(spec_, job_, rank, end.time), where, rank));
    }
    return {
        kind_.verdict, kind_.story == Story::is_cancelled ? std::vector<int>() : std::vector{spec_.culprit},
        std::string(kind_.name) + ", rank " + std::to_string(spec_.culprit) + " of " + std::to_string(spec_.ranks())};
  }

 private:
  End terminated() { return {shutdown_ + random_.below(4 * kMillisecond), R"("event":"signal","signal":15)"}; }

  End culprits_end() {
    switch (kind_.story) {
      case Story::raises: return {failure_, exception_event("ValueError")};
      case Story::is_killed: return {failure_, R"("event":"gone","signal":9)", false};
      case Story::segfaults: return {failure_, R"("event":"signal","signal":11)"};
      case Story::exits_early: return {job_.last_event + kMillisecond, R"("event":"exit","status":0)"};
      default: return terminated();
    }
  }

  // Some ranks notice the failure, or time out, before the launcher ends them.
  End others_end() {
    if (kind_.story == Story::pauses) return {job_.last_event + kSecond, R"("event":"exit","status":0)"};
    if (kind_.story == Story::is_cancelled || random_.chance(50)) return terminated();
    const Time time = shutdown_ - random_.below(90 * kMillisecond);
    return {time, random_.chance(50) ? exception_event("torch.distributed.DistBackendError")
                                     : R"("event":"signal","signal":6)"};
  }

  Random random_;
  StoryKind kind_;
  Case spec_;
  Job job_;
  Time failure_ = 0;
  Time shutdown_ = 0;
};

}  // namespace

// The dump's dictionary is on the top of the stack at its last opcode.
std::string with_origin(std::string pickle, const RankRecording& where, int rank) {
  pickle.pop_back();
  const auto add_bytes = [&](const char* opcode, uint64_t value, int bytes) {
    for (pickle += opcode; bytes > 0; --bytes, value >>= 8) pickle += static_cast<char>(value);
  };
  const auto add_text = [&](const std::string& text) {
    add_bytes("X", text.size(), 4);
    pickle += text;
  };
  add_text("warptape");
  pickle += "}(";
  for (const std::string& text : std::array<std::string, 4>{"job", "job", "host", where.host}) add_text(text);
  for (const auto& [key, value] :
       {std::pair<const char*, int64_t>("attempt", 0), {"pid", 100 + rank}, {"start_ticks", 1}, {"time", where.now}}) {
    add_text(key);
    add_bytes("\x8a\x08", value, 8);
  }
  return pickle + "us.";
}

Answer run_recorded(uint64_t seed, const WriteFile& write_file) { return RecordedJob(seed).write(write_file); }

}  // namespace warptape::simulator
