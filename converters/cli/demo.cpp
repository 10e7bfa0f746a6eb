#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/commands.hpp"
#include "model/trace.hpp"

namespace warptape::cli {
namespace {

namespace fs = std::filesystem;

/// Returns whether it succeeded.
bool run(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  if (const int error = posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environ); error != 0) {
    throw model::UsageError("cannot run " + command[0] + ": " + std::generic_category().message(error) +
                            "; build it with scripts/build");
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

/// The demo's job is named "demo", so other captures in the folder are left alone.
std::vector<fs::path> demo_captures(const fs::path& folder) {
  std::vector<fs::path> captures;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with("demo_attempt") && entry.path().extension() == ".wtape")
      captures.push_back(entry.path());
  }
  return captures;
}

}  // namespace

// The kernels are in a program of their own, so that this one starts on a machine with no GPU driver.
void demo(const DemoOptions& options) {
  const fs::path captures = options.folder / "captures";
  std::error_code error;
  fs::create_directories(captures, error);
  if (error)
    throw model::UsageError("cannot create " + captures.string() + ": " + error.message() +
                            "; choose another folder with -o");
  for (const fs::path& old : demo_captures(captures)) fs::remove(old);

  const fs::path program = fs::read_symlink("/proc/self/exe").parent_path() / "warptape-demo";
  if (!run({program, fs::absolute(captures), std::to_string(options.ranks)}))
    throw std::runtime_error("the demo failed");
  const std::vector<fs::path> written = demo_captures(captures);
  if (written.empty()) throw std::runtime_error("the demo left no capture in " + captures.string());
  convert(written, options.folder / "trace.json");
}

}  // namespace warptape::cli
