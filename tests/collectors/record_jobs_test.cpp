// Real Gloo and UCC jobs under `warptape record`, and a stand-in for PyTorch's NCCL recorders.
#include <dlfcn.h>
#include <unistd.h>

#include <csignal>
#include <set>

#include "readers/inputs.hpp"
#include "support/inputs.hpp"
#include "timeline/timeline.hpp"

namespace warptape::test {
namespace {

using testing::HasSubstr;

class RecordedJob : public InputTest {
 protected:
  void SetUp() override {
    if (dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != nullptr)
      GTEST_SKIP() << "a sanitized collector cannot be loaded into a plain program";
    const char* const prefix = std::getenv("WARPTAPE_TEST_PREFIX");  // NOLINT(concurrency-mt-unsafe)
    if (prefix == nullptr) GTEST_SKIP() << "WARPTAPE_TEST_PREFIX names no conda environment with PyTorch and UCC";
    prefix_ = prefix;
  }

  /// `words` are record's flags, and then -- and the command.
  Program record(std::vector<std::string> words) const {
    words.insert(words.begin(), {programs() / "warptape", "record", "-o", path("out")});
    return Program(words, {"WARPTAPE_JOB=the job", "WARPTAPE_ATTEMPT=3", "WARPTAPE_BLACK_BOX=off", "UCX_TLS=sm,self",
                           "UCX_NET_DEVICES=lo", "UCC_TLS=ucp,self"});
  }

  Program record_gloo(std::vector<std::string> flags, const std::string& fault, int steps) const {
    flags.insert(flags.end(), {"--", prefix_ + "/bin/python", "collectors/torch_job.py", path("meeting"), fault,
                               std::to_string(steps)});
    return record(flags);
  }

  /// Returns the path of a library with the job's main function.
  std::string build_ucc_job() const {
    const Outcome outcome = Program({"g++", "-std=c++20", "-fPIC", "-shared", "-I../host", "-isystem",
                                     prefix_ + "/include", "collectors/ucc_job.cpp", prefix_ + "/lib/libucc.so",
                                     "-Wl,-rpath," + prefix_ + "/lib", "-o", path("job.so")})
                                .wait();
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return path("job.so");
  }

  static bool has_stacks(const std::filesystem::path& pickle) {
    return read_file(pickle).find("reduce_gradients") != std::string::npos;
  }

  std::string prefix_;
};

TEST_F(RecordedJob, GlooGivesEachCollectiveOnceWithItsStack) {
  const Outcome outcome = record_gloo({}, "finish", 2499).wait();
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_THAT(outcome.errors, HasSubstr("2 PyTorch flight dumps of ranks 0-1"));
  EXPECT_THAT(outcome.errors, testing::Not(testing::ContainsRegex("stacks|deprecated|NO FLIGHT ENTRIES")));
  EXPECT_THAT(files_in(path("out"), ".live"), testing::IsEmpty());
  const Trace trace = trace_of({path("out")});
  EXPECT_THAT(trace.problems, testing::IsEmpty());
  std::set<std::pair<std::string, int64_t>> seen;
  for (const Event& each : trace.of("collective")) {
    ASSERT_TRUE(seen.emplace(each.process, each.number("sequence")).second);
    ASSERT_FALSE(each.unfinished());
    ASSERT_THAT(each.args.at("stack"), HasSubstr("reduce_gradients"));
  }
  EXPECT_EQ(seen.size(), 5000);

  model::Texts texts;
  const auto summaries = timeline::Timeline(readers::open_inputs({path("out")}, texts), texts).summaries();
  EXPECT_EQ(summaries.size(), 6);
  for (const model::Summary& each : summaries)
    EXPECT_EQ(std::pair(each.job, each.attempt), std::pair(std::string("the job"), 3));
}

TEST_F(RecordedJob, GloosLastCollectiveInADestroyedGroupIsFinished) {
  const Outcome outcome = record_gloo({"--flight"}, "regroup", 0).wait();
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  const Trace trace = trace_of({path("out")});
  EXPECT_EQ(trace.of("collective").size(), 42);
  for (const Event& each : trace.of("collective")) EXPECT_FALSE(each.unfinished());
  EXPECT_EQ(run_warptape({"diagnose", path("out")}).status, 0);
}

TEST_F(RecordedJob, GlooDumpsInAStallAndOnRequestWithTheGilHeld) {
  Program job = record_gloo({"--flight", "--timeout", "1s"}, "hold_gil", 5);
  EXPECT_TRUE(job.says("rank 1 is stuck"));
  EXPECT_TRUE(job.says("rank 0: no Gloo collective has progressed in 1000 ms"));
  EXPECT_TRUE(job.says("saved without stacks"));
  EXPECT_THAT(run_warptape({"dump", path("out"), "--timeout", "30s"}).output, HasSubstr("2 of 2 answered"));
  // On a busy machine, even rank 0's first stacks come after the answer.
  for (int tries = 0; tries < 300 && std::ranges::none_of(files_in(path("out"), ".pickle"), has_stacks); ++tries)
    usleep(100'000);
  const Trace trace = trace_of({path("out")});
  kill(job.pid(), SIGTERM);
  const Outcome outcome = job.wait();
  SCOPED_TRACE(outcome.errors);
  EXPECT_EQ(outcome.status, -SIGTERM);
  // Each of the two ranks says it at most once, however often it dumps.
  size_t warnings = 0;
  for (size_t at = 0; (at = outcome.errors.find("saved without stacks", at + 1)) != std::string::npos;) ++warnings;
  EXPECT_LE(warnings, 2);

  EXPECT_EQ(trace.of("collective").size(), 11);
  for (const Event& each : trace.of("collective")) {
    EXPECT_EQ(each.args.count("stack"), each.process == "rank 0" ? 1 : 0);
    EXPECT_EQ(each.unfinished(), each.number("sequence") == 6);
  }
}

// An import on our thread can make the job's own import of the same modules fail.
TEST_F(RecordedJob, ADumpGivesStacksAndImportsNothing) {
  Program job = record_gloo({"--flight"}, "watch_imports", 1);
  ASSERT_TRUE(job.says("rank 0 waits for a dump"));
  for (int tries = 0; tries < 20 && std::ranges::count_if(files_in(path("out"), ".pickle"), has_stacks) < 2; ++tries)
    run_warptape({"dump", path("out")});
  EXPECT_EQ(std::ranges::count_if(files_in(path("out"), ".pickle"), has_stacks), 2);
  static_cast<void>(put("meeting.go", ""));
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_THAT(outcome.errors, testing::Not(HasSubstr("imported meanwhile")));
}

TEST_F(RecordedJob, GloosHighestRankIsNamedIfItMakesNoCollectiveAtAll) {
  const Program job = record_gloo({"--flight", "--timeout", "2s"}, "sleep", 0);
  ASSERT_TRUE(job.says("rank 0: no Gloo collective has progressed"));
  run_warptape({"dump", path("out")});
  EXPECT_THAT(run_warptape({"diagnose", path("out")}).output,
              HasSubstr("hang: rank 1 of 2\n\nrank 1 never arrived at all_reduce number 1"));
  kill(job.pid(), SIGTERM);
  EXPECT_TRUE(job.says("next: "));
}

TEST_F(RecordedJob, AGroupThatGivesNoEntriesIsReported) {
  const Outcome outcome = record({"--flight", "--", "env", "TORCH_FR_BUFFER_SIZE=0", prefix_ + "/bin/python",
                                  "collectors/torch_job.py", path("meeting"), "finish", "1"})
                              .wait();
  EXPECT_EQ(outcome.status, 0);
  for (const std::string rank : {"rank 0", "rank 1"})
    EXPECT_THAT(outcome.errors, HasSubstr(rank + " has a PyTorch process group, but PyTorch gave NO FLIGHT ENTRIES"));
}

TEST_F(RecordedJob, GlooThatIdlesAfterItsSendsIsNotDumped) {
  const Outcome outcome = record_gloo({"--timeout", "2s"}, "idle", 3).wait();
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_THAT(outcome.errors, testing::Not(HasSubstr("has progressed")));
  EXPECT_EQ(run_warptape({"diagnose", path("out")}).status, 0);
}

TEST_F(RecordedJob, UccGivesEachPostAnEntry) {
  const Outcome linked = Program({"g++", build_ucc_job(), "-Wl,--allow-shlib-undefined", "-o", path("job")}).wait();
  ASSERT_EQ(linked.status, 0) << linked.errors;
  const Outcome outcome = record({"--", path("job")}).wait();
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  const Trace trace = trace_of({path("out")});
  EXPECT_THAT(trace.problems, testing::IsEmpty());
  std::map<std::string, std::string> sizes;
  std::set<std::string> groups;
  for (const Event& each : trace.of("collective")) {
    EXPECT_EQ(each.args.at("state"), "completed");
    groups.insert(each.args.at("group"));
    sizes[each.process + " " + each.name] = each.args.at("input_sizes") + each.args.at("output_sizes");
  }
  EXPECT_EQ(groups.size(), 1);
  EXPECT_EQ(sizes, (decltype(sizes){{"rank 0 all_reduce", "[[256]][[256]]"},
                                    {"rank 1 all_reduce", "[[256]][[256]]"},
                                    {"rank 0 gatherv", "[[3]][[8]]"},
                                    {"rank 1 gatherv", "[[5]][]"},
                                    {"rank 0 recv 0<-1", "[[7]][[7]]"},
                                    {"rank 1 send 1->0", "[[7]][[7]]"},
                                    {"rank 0 broadcast", "[[9]][[9]]"},
                                    {"rank 1 broadcast", "[[9]][[9]]"},
                                    {"rank 0 barrier", "[][]"},
                                    {"rank 1 barrier", "[][]"}}));
  ASSERT_EQ(trace.named("all_reduce").size(), 40);
  EXPECT_GE(trace.named("gatherv").back().start - trace.named("all_reduce").back().end, 100'000'000);
  EXPECT_THAT(trace.numbers("barrier", "sequence"), testing::ElementsAre(23, 23));
}

// Python loads it as MPI loads its components: outside the global scope.
TEST_F(RecordedJob, UccThatIsLoadedLateDumpsWhenARankSkipsACollective) {
  Program job = record({"--flight", "--timeout", "1s", "--", prefix_ + "/bin/python", "-c",
                        "import ctypes, sys; ctypes.CDLL(sys.argv[1]).main(2, None)", build_ucc_job()});
  EXPECT_TRUE(job.says("rank 0: barrier number 23 of group"));
  kill(job.pid(), SIGTERM);
  job.wait();
  const Trace trace = trace_of({path("out")});
  EXPECT_EQ(trace.named("all_reduce").size(), 40);
  EXPECT_TRUE(trace.only("barrier").unfinished());
}

/// It has PyTorch's names and types, and makes a group of the back end in its first argument. That one's recorder
/// gives the JSON in the second, or blocks if a third is given. It ends once the entries have been looked at and
/// judged.
constexpr const char* kTorchStandIn = R"(
#include <pthread.h>
#include <unistd.h>
#include <atomic>
#include <string>
static char** arguments;
static std::atomic<int> looks_since_entries{-1};
namespace c10d {
bool recordsFlightRecorderNatively(const std::string&) { return false; }
std::string dump_fr_trace(bool, bool, bool, const std::string& backend) {
  const bool has_entries = backend == arguments[1] && std::string(arguments[2]).find("op_id") != std::string::npos;
  return has_entries ? "\x80\x02}U\x0eprofiling_nameNs." : "\x80\x02}.";
}
std::string dump_fr_trace_json(bool with_entries, bool, const std::string& backend) {
  if (backend != arguments[1]) return "{}";
  if (with_entries || looks_since_entries >= 0) ++looks_since_entries;
  while (with_entries && arguments[3] != nullptr) pause();
  return arguments[2];
}
std::string dump_nccl_trace(bool, bool, bool) { return dump_fr_trace(true, false, false, "nccl"); }
std::string dump_nccl_trace_json(bool with_entries, bool) { return dump_fr_trace_json(with_entries, false, "nccl"); }
}
int main(int, char** words) {
  arguments = words;
  if (std::string(words[1]) == "nccl") pthread_setname_np(pthread_self(), "pt_nccl_watchdg");
  else c10d::recordsFlightRecorderNatively(words[1]);
  for (int tries = 0; tries < 3000 && looks_since_entries < 3; ++tries) usleep(10000);
  return looks_since_entries < 3;
}
)";

class TorchNcclRecorder : public InputTest {
 protected:
  struct Entry {
    std::string name;
    int collectives;
    int transfers = 0;
    std::string state = "scheduled";
    bool is_retired = false;
  };
  static Entry done(std::string name, int collectives, int transfers = 0) {
    return {std::move(name), collectives, transfers, "completed", true};
  }

  void SetUp() override {
    if (dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != nullptr)
      GTEST_SKIP() << "a sanitized collector cannot be loaded into a plain program";
    const Outcome built = Program({"sh", "-c", R"(g++ -fPIC -shared "$0" -o "$1" && g++ "$1" -o "$2")",
                                   put("torch.cpp", kTorchStandIn), path("libtorch_cpu.so"), path("job")})
                              .wait();
    ASSERT_EQ(built.status, 0) << built.errors;
  }

  /// `counts` are the last enqueued and the last completed.
  std::vector<std::string> job(const std::string& backend, const std::vector<Entry>& entries,
                               std::pair<int, int> counts) const {
    nlohmann::json dump;
    dump["pg_status"]["0"] = {{"last_enqueued_collective", std::to_string(counts.first)},
                              {"last_completed_collective", std::to_string(counts.second)}};
    int made = 0;
    for (const Entry& each : entries) {
      ++made;
      dump["entries"].push_back({{"pg_id", 0},
                                 {"op_id", made},
                                 {"time_created_ns", made},
                                 {"profiling_name", backend + ":" + each.name},
                                 {"collective_seq_id", each.collectives},
                                 {"p2p_seq_id", each.transfers},
                                 {"is_p2p", each.name == "send"},
                                 {"state", each.state},
                                 {"retired", each.is_retired}});
    }
    return {programs() / "warptape",
            "record",
            "--flight",
            "--timeout",
            "200ms",
            "-o",
            path("out"),
            "--",
            path("job"),
            backend,
            dump.dump()};
  }

  bool stalls(const std::string& backend, const std::vector<Entry>& entries, std::pair<int, int> counts) const {
    const Outcome outcome = Program(job(backend, entries, counts), {"WARPTAPE_BLACK_BOX=off"}).wait();
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return outcome.errors.find(kStall) != std::string::npos;
  }

  static constexpr const char* kStall = "rank 0: no NCCL collective has progressed in 200 ms";
};

TEST_F(TorchNcclRecorder, EachBackEndsHangIsNoticedAndSaved) {
  for (const std::string backend : {"nccl", "nccl2", "nccl-lazy"}) {
    EXPECT_TRUE(stalls(backend, {done("all_reduce", 1), {"all_reduce", 2}}, {2, 1})) << backend;
    const auto pickles = files_in(path("out"), ".pickle");
    ASSERT_EQ(pickles.size(), 1) << backend;
    EXPECT_THAT(std::string(pickles.front()), testing::EndsWith("_rank0.nccl.pickle"));
    std::filesystem::remove_all(path("out"));
  }
}

TEST_F(TorchNcclRecorder, AHungSendOrBatchIsNoticedWhenTheCountsAreEqual) {
  EXPECT_TRUE(stalls("nccl", {done("all_reduce", 1), {"send", 1, 1}}, {1, 1}));
  EXPECT_TRUE(stalls("nccl", {done("all_reduce", 1), {"send", 1, 1}, {"coalesced", 1, 1}}, {1, 1}));
}

TEST_F(TorchNcclRecorder, WhatAnIdleJobLeavesUnfinishedIsNoStall) {
  EXPECT_FALSE(stalls("nccl", {{"send", 0, 1}, done("coalesced", 0, 1)}, {1, 1})) << "a batch's member";
  EXPECT_FALSE(stalls("nccl", {done("send", 0, 1), {"send", 0, 2}}, {1, 1})) << "captured into a graph";
  EXPECT_FALSE(stalls("nccl", {done("all_reduce", 2), done("send", 2, 1)}, {1, 2})) << "ended out of order";
  EXPECT_FALSE(stalls("nccl2", {done("all_reduce", 1), {"send", 1, 1, "scheduled", true}}, {1, 0})) << "only issued";
  EXPECT_FALSE(stalls("nccl2", {{"all_reduce", 1}, done("all_reduce", 2)}, {1, 1})) << "raised an error";
}

TEST_F(TorchNcclRecorder, AHangIsNoticedWhileCudaIsBlocked) {
  std::vector<std::string> words = job("nccl", {{"all_reduce", 1}}, {1, -1});
  words.emplace_back("block");
  Program running(words, {"WARPTAPE_BLACK_BOX=off"});
  EXPECT_TRUE(running.says(kStall));
  kill(running.pid(), SIGTERM);
  running.wait();
}

TEST_F(TorchNcclRecorder, OneThatStaysEmptyIsReported) {
  EXPECT_THAT(Program(job("nccl2", {}, {-1, -1}), {"WARPTAPE_BLACK_BOX=off"}).wait().errors,
              HasSubstr("rank 0 has a PyTorch process group, but PyTorch gave NO NCCL FLIGHT ENTRIES"));
}

}  // namespace
}  // namespace warptape::test
