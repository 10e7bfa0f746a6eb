#include "runtime/capture_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace warptape::runtime {
namespace {

constexpr u64 kMostQueuedChunks = 32;
constexpr size_t kMostWorkers = 4;

}  // namespace

CaptureFile::CaptureFile(std::filesystem::path path, Breaker& breaker) : path_(std::move(path)), breaker_(breaker) {
  std::error_code error;
  std::filesystem::create_directories(path_.parent_path(), error);
  if (!error) descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) {
    throw std::system_error(error ? error : std::error_code(errno, std::generic_category()),
                            "cannot create " + path_.string() + " (WARPTAPE_DIR sets the folder)");
  }
}

CaptureFile::~CaptureFile() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  queued_.notify_all();
  for (std::thread& worker : workers_) worker.join();
  close(descriptor_);
}

void CaptureFile::append(std::function<capture::Chunk()> encode) {
  std::unique_lock lock(mutex_);
  advanced_.wait(lock, [&] { return appended_ - written_ < kMostQueuedChunks; });
  if (appended_ - written_ >= workers_.size() && workers_.size() < kMostWorkers) {
    workers_.reserve(kMostWorkers);
    workers_.push_back(start_background_thread("warptape-write", [this] { work(); }));
  }
  queue_.push_back(std::move(encode));
  ++appended_;
  queued_.notify_one();
}

bool CaptureFile::wait_until_written(Deadline deadline) {
  std::unique_lock lock(mutex_);
  const u64 wanted = appended_;
  return advanced_.wait_until(lock, deadline, [&] { return written_ >= wanted; });
}

void CaptureFile::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    queued_.wait(lock, [&] { return closing_ || !queue_.empty(); });
    if (queue_.empty()) return;
    std::function<capture::Chunk()> encode = std::move(queue_.front());
    queue_.pop_front();
    const u64 turn = taken_++;
    lock.unlock();
    std::string bytes;
    const bool sealed = !failed_ && breaker_.guard([&] { bytes = capture::seal(encode()); });
    encode = nullptr;

    lock.lock();
    advanced_.wait(lock, [&] { return written_ == turn; });
    lock.unlock();
    if (!sealed || failed_ ||
        !breaker_.guard([&] { write(turn == 0 ? bytes.insert(0, capture::file_header()) : bytes); }))
      failed_ = true;
    lock.lock();
    ++written_;
    advanced_.notify_all();
  }
}

void CaptureFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t done = ::write(descriptor_, bytes.data(), bytes.size());
    if (done < 0 && errno != EINTR)
      throw std::system_error(errno, std::generic_category(), "cannot write " + path_.string());
    bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(done, 0)));
  }
}

}  // namespace warptape::runtime
