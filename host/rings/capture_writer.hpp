// Gathers a session's notes and events from any thread, and passes them to its session log and its file.
#pragma once

#include <utility>
#include <warptape/settings.hpp>

#include "capture/events.hpp"
#include "capture/session_log.hpp"
#include "rings/capture_file.hpp"

namespace warptape::runtime {

class CaptureWriter {
 public:
  /// Passes notes that are kept elsewhere, such as flight entries, to one or more calls of `write`. Returns how many of
  /// them have been lost so far.
  using Gather = std::function<u64(const std::function<void(capture::Notes)>& write, bool is_last)>;

  CaptureWriter(const capture::Process& process, const Settings& settings, capture::SessionLog& session_log,
                ErrorLatch& latch, Gather gather);

  /// These never wait for the disk. If the disk is far behind, the note is left out of the file and counted.
  void note(capture::Launch launch);
  void note(capture::Device device);
  void note(capture::Group group);
  void note(const capture::ClockSample& sample);
  void note(capture::Checkpoint checkpoint);
  void note(const capture::Omission& omission);
  void note(const capture::RunningTotal& total);

  /// Makes the Gather function run soon.
  void wake() { thread_.wake(); }

  /// Encodes the block on the calling thread, which has it in its cache, and leaves it empty. Waits while the disk is
  /// behind, so it is for background threads only.
  void add(capture::EventBlock& block, capture::EventEncoder& encoder);
  /// Whether events still go to the file. If not, only the rings and the session log hold anything.
  [[nodiscard]] bool keeps_events() const { return keeps_all_ && !file_.is_full(); }

  /// flush() and close() return whether everything was written in time.
  bool flush(Deadline deadline);
  /// Puts newly registered sites in the session log now, without waiting for the next step.
  void note_new_sites();
  bool close(Deadline deadline);

  [[nodiscard]] const CaptureFile& file() const { return file_; }

 private:
  static constexpr size_t kBatch = 2048;
  static constexpr size_t kMaxPending = 65536;

  template <class Note>
  void queue(std::vector<Note> capture::Notes::* list, Note note);
  Duration step(PeriodicThread::Reason reason);
  void write_pending(bool is_last);
  void write(const capture::Notes& notes, u64 since);
  void write_ending();

  capture::SessionLog& session_log_;
  ErrorLatch& latch_;
  Gather gather_;
  bool keeps_all_;
  CaptureFile file_;

  std::mutex sites_mutex_;
  std::atomic<size_t> sites_noted_ = 0;

  std::mutex mutex_;
  capture::Notes pending_;
  size_t pending_count_ = 0;
  u64 pending_since_ = 0;
  u64 dropped_ = 0;
  std::map<u32, capture::Checkpoint> last_checkpoints_;
  std::atomic<bool> is_over_;  ///< If set, the file gets nothing more except its last note.
  std::atomic<u64> events_past_limit_ = 0;

  std::mutex writing_mutex_;  ///< Held while the disk is behind, so only background threads take it.
  std::atomic<u64> lost_elsewhere_ = 0;
  PeriodicThread thread_;
};

}  // namespace warptape::runtime
