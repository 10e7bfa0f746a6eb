// `dump --core` and `record --core-on-timeout`, on a stand-in for the driver.
#include <unistd.h>

#include "support/inputs.hpp"

namespace warptape::test {
namespace {

using testing::HasSubstr;

class CoreRequest : public InputTest {
 protected:
  Program record_job(std::vector<std::string> words, const std::vector<std::string>& arguments,
                     std::vector<std::string> variables = {}) const {
    words.insert(words.begin(), {programs() / "warptape", "record", "--cores", "-o", path("out")});
    // A sanitized collector cannot be preloaded.
    words.insert(words.end(), {"--", "env", "-u", "LD_PRELOAD", programs() / "warptape-core-job"});
    words.insert(words.end(), arguments.begin(), arguments.end());
    return Program(words, std::move(variables));
  }

  static bool are_ready(const Program& job) {
    return job.says("rank 0 is ready") && job.says("rank 1 is ready") && job.says("rank 2 is ready");
  }

  [[nodiscard]] nlohmann::json diagnosis() const {
    return nlohmann::json::parse(run_warptape({"diagnose", "--json", path("out")}).output);
  }

  /// The ranks whose cores show the planted warp.
  static std::vector<int> ranks_with_cores(const nlohmann::json& diagnosis) {
    std::vector<int> ranks;
    for (const nlohmann::json& warp : diagnosis.at("warp_groups").at(0).at("warps")) ranks.push_back(warp.at("rank"));
    return ranks;
  }

  void expect_hang_of_rank_1_with_cores() const {
    const nlohmann::json found = diagnosis();
    EXPECT_EQ(found.at("verdict"), "hang") << found.at("findings");
    EXPECT_THAT(found.at("culprits").get<std::vector<int>>(), testing::ElementsAre(1));
    EXPECT_THAT(ranks_with_cores(found), testing::ElementsAre(0, 1));
  }
};

TEST_F(CoreRequest, ItIsTakenOfTheCulpritAndOnePeerAndLeavesTheVerdict) {
  Program job = record_job({"--timeout", "1s"}, {"ranks", "hang"});
  ASSERT_TRUE(are_ready(job) && job.says("has not completed in"));
  EXPECT_EQ(run_warptape({"dump", path("out")}).status, 0);
  EXPECT_THAT(files_in(path("out/cores")), testing::IsEmpty());

  const Outcome outcome = run_warptape({"dump", "--core", path("out")});
  EXPECT_EQ(outcome.status, 0) << outcome.output << outcome.errors;
  EXPECT_THAT(outcome.output, HasSubstr("rank 0, exchange: block 7 warp 3 and 1 more, in ranks 0-1\n"));
  EXPECT_EQ(std::filesystem::status(path("out/cores")).permissions(), std::filesystem::perms::owner_all);
  job.wait();
  expect_hang_of_rank_1_with_cores();
}

TEST_F(CoreRequest, RecordTakesThemAtATimeoutIfAsked) {
  const Outcome outcome = record_job({"--timeout", "2s", "--core-on-timeout"}, {"ranks", "hang"}).wait();
  EXPECT_THAT(outcome.errors, HasSubstr("GPU core dumps are taken, which ends the job"));
  EXPECT_THAT(outcome.output, testing::Not(HasSubstr("answered")));
  expect_hang_of_rank_1_with_cores();
}

TEST_F(CoreRequest, AHealthyJobIsEndedOnlyIfItsRanksAreNamed) {
  Program job = record_job({}, {"ranks", "idle"});
  ASSERT_TRUE(are_ready(job));
  const Outcome refusal = run_warptape({"dump", "--core", path("out")});
  EXPECT_EQ(refusal.status, 1);
  EXPECT_THAT(refusal.errors, HasSubstr("no GPU core dump is taken"));

  const Outcome outcome = run_warptape({"dump", "--core", "--core-ranks", "2,9", "--json", path("out")});
  EXPECT_EQ(outcome.status, 1);
  const nlohmann::json cores = nlohmann::json::parse(outcome.output).at("cores");
  EXPECT_TRUE(std::filesystem::exists(cores.at(0).at("core").get<std::string>()));
  EXPECT_EQ(cores.at(1).at("trouble"), "it has no session that answers");
  job.wait();
  const nlohmann::json found = diagnosis();
  EXPECT_EQ(found.at("verdict"), "inconclusive");
  EXPECT_THAT(ranks_with_cores(found), testing::ElementsAre(2));
}

TEST_F(CoreRequest, AProgramWithNoSessionGivesOneToo) {
  Program job = record_job({"--flight"}, {"plain", path("child")});
  ASSERT_TRUE(job.says("is ready"));
  EXPECT_EQ(run_warptape({"dump", path("out")}).status, 2);
  EXPECT_EQ(run_warptape({"dump", "--core", path("out")}).status, 0);
  EXPECT_THAT(job.wait().errors, HasSubstr("1 GPU core dump"));
  EXPECT_THAT(diagnosis().at("findings").at(0).at("summary"),
              HasSubstr("block 7 warp 3 stood in load (/src/kernels.cu:3)"));
}

TEST_F(CoreRequest, NoneIsTakenIfTwoJobsRunInTheFolder) {
  const Program healthy = record_job({}, {"ranks", "idle"}, {"WARPTAPE_JOB=one"});
  ASSERT_TRUE(are_ready(healthy));
  for (const char* name : {"WARPTAPE_JOB=two", "WARPTAPE_JOB=one"}) {
    const Program hung = record_job({}, {"ranks", "hang"}, {name});
    ASSERT_TRUE(are_ready(hung));
    const Outcome outcome = run_warptape({"dump", "--core", "--core-ranks", "1", path("out")});
    EXPECT_THAT(outcome.errors, HasSubstr("several jobs are running there")) << name;
    EXPECT_THAT(files_in(path("out/cores")), testing::IsEmpty());
  }
}

TEST_F(CoreRequest, ThePipesAreOutsideTheFolderAndGoWithTheJob) {
  const auto pipes_of = [](const std::filesystem::path& folder, const std::string& start) {
    return std::ranges::count_if(std::filesystem::directory_iterator(folder), [&](const auto& entry) {
      return entry.path().filename().native().starts_with(start) && entry.is_fifo();
    });
  };
  Program job = record_job({"--flight"}, {"plain", path("child")});
  ASSERT_TRUE(job.says("is ready"));
  std::filesystem::remove(path("out/cores"));
  const std::filesystem::path marker = std::filesystem::directory_iterator(path("out"))->path();
  EXPECT_EQ(pipes_of(path("out"), ""), 0);
  EXPECT_EQ(pipes_of("/tmp", marker.filename()), 1);
  EXPECT_EQ(run_warptape({"dump", "--core", path("out")}).status, 0);
  job.wait();
  EXPECT_EQ(pipes_of("/tmp", marker.filename()), 0);
  EXPECT_FALSE(std::filesystem::exists(marker));
}

TEST_F(CoreRequest, TheDriverIsArmedOnlyIfAskedAndThenWithoutCupti) {
  const auto environment = [&](const std::string& flag) {
    return run_warptape({"record", flag, "-o", path("out"), "--", "env", "-u", "LD_PRELOAD"}).output;
  };
  for (const char* flag : {"--timeout=1s", "--flight"})
    EXPECT_THAT(environment(flag), testing::Not(HasSubstr("COREDUMP"))) << flag;
  for (const char* flag : {"--cores", "--core-on-timeout"}) {
    EXPECT_THAT(environment(flag), testing::AllOf(HasSubstr("CUDA_ENABLE_USER_TRIGGERED_COREDUMP=1"),
                                                  testing::Not(HasSubstr("CUDA_INJECTION64_PATH"))));
  }
}

TEST_F(CoreRequest, NeitherAnotherFolderNorAForkedChildLeadsToAnotherProcess) {
  const Program job = record_job({"--flight"}, {"plain", path("child")});
  ASSERT_TRUE(job.says("is ready"));
  std::filesystem::create_directory(path("old"));
  EXPECT_THAT(run_warptape({"dump", "--core", path("old")}).errors, HasSubstr("needs `record --cores`"));

  EXPECT_THAT(run_warptape({"dump", "--core", read_file(path("child"))}).output,
              HasSubstr("it has no pipe of its own"));
  EXPECT_THAT(files_in(path("out/cores")), testing::IsEmpty());
}

TEST_F(CoreRequest, TheUsersOwnSettingsStay) {
  Program job = record_job({}, {"ranks", "hang"},
                           {"CUDA_ENABLE_USER_TRIGGERED_COREDUMP=1", "CUDA_COREDUMP_PIPE=" + path("[mine].%p"),
                            "CUDA_COREDUMP_FILE=" + path("theirs")});
  ASSERT_TRUE(are_ready(job));
  EXPECT_THAT(run_warptape({"dump", "--core", "--core-ranks", "1", path("out")}).output,
              HasSubstr("rank 1 was asked for a GPU core dump, which goes to " + path("theirs")));
  job.wait();
  EXPECT_TRUE(std::filesystem::exists(path("theirs")));
}

TEST_F(CoreRequest, AProcessThatIsNotArmedSaysSoAndLivesOn) {
  const TestSession session;
  const Outcome outcome = run_warptape({"dump", "--core", std::to_string(getpid())});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, HasSubstr("rank 0 gave no GPU core dump: its driver is not armed"));
}

}  // namespace
}  // namespace warptape::test
