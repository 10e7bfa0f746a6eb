// Runs the programs that were built beside the tests.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace warptape::test {

struct Outcome {
  int status;  ///< Negative if a signal ended it.
  std::string output;
  std::string errors;
  long peak_kib;
};

/// The folder of the test's own program.
std::filesystem::path programs();

class Program {
 public:
  /// The first word is looked up in PATH. `variables` are NAME=VALUE, and come before the test's own.
  explicit Program(std::vector<std::string> words, std::vector<std::string> variables = {});
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  /// Kills it.
  ~Program();

  [[nodiscard]] int pid() const { return pid_; }
  /// Waits until it has written the text to either stream. Returns false if it ends first, or takes a minute.
  [[nodiscard]] bool says(const std::string& text) const;
  Outcome wait();
  Outcome kill();

 private:
  ScratchFolder folder_;
  int pid_ = 0;
};

Outcome run_warptape(std::vector<std::string> arguments);

}  // namespace warptape::test
