#include "converters/diagnose_fixture.hpp"
#include "simulator/simulator.hpp"

namespace warptape::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

TEST_F(Diagnose, RealJobsGetTheirCulpritsFromPickleAndJson) {
  const std::map<std::string, std::string> answers = {
      {"nccl_healthy", "healthy []"},       {"nccl_ddp_with_kineto", "healthy []"},
      {"nccl_missing_rank", "hang [2]"},    {"nccl_chain", "hang [3]"},
      {"nccl_op_mismatch", "mismatch [3]"}, {"nccl_size_mismatch", "mismatch [1]"},
      {"nccl_straggler", "straggler [1]"},  {"gloo_healthy", "healthy []"},
      {"gloo_missing_rank", "hang [1]"}};
  for (const auto& [job, answer] : answers) {
    for (const char* form : {"/pickle", "/json", ""})
      EXPECT_EQ(answer_in(diagnosis_of({"samples/flight/" + job + form})), answer) << job << form;
  }
}

TEST_F(Diagnose, SimulatedJobsGetTheirCulprits) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    const std::string folder = std::to_string(seed);
    const simulator::Case job = simulator::random_case(seed);
    const simulator::Answer answer = simulator::run(job, [&](int rank, std::string_view dump) {
      put(folder + "/rank_" + std::to_string(rank), std::string(dump));
    });
    const json diagnosis = diagnosis_of({path(folder)});
    const std::string found = answer_in(diagnosis);
    // Dumps that do not say when they were made may show neither that a job is well, nor that it has stopped.
    if (job.mid_run && found == "inconclusive []") continue;
    if (job.fault == simulator::Fault::dies && !job.timing && found == "inconclusive []") {
      EXPECT_EQ(diagnosis.at("suspects"), json(answer.culprits)) << answer.description;
    } else {
      EXPECT_EQ(found, answer.verdict + ' ' + json(answer.culprits).dump()) << answer.description;
    }
  }
}

TEST_F(Diagnose, SimulatedRecordedJobsGetTheirCulprits) {
  for (uint64_t seed = 0; seed < 14; ++seed) {
    const std::string folder = std::to_string(seed);
    const simulator::Answer answer =
        simulator::run_recorded(seed, [&](const std::string& name, std::string_view bytes) {
          put(std::filesystem::path(folder) / name, std::string(bytes));
        });
    EXPECT_EQ(answer_in(diagnosis_of({path(folder)})), answer.verdict + ' ' + json(answer.culprits).dump())
        << answer.description;
  }
}

TEST_F(Diagnose, TextLeadsWithTheVerdictAndGivesTheLine) {
  const std::string text = run_warptape({"diagnose", "samples/flight/nccl_chain/pickle"}).output;
  EXPECT_THAT(text, testing::StartsWith("hang: rank 3 of 4\n"));
  EXPECT_THAT(text, testing::ContainsRegex("called from .*\\.py:[0-9]+"));
  EXPECT_THAT(text, HasSubstr("not at fault: ranks 0-2"));
}

TEST_F(Diagnose, AStragglerHasItsLatenessAndCost) {
  const json finding = diagnosis_of({"samples/flight/nccl_straggler"}).at("findings").at(0);
  EXPECT_NEAR(finding.at("late_ns").get<double>(), 80e6, 8e6);
  EXPECT_NEAR(finding.at("times").get<double>(), 20, 1);
  EXPECT_NEAR(finding.at("cost_ns").get<double>(), 20 * 80e6, 2 * 80e6);
}

TEST_F(Diagnose, ACycleIsShownWithoutItsBystanders) {
  put_job({{stuck("01")}, {stuck("12")}, {stuck("02")}, {stuck("0")}});
  const json finding = expect_answer("hang [0,1,2]");
  EXPECT_EQ(finding.at("kind"), "deadlock");
  EXPECT_THAT(finding.at("cycle"), testing::SizeIs(3));
}

TEST_F(Diagnose, TwoSendsThatFaceEachOtherAreADeadlock) {
  put_job({{stuck("0", "send 0->1")}, {stuck("0", "send 1->0")}, {}});
  EXPECT_EQ(expect_answer("hang [0,1]").at("kind"), "deadlock");
}

TEST_F(Diagnose, APipelineWaitsForItsFirstStage) {
  put_job({{}, {stuck("0", "recv 1<-0")}, {stuck("0", "recv 2<-1")}, {stuck("0", "recv 3<-2")}});
  expect_answer("hang [0]");
}

TEST_F(Diagnose, IndependentCulpritsAreAllNamed) {
  put_job({{stuck("01")}, {}, {}, {stuck("23")}});
  expect_answer("hang [1,2]");
}

TEST_F(Diagnose, ARankThatNeverFinishesWhatItsPeersDidIsAtFault) {
  put_job({{{}, stuck("0")}, {stuck("0")}, {{}, stuck("0")}});
  EXPECT_EQ(expect_answer("hang [1]").at("kind"), "never_finished");
}

TEST_F(Diagnose, AnAbsentDumpIsAtFaultOnlyIfNobodyElseIsAndAnEmptyOneIsSuspect) {
  put_job({{stuck("0")}, {stuck("0")}, {stuck("0")}, {stuck("0")}});
  std::filesystem::remove(path("job/rank_2"));
  EXPECT_EQ(expect_answer("hang [2]").at("kind"), "no_dump");
  put("job/rank_2", "");
  expect_answer("inconclusive []");
  EXPECT_EQ(diagnosis_of({path()}).at("suspects").dump(), "[2]");

  put_job({{stuck("0")}, {}, {stuck("0")}, {stuck("0")}});
  std::filesystem::remove(path("job/rank_2"));
  expect_answer("hang [1]");
}

TEST_F(Diagnose, ARankWithNoDumpIsOnlyASuspectUntilSomethingShowsThatTheJobStopped) {
  put_job({{stuck("0")}, {stuck("0")}, {stuck("0")}});
  std::filesystem::remove(path("job/rank_2"));
  EXPECT_THAT(expect_answer("hang [2]").dump(), testing::Not(HasSubstr("dump it again")));
  for (const char* name : {"job/rank_0", "job/rank_1"}) {
    json dump = json::parse(read_file(path(name)));
    dump["entries"].back().update({{"state", "scheduled"}, {"retired", false}});
    put(name, dump.dump());
  }
  EXPECT_THAT(expect_answer("inconclusive []").dump(), HasSubstr("dump it again"));
  EXPECT_EQ(diagnosis_of({path()}).at("suspects").dump(), "[2]");
}

TEST_F(Diagnose, TheMinorityOfAMismatchIsAtFault) {
  put_job({{{}}, {{}}, {{.dtype = "Half"}}});
  json finding = expect_answer("mismatch [2]");
  EXPECT_EQ(finding.at("differs_in"), "dtype");
  EXPECT_THAT(finding.at("summary").get<std::string>(), HasSubstr("it completed"));

  const Made other{.name = "broadcast"};
  put_job({{other, {}}, {{}, other}, {{}, other}});
  EXPECT_EQ(expect_answer("mismatch [0]").at("differs_in"), "order");
}

TEST_F(Diagnose, OfTwoRanksTheOneThatBreaksTheJobsHabitIsAtFault) {
  put_job({{stuck("0")}, {{.state = "started", .size = 32}}});
  EXPECT_EQ(expect_answer("mismatch [1]").at("differs_in"), "size");

  const Made send{.name = "send 0->1"};
  const Made receive{.name = "recv 1<-0"};
  put_job({{send, send, {.name = send.name, .size = 8}}, {receive, receive, receive}});
  expect_answer("mismatch [0]");
}

TEST_F(Diagnose, TooLittleEvidenceNamesNobodyAndSaysWhatToSet) {
  put("rank_0", R"({"version": "2.10", "pg_config": {}, "entries": []})");
  EXPECT_THAT(expect_answer("inconclusive []").at("advice").get<std::string>(), HasSubstr("TORCH_FR_BUFFER_SIZE"));
  std::filesystem::remove(path("rank_0"));

  const Made queued{.state = "scheduled"};
  put_job({{queued}, {queued}});
  EXPECT_THAT(expect_answer("inconclusive []").at("advice").get<std::string>(), HasSubstr("TORCH_NCCL_ENABLE_TIMING"));
}

TEST_F(Diagnose, RestartsAreKeptApart) {
  put_job({{stuck("0")}, {}, {stuck("0")}}, "first");
  put_job({{stuck("0")}, {stuck("0")}, {}}, "second", kEpoch + 3600 * kSecond);
  expect_answer("hang [2]");
  EXPECT_EQ(answer_in(diagnosis_of({path(), "--attempt", "0"})), "hang [1]");
  EXPECT_EQ(run_warptape({"diagnose", path(), "--attempt", "2"}).status, 2);

  // The second attempt's rank 2 died, and left the first's file in place.
  std::filesystem::rename(path("first/rank_2"), path("second/rank_2"));
  EXPECT_EQ(diagnosis_of({path("second")}).at("findings").at(0).at("kind"), "no_dump");
}

TEST_F(Diagnose, LaunchesUnderOneNameAreKeptApart) {
  for (const std::string job : {"42", ""}) {
    const auto origins = [&](int first_pid) {
      json all;
      for (int pid = first_pid; pid < first_pid + 4; ++pid)
        all.push_back({{"job", job}, {"host", "a"}, {"pid", pid}, {"start_ticks", 7}});
      return all;
    };
    put_job({{stuck("0")}, {}, {stuck("0")}, {stuck("0")}}, job + "_/first", kEpoch, origins(10));
    put_job({{stuck("0")}, {stuck("0")}, {}}, job + "_/second", kEpoch + kSecond, origins(20));
    const json found = diagnosis_of({path(job + "_")});
    EXPECT_EQ(answer_in(found), "hang [2]");
    EXPECT_EQ(found.at("ranks"), 3);
    EXPECT_THAT(found.at("findings").back().dump(), HasSubstr("other jobs or launches"));
  }
}

TEST_F(Diagnose, ARankWhoseOnlyPeerLeftNoDumpIsNotCleared) {
  put_job({{stuck("01")}, {}, {stuck("23")}, {{.group = "23"}}, {stuck("0")}});
  json dump = json::parse(read_file(path("job/rank_0")));
  dump["pg_config"]["03"] = {{"ranks", "[0, 3]"}};
  put("job/rank_0", dump.dump());
  std::filesystem::remove(path("job/rank_3"));
  const json found = diagnosis_of({path()});
  EXPECT_EQ(answer_in(found), "hang [1]");
  EXPECT_EQ(found.at("victims").dump(), "[0,4]");
  EXPECT_THAT(found.at("findings").dump(), HasSubstr("waiting only for ranks with no dump: rank 2"));
}

TEST_F(Diagnose, AStaleDumpIsLeftOutAlsoWhenTheRingsHaveWrapped) {
  const auto wrap = [&](const std::string& file) {
    json dump = json::parse(read_file(path(file)));
    dump.at("entries").erase(0);
    put(file, dump.dump());
  };
  put_job({{}, {stuck("0")}, {}}, "old");
  const std::vector<Made> further(20);
  put_job({further, further, further}, "job", kEpoch + 30 * kSecond);
  std::filesystem::rename(path("old/rank_1"), path("job/rank_1"));
  for (const char* file : {"job/rank_0", "job/rank_1", "job/rank_2"}) wrap(file);
  EXPECT_EQ(answer_in(diagnosis_of({path("job")})), "healthy []");
}

TEST_F(Diagnose, EachHostOfEachAttemptMayHaveAFolder) {
  put_job({{stuck("0")}, {}, {stuck("0")}}, "0");
  put_job({{stuck("0")}, {stuck("0")}, {}}, "1", kEpoch + 120 * kSecond);
  for (const std::string attempt : {"0", "1"}) {
    put(attempt + "/other host/rank_2", read_file(path(attempt + "/rank_2")));
    std::filesystem::remove(path(attempt + "/rank_2"));
  }
  EXPECT_EQ(expect_answer("hang [2]").at("kind"), "never_arrived");
  EXPECT_EQ(answer_in(diagnosis_of({path(), "--attempt", "0"})), "hang [1]");
}

TEST_F(Diagnose, TheCollectiveThatIsNamedIsTheFirstThatTheCulpritMissed) {
  put_job({{stuck("0")}, {stuck("12")}, {}});
  EXPECT_EQ(expect_answer("hang [2]").at("collective").at("group"), "12");
}

TEST_F(Diagnose, AReceiveThatWasPostedAheadIsNoHang) {
  const std::vector<Made> calls(300);
  put_job({calls, calls});
  json dump = json::parse(read_file(path("job/rank_0")));
  json receive = dump.at("entries").at(0);
  receive.update({{"is_p2p", true},
                  {"p2p_seq_id", 1},
                  {"profiling_name", "nccl:recv 0<-1"},
                  {"state", "started"},
                  {"retired", false}});
  dump.at("entries").insert(dump.at("entries").begin() + 1, receive);
  int id = 0;
  for (json& entry : dump.at("entries")) entry["record_id"] = id++;
  put("job/rank_0", dump.dump());
  EXPECT_THAT(expect_answer("healthy []").at("summary").get<std::string>(), HasSubstr("rank 1 had yet to make it"));
}

TEST_F(Diagnose, GlooThatWasDumpedAfterItsTimeoutIsNotCalledHealthy) {
  for (const auto& file : files_in("samples/flight/gloo_missing_rank/json")) {
    json dump = json::parse(read_file(file));
    for (json& entry : dump.at("entries")) entry["retired"] = true;
    put(file.filename(), dump.dump());
  }
  EXPECT_THAT(expect_answer("inconclusive []").at("summary").get<std::string>(),
              HasSubstr("rank 1 never made all_reduce number 7"));
}

TEST_F(Diagnose, DumpsThatHaveLostTheirRanksBlameNobody) {
  put_job({{stuck("0")}, {}});
  std::filesystem::rename(path("job/rank_0"), path("job/b"));
  std::filesystem::rename(path("job/rank_1"), path("job/a"));
  EXPECT_THAT(expect_answer("inconclusive []").at("advice").get<std::string>(), HasSubstr("restore the names"));
}

TEST_F(Diagnose, EachSideOfAMismatchIsGivenItsOwnCall) {
  put_job({{{}}, {{.size = 5}}, {{}}, {{.name = "broadcast"}}, {{}}});
  const std::string summary = expect_answer("mismatch [1,3]").at("summary");
  EXPECT_THAT(summary,
              testing::AllOf(HasSubstr("rank 1 called all_reduce of 5"), HasSubstr("rank 3 called broadcast")));
}

TEST_F(Diagnose, AnExchangeAtStartUpHidesNoStraggler) {
  for (const auto& file : files_in("samples/flight/nccl_straggler/json")) {
    json dump = json::parse(read_file(file));
    const int rank = file.stem().string().back() - '0';
    json transfer = dump.at("entries").at(0);
    transfer.update({{"is_p2p", true},
                     {"p2p_seq_id", 1},
                     {"record_id", 0},
                     {"profiling_name", (rank % 2 == 0 ? "nccl:send " : "nccl:recv ") + std::to_string(rank) +
                                            (rank % 2 == 0 ? "->" : "<-") + std::to_string(rank ^ 1)}});
    for (json& entry : dump.at("entries")) entry["record_id"] = entry.at("record_id").get<int>() + 1;
    dump.at("entries").insert(dump.at("entries").begin(), transfer);
    put(file.filename(), dump.dump());
  }
  expect_answer("straggler [1]");
}

TEST_F(Diagnose, UsersTextStaysTextInTheTerminalAndThePage) {
  const auto on = [](const char* host) { return json{{"job", "7"}, {"host", host}}; };
  const Made odd = stuck("0", "<script>\x1b[2J");
  put_job({{odd}, {}, {}}, "job", kEpoch, {on("a"), on("node7.example.org"), on("$(true)<b>")});
  const Outcome outcome = run_warptape({"diagnose", path("job"), "--html", path("page.html")});
  EXPECT_THAT(outcome.output,
              testing::AllOf(HasSubstr("rank 1 ran on node7"), Not(HasSubstr("--exclude")), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(read_file(path("page.html")),
              testing::AllOf(HasSubstr("<h1>hang: ranks 1-2 of 3</h1>"), HasSubstr("rank 1, number 4: at fault"),
                             Not(HasSubstr("<script")), Not(HasSubstr("<b>"))));
  EXPECT_EQ(run_warptape({"diagnose", "--html", path("job/rank_0"), path("job")}).status, 2);
}

TEST_F(Diagnose, OnlyNodesWithEvidenceAgainstThemAndPlainNamesAreExcluded) {
  const auto on = [](const char* host) { return json{{"job", "7"}, {"host", host}}; };
  put_job({{{}}, {stuck("0")}, {stuck("0")}, {{}}}, "job", kEpoch,
          {on("a"), on("node7.example.org"), on("$(true)"), on("b")});
  const json found = diagnosis_of({path()});
  EXPECT_EQ(answer_in(found), "hang [1,2]");
  EXPECT_EQ(found.at("slurm_exclude"), "node7");
}

TEST_F(Diagnose, FindingsAreMarkedInTheTrace) {
  const Event mark = trace_of({"samples/flight/nccl_missing_rank/pickle"}).only("never_arrived");
  EXPECT_EQ(mark.process, "rank 2");
  EXPECT_THAT(mark.args.at("finding"), HasSubstr("all_reduce number 7"));
}

}  // namespace
}  // namespace warptape::test
