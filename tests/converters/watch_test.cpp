// `warptape watch`, on sessions of this process and on simulated ranks. failing_jobs_test.cpp has real jobs.
#include <thread>

#include "capture/process_report.hpp"
#include "diagnosis/diagnosis.hpp"
#include "launcher/diagnosis_input.hpp"
#include "launcher/watch/usual_pause.hpp"
#include "readers/live_folders.hpp"
#include "support/crash_fixture.hpp"
#include "support/inputs.hpp"
#include "support/property.hpp"
#include "support/simulated_ranks.hpp"
#include "support/watched_job.hpp"

namespace warptape::test {
namespace {

using WatchCommand = InputTest;

/// Calls `step` every 20 ms, for as long as it lives.
template <class Step>
std::jthread repeating(Step step) {
  return std::jthread([step](const std::stop_token& stop) mutable {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(20))) step();
  });
}

TEST_F(WatchCommand, ASessionBeatsOnlyOnRequestAndLeavesNoHeartbeat) {
  TestSession session;
  const Group group = session.group("world", {0}, 0);
  {
    const std::jthread job = repeating([&] {
      const Collective barrier = session.collective("barrier", group, {}, {});
      barrier.mark_completed();
    });
    EXPECT_THAT(files_in(session.folder(), ".beat"), testing::IsEmpty());
    const Outcome outcome = run_warptape({"watch", "--once", "--json", session.folder()});
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_EQ(nlohmann::json::parse(outcome.output).at("groups").at(0).at("group"), "world");
    EXPECT_THAT(files_in(session.folder(), ".beat"), testing::SizeIs(1));
  }
  session.close();
  EXPECT_THAT(files_in(session.folder(), ".beat"), testing::IsEmpty());
}

TEST_F(WatchCommand, ItShowsWhoLagsAndKeepsNamesAsText) {
  const std::string name = "a\"b\\c\n\x1b";
  SimulatedRanks ranks(path(), 4, name);
  const std::jthread job = repeating([&, step = u64{0}]() mutable {
    ++step;
    ranks.beat([&](int rank) { return capture::Progress{step, {{name, step + (rank == 2 ? 0 : 5000)}}}; });
  });
  const Outcome outcome = run_warptape({"watch", "--once", path(), "--metrics", path("job.prom")});
  EXPECT_THAT(outcome.output, testing::ContainsRegex(
                                  "4 ranks.*\n  group a\"b.c[?][?]: [0-9]+ calls, [0-9.]+ a second; behind: rank 2\n"));
  EXPECT_THAT(read_file(path("job.prom")),
              testing::HasSubstr(R"(warptape_group_laggards{job_id="a\"b\\c??",group="a\"b\\c??"} 1)"));
}

TEST_F(WatchCommand, ARankThatFallsSilentIsASuspectAndRunsNoHook) {
  SimulatedRanks ranks(path(), 3);
  std::atomic<bool> is_cut_off = false;
  const std::jthread job = repeating([&, step = u64{0}]() mutable {
    ++step;
    ranks.beat([&](int rank) {
      return rank == 1 && is_cut_off ? std::nullopt : std::optional(capture::Progress{step, {{"g", step}}});
    });
  });
  Program watch({programs() / "warptape", "watch", "--json", path(), "--on-verdict", "echo the hook ran"});
  ASSERT_TRUE(watch.says("healthy"));
  is_cut_off = true;
  EXPECT_TRUE(watch.says(R"("suspects":[1])"));
  EXPECT_THAT(watch.kill().errors, testing::Not(testing::HasSubstr("the hook ran")));
}

TEST_F(WatchCommand, TheFilesOfARunThatDiedEarlierRunNoHook) {
  const CrashFixture fixture;
  const auto earlier = fixture.start("hang", 1);
  ASSERT_TRUE(earlier->says("planted"));
  earlier->kill();
  Program watch({programs() / "warptape", "watch", fixture.captures.path, "--on-verdict", "echo the hook ran"});
  ASSERT_TRUE(watch.says("watching"));
  const Session next(settings_for(Backend::cpu, fixture.captures.path));
  ASSERT_TRUE(watch.says("1 rank, last progress"));
  const Outcome outcome = watch.kill();
  EXPECT_THAT(outcome.output + outcome.errors, testing::Not(testing::ContainsRegex("dead|the hook ran")));
}

TEST_F(WatchCommand, ARunThatFailsBetweenTwoSearchesGetsItsVerdict) {
  const auto put_failure = [&](const std::string& job, int64_t time) {
    put(job + "_rank0.process.jsonl",
        line_of(capture::ReportedProcess{.job = job, .pid = 7, .start_ticks = 1, .time = time}) +
            line_of(
                capture::ProcessEvent{.event = capture::ProcessEvent::Kind::exception, .time = time + 1, .type = job}));
  };
  put_failure("OldError", 1'800'000'000'000'000'000);
  const Program watch(
      {programs() / "warptape", "watch", path(), "--on-verdict", "cat >>" + path("hook") + "; echo the hook ran"});
  ASSERT_TRUE(watch.says("watching"));
  put_failure("NewError", 1'800'000'900'000'000'000);
  ASSERT_TRUE(watch.says("the hook ran"));
  EXPECT_THAT(read_file(path("hook")), testing::HasSubstr("rank 0 raised NewError"));
}

TEST_F(WatchCommand, AJobThatHasMadeNoCollectiveYetGetsNoVerdict) {
  SimulatedRanks ranks(path(), 2);
  std::atomic<bool> was_asked = false;
  std::atomic<int> beats_since = 0;
  const std::jthread job = repeating([&, step = u64{0}]() mutable {
    if (ranks.answer() != 0) was_asked = true;
    if (was_asked && ++beats_since > 100) ++step;
    ranks.beat([&](int /*rank*/) { return capture::Progress{step, {{"g", step}}}; });
  });
  Program watch({programs() / "warptape", "watch", path()});
  ASSERT_TRUE(watch.says("healthy"));
  for (int tries = 0; tries < 3000 && beats_since < 200; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_TRUE(was_asked);
  EXPECT_THAT(watch.kill().output, testing::Not(testing::HasSubstr("inconclusive")));
}

TEST_F(WatchCommand, AJobThatEndedBeforeItStartedHasEnded) {
  std::filesystem::copy("samples/flight/nccl_chain/pickle", path());
  const Outcome outcome = run_warptape({"watch", "--once", "--json", path(), "--metrics", path("job.prom")});
  EXPECT_EQ(nlohmann::json::parse(outcome.output).at("ended"), true);
  EXPECT_THAT(read_file(path("job.prom")), testing::ContainsRegex("warptape_ended\\{.*\\} 1\n# HELP warptape_ranks"));
}

TEST_F(WatchCommand, TheNewestCollectivesNameTheCulpritOfAHang) {
  constexpr uint64_t kNewest = 16;
  int hangs = 0;
  for (uint64_t seed = 0; hangs < 12; ++seed) {
    const simulator::Case job = simulator::random_case(seed);
    if (job.fault != simulator::Fault::host_stops && job.fault != simulator::Fault::wrong_operation) continue;
    const std::string folder = path(std::to_string(++hangs));
    std::filesystem::create_directory(folder);
    const simulator::Answer answer = WatchedJob::write(folder, job);
    model::Texts texts;
    const timeline::Timeline timeline = launcher::open_for_diagnosis({folder}, texts, kNewest);
    for (size_t index = 0; index < timeline.source_count(); ++index) {
      uint64_t before_unfinished = 0;
      bool has_unfinished = false;
      timeline.source(index).log.for_each([&](const model::Collective& record, std::string_view /*own_details*/) {
        has_unfinished = has_unfinished || record.unfinished;
        before_unfinished += has_unfinished ? 0 : 1;
      });
      EXPECT_LE(before_unfinished, kNewest);
    }
    EXPECT_THAT(diagnosis::diagnose(timeline, {}).culprits, testing::ElementsAreArray(answer.culprits))
        << answer.description;
  }
}

TEST_F(WatchCommand, AWrongFolderOrFileIsRefused) {
  EXPECT_EQ(run_warptape({"watch", "--once", path("none")}).status, 2);
  EXPECT_EQ(run_warptape({"watch", path(), "--metrics", put("dump_0", "evidence")}).status, 2);
  EXPECT_EQ(read_file(path("dump_0")), "evidence");
  EXPECT_THAT(run_warptape({"watch", "--once", path()}).output, testing::HasSubstr("no rank is running"));
}

TEST_F(WatchCommand, TheSlurmRecipeSubmitsAgainWithoutTheBadNodes) {
  for (const char* name : {"sbatch", "scancel"})
    std::filesystem::permissions(put(name, "#!/bin/sh\necho \"${0##*/} $* ${TRIES-}\"\n"),
                                 std::filesystem::perms::owner_all);
  const auto resubmit = [&](const std::string& verdict, const std::string& tries) {
    return Program({"sh", "-c", R"(PATH=$1:$PATH bash ../examples/watch/job.sbatch resubmit <"$2")", "sh", path(),
                    put("verdict", verdict)},
                   {"SLURM_JOB_ID=7", "EXCLUDED=a", "TRIES=" + tries})
        .wait()
        .output;
  };
  EXPECT_EQ(resubmit(R"({"slurm_exclude": "b,c"})", "1"),
            "sbatch --dependency=afterany:7 --exclude=a,b,c job.sbatch 2\nscancel 7 1\n");
  EXPECT_THAT(resubmit(R"({"slurm_exclude": ""})", "1"), testing::HasSubstr("--exclude=a job.sbatch"));
  EXPECT_EQ(resubmit(R"({"slurm_exclude": "b"})", "3"), "scancel 7 3\n");
}

TEST_F(WatchCommand, AFolderIsReadAgainIfADumpWentMeanwhile) {
  put("rank0.dump2.wtape", "");
  put("rank0.dump3.wtape", "");
  int reads = 0;
  readers::read_live_folders({path()}, [&] {
    std::filesystem::remove(path(++reads == 1 ? "rank0.dump2.wtape" : "rank0.dump3.wtape"));
    if (reads == 1) throw std::runtime_error("it has gone");
  });
  EXPECT_EQ(reads, 3);

  const auto fail = [&] { throw std::runtime_error(std::to_string(++reads)); };
  EXPECT_THAT([&] { readers::read_live_folders({path()}, fail); }, testing::ThrowsMessage<std::runtime_error>("4"));
}

TEST(UsualPause, ThoseOfAJobsStartAreForgottenAndThoseOfItsStepsAreNot) {
  launcher::UsualPause usual;
  const auto add = [&](std::initializer_list<double> pauses) {
    for (const double pause : pauses) usual.add(launcher::Seconds(pause), launcher::Seconds(1));
    return usual.length().count();
  };
  EXPECT_EQ(add({9, 7, 1, 8, 1, 1}), 7);
  EXPECT_EQ(add({1, 1, 1}), 1);
  EXPECT_EQ(add({30, 1, 1, 1, 1, 1, 30}), 1);
  EXPECT_EQ(add({30, 1, 1, 1, 1, 1}), 30);
}

TEST(Heartbeats, OneAlwaysFitsAndIsReadBackOrNotAtAllIfItIsDamaged) {
  EXPECT_TRUE(holds([] {
    capture::Heartbeat heartbeat{*rc::gen::arbitrary<u64>(), 2, 3, {4, {}}};
    for (int group = any_between(0, 80); group > 0; --group)
      heartbeat.progress.groups.push_back({std::to_string(group) + std::string(any_between(0, 90), '\x01'), 5});
    std::string line = line_of(heartbeat);
    const capture::Heartbeat read =
        capture::parse_heartbeat(line + "the rest of a longer one\n").value_or(capture::Heartbeat());
    RC_ASSERT(read.number == heartbeat.number && read.progress.changes == 4U);
    RC_ASSERT(read.progress.groups.empty() == heartbeat.progress.groups.empty());
    RC_ASSERT(!capture::parse_heartbeat(line.substr(0, any_between<size_t>(0, line.size() - 1))));
    line[any_between<size_t>(0, line.size() - 1)] = *rc::gen::arbitrary<char>();
    static_cast<void>(capture::parse_heartbeat(line));
  }));
}

}  // namespace
}  // namespace warptape::test
