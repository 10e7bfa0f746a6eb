// From the paths that a user gives to their sources.
#pragma once

#include "readers/input_group.hpp"

namespace warptape::readers {

struct InputOptions {
  Detail detail = Detail::everything;
  /// How many finished collectives to keep of each source; see CollectiveLog::keep_newest. A loader keeps all.
  uint64_t newest_collectives = UINT64_MAX;
  std::optional<std::filesystem::path> npkit_header;
  std::filesystem::path output;  ///< What the command will write. It is refused if it is one of the inputs.
  Progress progress;
  /// Is told the size of the files that have been found, before they are read.
  Progress found;
  DistributedLoader* loader = nullptr;
};

/// A folder is searched downward, and its files of no known format are passed over. Throws UsageError.
model::SourceSet open_inputs(const std::vector<std::filesystem::path>& paths, model::Texts& texts,
                             const InputOptions& options = {});

}  // namespace warptape::readers
