#include "readers/live_folders.hpp"

#include <algorithm>

#include "readers/folder_listing.hpp"

namespace warptape::readers {
namespace {

std::vector<std::string> captures_and_dumps_in(const std::vector<std::filesystem::path>& folders) {
  std::vector<std::string> files;
  for (const std::filesystem::path& folder : folders) {
    for (const std::filesystem::path& file : list_folder(folder).files) {
      if (file.extension() == ".wtape") files.push_back(file);
    }
  }
  return files;
}

bool has_gone(const std::string& file) {
  std::error_code absent;
  return !std::filesystem::exists(std::filesystem::symlink_status(file, absent));
}

}  // namespace

void read_live_folders(const std::vector<std::filesystem::path>& folders, const std::function<void()>& read) {
  constexpr int kMaxRepeats = 3;
  for (int repeat = 0; repeat < kMaxRepeats; ++repeat) {
    const std::vector<std::string> files = captures_and_dumps_in(folders);
    try {
      read();
      if (std::ranges::none_of(files, has_gone)) return;
    } catch (const std::runtime_error&) {
      if (std::ranges::none_of(files, has_gone)) throw;
    }
  }
  read();
}

}  // namespace warptape::readers
