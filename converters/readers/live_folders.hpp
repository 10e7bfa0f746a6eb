// Reading the folders of a job that still runs.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

namespace warptape::readers {

/// A session deletes an old dump when it writes a new one, which can fail or mislead a reader that has listed it. So
/// this calls `read` again, up to three times, if a dump has gone meanwhile. It passes on the last call's exception.
void read_live_folders(const std::vector<std::filesystem::path>& folders, const std::function<void()>& read);

}  // namespace warptape::readers
