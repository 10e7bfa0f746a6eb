// Real Gloo jobs under torchrun and `warptape record`, each with one fault, and what `diagnose` makes of them.
#include <dlfcn.h>
#include <unistd.h>

#include <csignal>

#include "support/inputs.hpp"

namespace warptape::test {
namespace {

class FailingJob : public InputTest {
 protected:
  void SetUp() override {
    if (dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != nullptr)
      GTEST_SKIP() << "a sanitized collector cannot be loaded into a plain program";
    const char* const prefix = std::getenv("WARPTAPE_TEST_PREFIX");  // NOLINT(concurrency-mt-unsafe)
    if (prefix == nullptr) GTEST_SKIP() << "WARPTAPE_TEST_PREFIX names no conda environment with PyTorch";
    python_ = std::string(prefix) + "/bin/python";
  }

  Program start(const std::string& fault, const std::string& timeout = "2m", int late_steps = 0) const {
    return Program({programs() / "warptape", "record", "--flight", "--timeout", timeout, "-o", path("out"), "--",
                    python_, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1",
                    "--nproc-per-node", "2", "collectors/faulty_job.py", fault, std::to_string(late_steps)},
                   {"WARPTAPE_BLACK_BOX=off"});
  }

  Program start_watch() const {
    return Program({programs() / "warptape", "watch", "--json", path("out"), "--on-verdict",
                    "cat >>" + path("hook") + "; echo the hook ran"});
  }

  static void cancel(Program& job) {
    kill(job.pid(), SIGTERM);
    job.wait();
  }

  std::string diagnosis() const { return run_warptape({"diagnose", path("out")}).output; }

  void expect_diagnosis(const std::string& verdict, const std::string& cause) const {
    EXPECT_THAT(diagnosis(), testing::AllOf(testing::StartsWith(verdict), testing::ContainsRegex(cause)));
  }

  void expect_end(const std::string& fault, const std::string& verdict, const std::string& cause) const {
    const Outcome outcome = start(fault).wait();
    SCOPED_TRACE(outcome.errors);
    EXPECT_NE(outcome.status, 0);
    expect_diagnosis(verdict, cause);
  }

  /// The answer must be the same while the job hangs, and after it has been cancelled.
  void expect_hang(const std::string& fault, const std::string& alarm, const std::string& verdict,
                   const std::string& cause) const {
    Program job = start(fault, "2s");
    ASSERT_TRUE(job.says(alarm));
    run_warptape({"dump", path("out")});
    expect_diagnosis(verdict, cause);
    cancel(job);
    expect_diagnosis(verdict, cause);
  }

 private:
  std::string python_;
};

TEST_F(FailingJob, ARankRaises) {
  expect_end("raise", "crash: rank 1 of 2", "rank 1 raised ValueError in check_sample .*: corrupt sample in shard 17");
}

TEST_F(FailingJob, ARankRaisesAndAThreadKeepsItAlive) {
  expect_hang("raise_and_stay", "no Gloo collective has progressed", "crash: rank 1 of 2", "rank 1 raised ValueError");
}

TEST_F(FailingJob, EveryRankWrapsItsError) {
  expect_end("wrapped", "crash: rank 1 of 2", "training failed, after ValueError: corrupt sample in shard 17");
}

TEST_F(FailingJob, ARankCatchesItsErrorAndItsVictimExitsFirst) {
  expect_end("caught", "crash: rank 1 of 2", "rank 1 left the group before all_reduce number 4");
}

TEST_F(FailingJob, ARankExitsDuringACallThatASlowPeerHasYetToMake) {
  expect_end("asynchronous", "crash: rank 1 of 2", "rank 1 exited with status 1");
}

TEST_F(FailingJob, ARankLeavesWithNoExitHandlers) {
  expect_end("vanish", "hang: rank 1 of 2", "rank 1 exited with status 0");
}

TEST_F(FailingJob, AWrongSizeMakesGlooAbortAnotherRank) {
  expect_end("size", "mismatch: rank 1 of 2", "all_reduce of 64 Float");
}

TEST_F(FailingJob, ARankExits) { expect_end("exit", "crash: rank 1 of 2", "rank 1 exited with status 3"); }

TEST_F(FailingJob, ARankIsKilled) {
  expect_end("kill", "crash: rank 1 of 2", "rank 1 died (of SIGKILL|without warning)");
}

TEST_F(FailingJob, ARankSegfaultsAndKeepsItsEntries) {
  expect_end("segv", "crash: rank 1 of 2", "crashed with SIGSEGV\n    last call: all_reduce number 3");
}

TEST_F(FailingJob, ARankBlocksWithTheGilHeld) {
  expect_hang("gil", "no Gloo collective has progressed", "hang: rank 1 of 2",
              "rank 1 is blocked in sleep.* in hold_the_gil .*\n    native: [^\n]*sleep");
}

TEST_F(FailingJob, ADataLoadersWorkerBlocks) {
  expect_hang("loader", "no Gloo collective has progressed", "hang: rank 1 of 2",
              "rank 1 waits for DataLoader worker 0, .* in read_from_dead_mount ");
}

TEST_F(FailingJob, ARankBlocksBeforeItJoins) {
  expect_hang("init", "has stood still", "hang: rank 1 of 2", "rank 0 is .*which called init_process_group");
}

TEST_F(FailingJob, AGroupsShorterTimeoutBringsTheDumpForward) {
  const Outcome outcome = start("group_timeout").wait();
  EXPECT_THAT(outcome.errors, testing::HasSubstr("no Gloo collective has progressed in 4000 ms"));
  expect_diagnosis("hang: rank 1 of 2", "rank 1 is .* in read_from_dead_mount ");
}

TEST_F(FailingJob, WatchNamesABlockedRankAndRunsTheHookAfterTheTimeout) {
  const Program watch = start_watch();
  Program job = start("block", "8s", 100);
  ASSERT_TRUE(watch.says("the hook ran"));
  cancel(job);
  const nlohmann::json verdict = nlohmann::json::parse(read_file(path("hook")));
  EXPECT_EQ(verdict.at("verdict").dump() + verdict.at("culprits").dump(), R"("hang"[1])");
  EXPECT_GE(verdict.at("still_ns"), 8'000'000'000);
}

TEST_F(FailingJob, WatchNamesAKilledRank) {
  const Program watch = start_watch();
  start("kill", "2m", 500).wait();
  ASSERT_TRUE(watch.says("the hook ran"));
  EXPECT_THAT(read_file(path("hook")), testing::StartsWith(R"({"verdict":"crash","culprits":[1])"));
}

TEST_F(FailingJob, WatchTakesItsVerdictBackAfterAPause) {
  Program watch = start_watch();
  Program job = start("checkpoint", "2m", 100);
  ASSERT_TRUE(watch.says(R"("verdict":"hang","culprits":[1])"));
  put("out/go on", "");
  EXPECT_EQ(job.wait().status, 0);
  const std::string lines = watch.wait().output;
  EXPECT_THAT(lines, testing::ContainsRegex(R"("verdict":"hang".*"verdict":"healthy")"));
  // On a busy machine, one rank may well be a straggler.
  EXPECT_THAT(lines.substr(lines.rfind(R"({"verdict")")),
              testing::ContainsRegex(R"(^."verdict":"(healthy|straggler).*"ended":true)"));
  EXPECT_FALSE(std::filesystem::exists(path("hook")));
}

TEST_F(FailingJob, WatchConfirmsNothingWhileNoRankWaitsForAnother) {
  Program watch = start_watch();
  Program job = start("all_loaders", "8s");
  ASSERT_TRUE(watch.says("every rank is blocked outside any collective"));
  cancel(job);
  EXPECT_THAT(watch.wait().output, testing::Not(testing::HasSubstr(R"("confirmed":true)")));
}

TEST_F(FailingJob, OneThatIsCancelledWhileItRunsIsHealthy) {
  Program job = start("cancel");
  ASSERT_TRUE(job.says("at the fault"));
  cancel(job);
  expect_diagnosis("healthy", "was making progress when ranks 0-1 received SIGTERM");
}

TEST_F(FailingJob, OneThatHangsAfterItsScriptsHaveEndedSaysSo) {
  Program job = start("shutdown");
  ASSERT_TRUE(job.says("shutting down\nshutting down"));
  cancel(job);
  expect_diagnosis("inconclusive", "every rank's script had ended, and Python was still shutting down");
}

}  // namespace
}  // namespace warptape::test
