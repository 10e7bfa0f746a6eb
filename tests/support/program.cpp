#include "support/program.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/files.hpp"

namespace warptape::test {

std::filesystem::path programs() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

Outcome run_warptape(std::vector<std::string> arguments) {
  std::string program = programs() / "warptape";
  std::vector<char*> words(arguments.size() + 2);
  words[0] = program.data();
  for (size_t i = 0; i < arguments.size(); ++i) words[i + 1] = arguments[i].data();

  const TemporaryFolder folder;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 1, (folder.path / "output").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, 2, (folder.path / "errors").c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  int status = -1;
  rusage usage{};
  if (posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ) == 0) wait4(child, &status, 0, &usage);
  posix_spawn_file_actions_destroy(&actions);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(folder.path / "output"),
          read_file(folder.path / "errors"), usage.ru_maxrss};
}

}  // namespace warptape::test
