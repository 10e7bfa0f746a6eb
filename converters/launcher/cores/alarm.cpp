#include "launcher/cores/alarm.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "capture/gpu_core.hpp"
#include "launcher/dump.hpp"
#include "launcher/environment.hpp"
#include "writers/console.hpp"

namespace warptape::launcher {

CoreAlarm::CoreAlarm(RecordSetup& setup, std::filesystem::path folder)
    : folder_(std::move(folder)), file_(folder_ / unique_name(".core-alarm-")) {
  setup.variables[capture::kCoreAlarmVariable] = file_;
}

CoreAlarm::~CoreAlarm() { unlink(file_.c_str()); }

void CoreAlarm::poll() {
  if (unlink(file_.c_str()) != 0 || fork() != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  // Standard output is the job's.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  try {
    writers::say("a collective has timed out, so GPU core dumps are taken, which ends the job");
    dump({.targets = {folder_}, .takes_cores = true});
  } catch (const std::exception& error) {
    writers::say(error.what());
  }
  _exit(0);
}

}  // namespace warptape::launcher
