#include "session/identity.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "capture/control_file.hpp"
#include "capture/host_name.hpp"

namespace warptape::runtime {
namespace {

// The start time is field 22 of /proc/self/stat. Field 2 is the program's name in parentheses, and may hold spaces.
u64 start_ticks() {
  std::string stat;
  std::getline(std::ifstream("/proc/self/stat"), stat);
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 22; ++field) fields >> skipped;
  u64 ticks = 0;
  fields >> ticks;
  return ticks;
}

// The wall clock is read only here, so that a later adjustment cannot distort the timeline. The tightest of a few
// readings is kept.
void anchor_wall_clock(capture::Process& process) {
  u64 tightest = ~u64{0};
  for (int tries = 0; tries < 8; ++tries) {
    const u64 before = platform::now();
    const std::chrono::nanoseconds wall = std::chrono::system_clock::now().time_since_epoch();
    const u64 width = platform::now() - before;
    if (width >= tightest) continue;
    tightest = width;
    process.host_time = before + width / 2;
    process.wall_time = wall.count();
  }
}

std::string fit_for_file_name(const std::string& text) {
  std::string name = text.substr(0, 64);
  std::ranges::replace_if(name, [](unsigned char letter) { return letter > 'z' || std::isalnum(letter) == 0; }, '-');
  return name.starts_with('-') ? "x" + name : name;
}

}  // namespace

capture::Process describe_process(const Settings& settings) {
  capture::Process process{.writer = "warptape " WARPTAPE_VERSION,
                           .job = settings.job,
                           .attempt = settings.attempt,
                           .rank = settings.rank,
                           .host = capture::host_name(),
                           .boot_id = capture::boot_id(),
                           .pid = getpid(),
                           .start_ticks = start_ticks(),
                           .keeps_last = settings.keep == Keep::last};
  anchor_wall_clock(process);
  // Unique among the sessions of a job, whatever its hosts, containers and restarts.
  process.capture = std::filesystem::absolute(settings.directory.empty() ? "." : settings.directory) /
                    fmt::format("{}{}_pid{}_{:x}_rank{}.wtape", run_name(process), fit_for_file_name(process.host),
                                process.pid, process.host_time, process.rank);
  return process;
}

std::string run_name(const capture::Process& process) {
  return fmt::format("{}_attempt{}_", fit_for_file_name(process.job.empty() ? "job" : process.job), process.attempt);
}

}  // namespace warptape::runtime
