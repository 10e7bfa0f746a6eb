// The command's environment.
#pragma once

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <random>
#include <string>

#include "capture/black_box.hpp"

namespace warptape::launcher {

/// Empty if it is not set.
inline std::string get_env(const std::string& name) {
  const char* const text = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe): no thread runs beside a setenv.
  return text != nullptr ? text : "";
}

/// A file name that no other job has.
inline std::string unique_name(std::string_view start) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}", start, random(), random());
}

inline std::filesystem::path black_box_folder() {
  const std::string chosen = get_env("WARPTAPE_BLACK_BOX_DIR");
  return chosen.empty() ? capture::kBlackBoxFolder : chosen;
}

}  // namespace warptape::launcher
