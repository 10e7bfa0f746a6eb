// A file that appears whole or not at all.
#pragma once

#include <filesystem>
#include <string_view>

struct gzFile_s;

namespace warptape::writers {

/// Every function throws UsageError if the file cannot be written.
class OutputFile {
 public:
  /// A path that ends in .gz is gzipped.
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  /// Gives the file its name.
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  gzFile_s* file_;
};

}  // namespace warptape::writers
