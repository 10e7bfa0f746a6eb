// A file that appears whole or not at all. It is gzipped if its name ends in .gz.
#pragma once

#include <filesystem>
#include <future>
#include <string_view>

struct gzFile_s;

namespace warptape::writers {

/// Each function throws UsageError if the disk refuses.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  /// Another thread compresses and writes them, while the caller makes the next.
  void write(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  gzFile_s* file_;
  std::string pending_;
  std::future<void> written_;
};

}  // namespace warptape::writers
