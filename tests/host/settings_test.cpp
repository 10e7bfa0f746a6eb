#include <gmock/gmock.h>

#include <csignal>
#include <cstdlib>

#include "support/trace.hpp"

namespace warptape::test {
namespace {

/// The settings of a process that has these variables and no others.
Settings settings_given(std::vector<std::string> variables) {
  std::vector<char*> pointers;
  pointers.reserve(variables.size() + 1);
  for (std::string& variable : variables) pointers.push_back(variable.data());
  pointers.push_back(nullptr);
  char** const before = std::exchange(environ, pointers.data());
  Settings settings = Settings::from_environment();
  environ = before;
  return settings;
}

TEST(Settings, DefaultToRecordingEverything) {
  const Settings settings = settings_given({});
  EXPECT_EQ(settings.recording, Recording::on);
  EXPECT_EQ(settings.memory_bytes, 0);
  EXPECT_EQ(settings.directory, "warptape-captures");
  EXPECT_EQ(settings.rank, 0);
}

TEST(Settings, ComeFromTheEnvironment) {
  const Settings settings = settings_given({"WARPTAPE_RECORDING=stopped", "WARPTAPE_BACKEND=cpu", "WARPTAPE_DIR=a b",
                                            "WARPTAPE_MEMORY_MIB=4096", "WARPTAPE_RING_KIB=8"});
  EXPECT_EQ(settings.recording, Recording::stopped);
  EXPECT_EQ(settings.backend, Backend::cpu);
  EXPECT_EQ(settings.directory, "a b");
  EXPECT_EQ(settings.memory_bytes, size_t{4} << 30);
  EXPECT_EQ(settings.ring_bytes, 8192);
}

TEST(Settings, ChooseLaunchesAndBlocks) {
  const Settings settings =
      settings_given({"WARPTAPE_LAUNCH_NAMES=gemm*,copy", "WARPTAPE_LAUNCH_FIRST=5", "WARPTAPE_LAUNCH_EVERY=10",
                      "WARPTAPE_BLOCK_EVERY=16", "WARPTAPE_LAUNCH_WAIT=on"});
  EXPECT_EQ(settings.launch_names, "gemm*,copy");
  EXPECT_EQ(settings.launch_first, 5);
  EXPECT_EQ(settings.launch_every, 10);
  EXPECT_EQ(settings.block_every, 16);
  EXPECT_TRUE(settings.launch_wait);
  const Settings bad = settings_given({"WARPTAPE_LAUNCH_EVERY=0", "WARPTAPE_BLOCK_EVERY=3"});
  EXPECT_EQ(bad.launch_every, 1);
  EXPECT_EQ(bad.block_every, 1);
}

TEST(Settings, SayWhatEvidenceIsKept) {
  const Settings settings = settings_given({"WARPTAPE_KEEP=last", "WARPTAPE_CAPTURE_MIB=0", "WARPTAPE_BLACK_BOX=1",
                                            "WARPTAPE_STACKS=on", "WARPTAPE_FLIGHT_ENTRIES=20", "WARPTAPE_TIMEOUT_MS=5",
                                            "WARPTAPE_FLIGHT_PREFIX=a_", "WARPTAPE_DUMP_SIGNAL=USR2"});
  EXPECT_EQ(settings.keep, Keep::last);
  EXPECT_EQ(settings.capture_bytes, 0);
  EXPECT_TRUE(settings.black_box && settings.stacks);
  EXPECT_EQ(settings.flight_entries, 20);
  EXPECT_EQ(settings.timeout.count(), 5);
  EXPECT_EQ(settings.flight_prefix, "a_");
  EXPECT_EQ(settings.dump_signal, SIGUSR2);
  EXPECT_EQ(settings_given({"WARPTAPE_DUMP_SIGNAL=40"}).dump_signal, 40);
  EXPECT_FALSE(settings_given({"WARPTAPE_BLACK_BOX=0"}).black_box);
}

TEST(Settings, IgnoreARingSizeThatIsNoPowerOfTwo) {
  for (const char* size : {"WARPTAPE_RING_KIB=1", "WARPTAPE_RING_KIB=3"})
    EXPECT_EQ(settings_given({size}).ring_bytes, 0);
}

TEST(Settings, TakeTheRankFromTheInnermostLauncher) {
  EXPECT_EQ(settings_given({"SLURM_PROCID=1"}).rank, 1);
  EXPECT_EQ(settings_given({"SLURM_PROCID=1", "OMPI_COMM_WORLD_RANK=2"}).rank, 2);
  EXPECT_EQ(settings_given({"SLURM_PROCID=1", "RANK=9"}).rank, 9);
  EXPECT_EQ(settings_given({"WARPTAPE_RANK=4", "RANK=9"}).rank, 4);
}

TEST(Settings, TellJobsAndAttemptsApart) {
  EXPECT_EQ(settings_given({"SLURM_JOB_ID=77", "TORCHELASTIC_RUN_ID=run"}).job, "77");
  EXPECT_EQ(settings_given({"TORCHELASTIC_RUN_ID=none"}).job, "");
  EXPECT_EQ(settings_given({"SLURM_RESTART_COUNT=2"}).attempt, 2);
  EXPECT_EQ(settings_given({"TORCHELASTIC_RESTART_COUNT=3"}).attempt, 3);
  EXPECT_EQ(settings_given({"SLURM_RESTART_COUNT=2", "TORCHELASTIC_RESTART_COUNT=3"}).attempt, 2003);
}

TEST(Settings, IgnoreABadValueWithAWarning) {
  testing::internal::CaptureStderr();
  const Settings settings =
      settings_given({"WARPTAPE_RECORDING=yes", "WARPTAPE_MEMORY_MIB=64M", "RANK=-1", "PMI_RANK=5"});
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "warptape: ignoring WARPTAPE_RECORDING=yes: expected one of on, stopped, off\n"
            "warptape: ignoring WARPTAPE_MEMORY_MIB=64M: expected a whole number from 0 to 65536\n"
            "warptape: ignoring RANK=-1: expected a whole number from 0 to 2147483647\n");
  EXPECT_EQ(settings.recording, Recording::on);
  EXPECT_EQ(settings.memory_bytes, 0);
  EXPECT_EQ(settings.rank, 5);
}

}  // namespace
}  // namespace warptape::test
