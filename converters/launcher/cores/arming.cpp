#include "launcher/cores/arming.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "capture/gpu_core.hpp"
#include "capture/host_name.hpp"
#include "launcher/environment.hpp"
#include "launcher/mpi_launch.hpp"
#include "writers/console.hpp"

namespace warptape::launcher {
namespace {

constexpr const char* kPipeFolder = "/tmp";
constexpr std::string_view kMarkerStart = ".warptape-corepipe-";

struct LocalPipe {
  std::filesystem::path path;
  std::string marker;
  int pid;

  [[nodiscard]] bool has_process() const { return kill(pid, 0) == 0 || errno != ESRCH; }

  /// Another process may have got the id of one that was killed.
  [[nodiscard]] bool is_open_in_process() const {
    struct stat own{};
    std::error_code gone;
    const auto is_same = [&](const std::filesystem::directory_entry& descriptor) {
      struct stat other{};
      return stat(descriptor.path().c_str(), &other) == 0 && other.st_dev == own.st_dev && other.st_ino == own.st_ino;
    };
    return stat(path.c_str(), &own) == 0 &&
           std::ranges::any_of(std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/fd", gone),
                               is_same);
  }
};

std::vector<LocalPipe> pipes_of_this_host() {
  const std::string host = capture::host_name();
  std::vector<LocalPipe> pipes;
  std::error_code gone;
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(kPipeFolder, gone)) {
    const std::string name = entry.path().filename();
    const size_t end = name.find('_');
    if (end == std::string::npos || !name.starts_with(kMarkerStart)) continue;
    const std::optional<capture::CoreOwner> owner = capture::parse_core_owner(std::string_view(name).substr(end + 1));
    if (owner && owner->host == host && entry.is_fifo(gone)) pipes.push_back({entry, name.substr(0, end), owner->pid});
  }
  return pipes;
}

// Opening a pipe to see whether it has a reader could itself look like a request to the driver.
void remove_dead_pipes() {
  for (const LocalPipe& pipe : pipes_of_this_host()) {
    if (!pipe.has_process()) unlink(pipe.path.c_str());
  }
}

/// Empty if it may be armed.
std::string why_not_armed(const std::filesystem::path& folder) {
  for (const char* name :
       {"CUDA_ENABLE_USER_TRIGGERED_COREDUMP", "CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "CUDA_COREDUMP_PIPE",
        "CUDA_COREDUMP_FILE", "CUDA_COREDUMP_GENERATION_FLAGS", "CUDA_DEVICE_WAITS_ON_EXCEPTION"}) {
    if (!get_env(name).empty()) return fmt::format("you have set {}", name);
  }
  // The driver would replace what follows a percent sign, and takes 1,023 bytes of a path.
  constexpr size_t kMaxFolderBytes = 900;
  if (folder.native().find('%') != std::string::npos || folder.native().size() > kMaxFolderBytes)
    return fmt::format("the folder's path has a %, or over {} bytes", kMaxFolderBytes);
  // A driver that cannot make its pipe gives the process no GPU.
  const std::filesystem::path trial = std::filesystem::path(kPipeFolder) / unique_name(kMarkerStart);
  if (mkfifo(trial.c_str(), S_IRUSR) != 0) return fmt::format("no named pipe can be made in {}", kPipeFolder);
  unlink(trial.c_str());
  return "";
}

}  // namespace

CoreArming::CoreArming(RecordSetup& setup, const std::filesystem::path& folder) {
  if (const std::string why_not = why_not_armed(folder); !why_not.empty()) {
    if (is_first_of_launch()) writers::say("the driver's settings for core dumps stay as they are: " + why_not);
    return;
  }
  marker_ = folder / unique_name(kMarkerStart);
  std::ofstream(marker_).close();
  // The job may ask for a core by itself.
  capture::make_core_folder(folder / capture::kCoreFolder);
  setup.variables["CUDA_ENABLE_USER_TRIGGERED_COREDUMP"] = "1";
  setup.variables["CUDA_COREDUMP_PIPE"] = fmt::format("{}/{}_%h_%p", kPipeFolder, marker_.filename().native());
  setup.variables["CUDA_COREDUMP_FILE"] = folder / capture::kCoreFilePattern;
  setup.variables["CUDA_COREDUMP_GENERATION_FLAGS"] =
      "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,skip_constbank_memory";
}

CoreArming::~CoreArming() try {
  if (marker_.empty()) return;
  unlink(marker_.c_str());
  remove_dead_pipes();
} catch (const std::exception&) {
  return;
}

std::vector<int> armed_processes(const std::filesystem::path& folder) {
  std::vector<int> pids;
  std::error_code gone;
  for (const LocalPipe& pipe : pipes_of_this_host()) {
    if (exists(folder / pipe.marker, gone) && pipe.is_open_in_process()) pids.push_back(pipe.pid);
  }
  return pids;
}

}  // namespace warptape::launcher
