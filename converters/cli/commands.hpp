// The subcommands. One that fails throws: model::UsageError if an input or an argument is at fault.
#pragma once

#include <filesystem>
#include <vector>

namespace warptape::cli {

void convert(const std::vector<std::filesystem::path>& inputs, const std::filesystem::path& output);

struct DemoOptions {
  std::filesystem::path folder = "warptape-demo";
  int ranks = 4;
};
void demo(const DemoOptions& options);

}  // namespace warptape::cli
