#include "support/program.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <utility>

namespace warptape::test {

std::filesystem::path programs() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

Program::Program(std::vector<std::string> words, std::vector<std::string> variables) {
  for (char* const* own = environ; *own != nullptr; ++own) variables.emplace_back(*own);
  const auto pointers = [](std::vector<std::string>& texts) {
    std::vector<char*> all(texts.size() + 1);
    for (size_t i = 0; i < texts.size(); ++i) all[i] = texts[i].data();
    return all;
  };
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 1, (folder_.path / "output").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, 2, (folder_.path / "errors").c_str(), O_WRONLY | O_CREAT, 0600);
  if (posix_spawnp(&pid_, words.at(0).c_str(), &actions, nullptr, pointers(words).data(), pointers(variables).data()) !=
      0)
    pid_ = 0;
  posix_spawn_file_actions_destroy(&actions);
}

Program::~Program() { kill(); }

bool Program::says(const std::string& text) const {
  for (int tries = 0; tries < 60'000 && pid_ != 0; ++tries) {
    siginfo_t ended{};
    waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT);
    if ((read_file(folder_.path / "output") + read_file(folder_.path / "errors")).find(text) != std::string::npos)
      return true;
    if (ended.si_pid != 0) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

Outcome Program::wait() {
  int status = -1;
  rusage usage{};
  if (pid_ != 0) wait4(std::exchange(pid_, 0), &status, 0, &usage);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), read_file(folder_.path / "output"),
          read_file(folder_.path / "errors"), usage.ru_maxrss};
}

Outcome Program::kill() {
  if (pid_ != 0) ::kill(pid_, SIGKILL);
  return wait();
}

Outcome run_warptape(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), programs() / "warptape");
  return Program(std::move(arguments)).wait();
}

}  // namespace warptape::test
