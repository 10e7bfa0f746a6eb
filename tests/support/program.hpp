// Runs the `warptape` command that was built beside the tests.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace warptape::test {

struct Outcome {
  int status;
  std::string output;
  std::string errors;
  long peak_kib;
};

/// The folder of the test's own program.
std::filesystem::path programs();

Outcome run_warptape(std::vector<std::string> arguments);

}  // namespace warptape::test
