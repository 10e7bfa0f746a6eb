// Encodes and compresses chunks on a few threads, and appends them to the file in the order given.
#pragma once

#include <deque>
#include <filesystem>
#include <vector>

#include "capture/chunk.hpp"
#include "runtime/ticker.hpp"

namespace warptape::runtime {

class CaptureFile {
 public:
  /// Creates the file, which must be new, and its folder. Throws if it cannot.
  CaptureFile(std::filesystem::path path, Breaker& breaker);
  CaptureFile(const CaptureFile&) = delete;
  CaptureFile& operator=(const CaptureFile&) = delete;
  /// Waits without limit, so leak a file whose wait_until_written() has failed.
  ~CaptureFile();

  /// Waits while the queue is full. For background threads only.
  void append(std::function<capture::Chunk()> encode);

  /// Returns whether the system has been given, or has refused, all that was appended before the call.
  bool wait_until_written(Deadline deadline);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] bool has_failed() const { return failed_; }

 private:
  void work();
  void write(std::string_view bytes);

  std::filesystem::path path_;
  Breaker& breaker_;
  int descriptor_ = -1;
  std::atomic<bool> failed_ = false;

  std::mutex mutex_;
  std::condition_variable queued_;
  std::condition_variable advanced_;
  std::deque<std::function<capture::Chunk()>> queue_;
  u64 appended_ = 0;
  u64 taken_ = 0;
  u64 written_ = 0;
  bool closing_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace warptape::runtime
