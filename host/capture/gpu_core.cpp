#include "capture/gpu_core.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <charconv>
#include <fstream>

namespace warptape::capture {
namespace {

/// The id that the process has for itself, which differs from ours for it if it is in a container.
std::string own_pid_of(const std::filesystem::path& process) {
  std::string pid;
  std::ifstream status(process / "status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("Tgid:") || line.starts_with("NStgid:")) pid = line.substr(line.find_last_of("\t ") + 1);
  }
  return pid;
}

/// For fnmatch().
std::string wildcard_of(std::string_view pattern, const std::string& pid) {
  std::string wildcard;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '%' && at + 1 < pattern.size()) {
      wildcard += pattern[++at] == 'p' ? pid : "*";
    } else {
      wildcard += {'\\', pattern[at]};
    }
  }
  return wildcard;
}

// The driver keeps the pipe open. A process may have other named pipes, such as PyTorch's for its dumps, and a forked
// child still has its parent's.
std::filesystem::path find_core_pipe(const std::filesystem::path& process, const std::filesystem::path& pattern) {
  const std::string pid = own_pid_of(process);
  const std::string wildcard = pattern.empty() ? "corepipe*[._]" + pid : wildcard_of(pattern.filename().native(), pid);
  for (const std::filesystem::directory_entry& descriptor : std::filesystem::directory_iterator(process / "fd")) {
    std::error_code closed;
    const std::filesystem::path path = std::filesystem::read_symlink(descriptor, closed);
    const std::string name = path.filename().native().substr(0, path.filename().native().rfind(" (deleted)"));
    if (path.is_absolute() && fnmatch(wildcard.c_str(), name.c_str(), 0) == 0 && descriptor.is_fifo(closed))
      return descriptor.path();
  }
  throw std::runtime_error(
      pattern.empty() ? "its driver is not armed; run the job under `warptape record --cores`"
                      : "it has no pipe of its own: it uses no NVIDIA GPU, runs under a profiler, or cannot make " +
                            pattern.string());
}

}  // namespace

std::optional<CoreOwner> parse_core_owner(std::string_view text) {
  const size_t mark = text.rfind('_');
  if (mark == std::string_view::npos) return std::nullopt;
  CoreOwner owner{std::string(text.substr(0, mark))};
  const auto [end, error] = std::from_chars(text.data() + mark + 1, text.data() + text.size(), owner.pid);
  return error == std::errc() && end == text.data() + text.size() && owner.pid > 0 ? std::optional(owner)
                                                                                   : std::nullopt;
}

std::optional<CoreName> parse_core_name(std::string_view name) {
  constexpr std::string_view kStart = "core_";
  if (!name.starts_with(kStart)) return std::nullopt;
  name = name.substr(kStart.size(), name.rfind(".nvcudmp") - kStart.size());
  uint32_t seconds = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), seconds);
  name.remove_prefix(end - name.data());
  const std::optional<CoreOwner> owner =
      error == std::errc() && name.starts_with('_') ? parse_core_owner(name.substr(1)) : std::nullopt;
  return owner ? std::optional(CoreName{*owner, seconds}) : std::nullopt;
}

bool make_core_folder(const std::filesystem::path& folder) {
  return mkdir(folder.c_str(), S_IRWXU) == 0 || errno == EEXIST;
}

CorePipe::CorePipe(const std::filesystem::path& process, const Variable& variable)
    : pipe_(find_core_pipe(process, variable("CUDA_COREDUMP_PIPE")), O_WRONLY | O_NONBLOCK),
      destination_(variable("CUDA_COREDUMP_FILE")) {
  // This host may not share the folder that `record` made.
  if (destination_.ends_with(kCoreFilePattern) &&
      !make_core_folder(process / "root" / std::filesystem::path(destination_).parent_path().relative_path()))
    throw std::system_error(errno, std::generic_category(), "cannot make the folder for " + destination_);
}

}  // namespace warptape::capture
