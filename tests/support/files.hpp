// Files that a test makes, in a folder that goes when it ends.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace warptape::test {

class TemporaryFolder {
 public:
  TemporaryFolder() : TemporaryFolder(std::filesystem::temp_directory_path()) {}
  explicit TemporaryFolder(const std::filesystem::path& parent);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::filesystem::path path;
};

/// In order. An empty ending matches all.
std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder, const std::string& ending = "");
std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, const std::string& bytes);

}  // namespace warptape::test
