// Turns NCCL's callbacks into a collector's structs.
#pragma once

#include <mutex>
#include <optional>

#include "collectors/base/collector.hpp"
#include "collectors/nccl/proxy_table.hpp"
#include "collectors/nccl/task_log.hpp"

namespace warptape::nccl {

// NOLINTBEGIN(clang-analyzer-optin.performance.Padding): each thread's members have cache lines of their own.
class Tracer final : public collectors::Collector {
 public:
  /// `first` is the process's first communicator. Without a launcher, its rank there becomes the session's rank.
  explicit Tracer(const InitArguments& first);

  void start(collectors::CollectorSession& session) override;
  void flush(capture::DumpTrigger trigger) override;
  void stop() override;
  std::optional<capture::DumpCause> find_stall() override;
  capture::Progress progress(bool with_groups) override;

  [[nodiscard]] const Handles& handles() const { return handles_; }

  /// Returns the communicator's context, and adds the events that it wants to `mask`.
  void* join(const InitArguments& arguments, int& mask);
  void leave(void* context);

  void* start_event(void* context, const Event& event, int version) noexcept;
  void stop_event(void* packed) noexcept;
  void change_event(void* packed, int state, const StateArguments* arguments) noexcept;

  [[nodiscard]] std::vector<std::string> proxy_lines(void* context) const;

 private:
  enum class Level { collectives, proxy, steps };

  static Level chosen_level();
  [[nodiscard]] u32 place_of(const void* context) const;
  [[nodiscard]] capture::NcclMember member_of(const InitArguments& arguments, u32 device) const;
  void heartbeat(u32 place);
  void* start_channel(u32 place, const Event& event);
  void* start_operation(u32 place, const Event& event);
  void reach(Handle step, capture::ProxyStage stage, u32 bytes);
  void take_counter(Handle handle, const RcclDiag& diag);
  void write_states(std::vector<capture::NcclProxyState> states) const;

  Level level_ = chosen_level();
  Quirks quirks_;
  bool has_channels_;
  Handles handles_;
  int pid_;
  std::atomic<bool> has_rccl_counters_ = false;
  collectors::CollectorSession* session_ = nullptr;
  std::mutex communicators_mutex_;
  u32 last_communicator_ = 0;
  alignas(64) std::atomic<u32> last_channel_ = 0;
  std::atomic<u32> operations_lost_ = 0;
  Communicators communicators_{};
  std::unique_ptr<TaskLog> tasks_;
  ProxyTable operations_;
};
// NOLINTEND(clang-analyzer-optin.performance.Padding)

}  // namespace warptape::nccl
