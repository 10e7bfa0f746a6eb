// From the paths that a user gives to one timeline.
#pragma once

#include <filesystem>

#include "model/timeline.hpp"

namespace warptape::readers {

struct Inputs {
  model::Timeline timeline;
  std::vector<std::string> warnings;  ///< Why files in a folder that look like inputs were left out.
};

/// A folder is searched downward, and its files of no known format are passed over. Throws UsageError.
Inputs open_inputs(const std::vector<std::filesystem::path>& paths, model::Texts& texts);

}  // namespace warptape::readers
