// Gathers a session's notes and events from any thread, and passes them to its file.
#pragma once

#include <utility>

#include "capture/events.hpp"
#include "capture/notes.hpp"
#include "runtime/capture_file.hpp"

namespace warptape::runtime {

class Journal {
 public:
  Journal(const std::filesystem::path& path, capture::Process process, Breaker& breaker);

  /// Never waits for the disk. If that is far behind, the note is dropped and counted.
  template <class Note>
  void note(std::vector<Note> capture::Notes::* list, Note note) {
    std::unique_lock lock(mutex_);
    // The rare kinds, without which others cannot be read, have room of their own.
    constexpr bool kFrequent = std::is_same_v<Note, capture::Launch> || std::is_same_v<Note, capture::FlightEntry> ||
                               std::is_same_v<Note, capture::StateChange>;
    if (pending_count_ >= (kFrequent ? kMostPending : 2 * kMostPending)) {
      ++dropped_;
      return;
    }
    (pending_.*list).push_back(std::move(note));
    if (pending_count_++ == 0) pending_since_ = platform::now();
    if (pending_count_ != kBatch) return;
    lock.unlock();
    ticker_.wake();
  }

  /// Leaves the block empty. Waits while the disk is behind. For background threads only.
  void add(capture::EventBlock& block);

  /// Each returns whether all was written in time.
  bool flush(Deadline deadline);
  bool close(Deadline deadline);

  [[nodiscard]] const CaptureFile& file() const { return file_; }

 private:
  static constexpr size_t kBatch = 2048;
  static constexpr size_t kMostPending = 65536;

  /// Buffers that have been written out. A new one would cost the drain a page fault for every 256 events.
  struct Spares {
    std::mutex mutex;
    std::vector<std::vector<capture::Event>> buffers;
  };

  Duration step(Ticker::Reason reason);

  Breaker& breaker_;
  std::shared_ptr<Spares> spares_ = std::make_shared<Spares>();
  CaptureFile file_;
  std::mutex mutex_;
  capture::Notes pending_;
  size_t pending_count_ = 1;
  u64 pending_since_ = platform::now();
  u64 dropped_ = 0;
  size_t sites_written_ = 0;
  Ticker ticker_;
};

/// A user's text, cut to what a note keeps.
inline std::string clipped(std::string_view text) { return std::string(text.substr(0, 256)); }

}  // namespace warptape::runtime
