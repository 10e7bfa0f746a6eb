// What stands behind a Session. No function of it throws, and none does anything in a forked child.
#pragma once

#include <map>
#include <warptape/settings.hpp>

#include "runtime/attachment.hpp"

namespace warptape::runtime {

class Core {
 public:
  /// A core that closes when the process exits, if not before. Null, after one message, if tracing cannot start.
  static std::shared_ptr<Core> open(const Settings& settings) noexcept;

  explicit Core(const Settings& settings);

  struct ProbeRequest {
    std::string_view name;
    capture::LaunchKind kind;
    Stream stream;
    std::optional<int> rank;
    u64 collective = 0;
  };
  Probe probe(const ProbeRequest& request) noexcept;

  /// Runs `take(journal)` unless the session has closed or failed.
  void note(const std::function<void(Journal&)>& take) noexcept;

  /// Whether work put on the stream now can be recorded: now, or in a later replay.
  bool would_record(Stream stream) noexcept;

  void set_recording(bool recording, std::optional<Stream> stream) noexcept;
  bool flush() noexcept;
  void close() noexcept;

  [[nodiscard]] bool is_usable() const noexcept;
  [[nodiscard]] bool is_recording() const noexcept { return is_usable() && recording_; }
  [[nodiscard]] bool on_gpu() const noexcept { return on_gpu_; }
  [[nodiscard]] int rank() const noexcept { return settings_.rank; }
  [[nodiscard]] std::string path() const { return journal_.file().path().string(); }

 private:
  std::shared_ptr<Attachment> attachment(int ordinal);
  std::vector<std::shared_ptr<Attachment>> attachments();

  Settings settings_;
  u32 number_;
  u32 generation_;
  bool on_gpu_;
  std::atomic<bool> recording_;
  std::atomic<bool> closed_ = false;
  Breaker breaker_;
  Journal journal_;

  std::timed_mutex attach_mutex_;  ///< Held across driver calls, so nobody else waits for it without a limit.
  std::mutex list_mutex_;
  std::map<int, std::shared_ptr<Attachment>> attachments_;
};

}  // namespace warptape::runtime
