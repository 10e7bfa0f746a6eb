// Turns NCCL's callbacks into a collector's structs. After a thread's first, none allocates or takes a lock.
#pragma once

#include <mutex>

#include "collectors/base/collector.hpp"
#include "collectors/nccl/abi.hpp"
#include "collectors/nccl/handle.hpp"
#include "collectors/nccl/proxy_table.hpp"

namespace warptape::nccl {

// NOLINTBEGIN(clang-analyzer-optin.performance.Padding): each thread's members have cache lines of their own.
class Tracer {
 public:
  /// With no launcher, the process has its rank in its first communicator.
  explicit Tracer(int first_rank);

  [[nodiscard]] const Handles& handles() const { return handles_; }

  /// Returns the communicator's context, and adds the events that it wants to `mask`.
  void* join(const Joining& joining, int& mask);
  void leave(void* context);

  void* start(void* context, const Event& event, int version) noexcept;
  void stop(void* packed) noexcept;
  void change(void* packed, int state, const StateArguments* arguments) noexcept;

  [[nodiscard]] std::vector<std::string> proxy_lines(void* context) const;

 private:
  enum class Level { collectives, proxy, steps };

  /// Place 0 stands for those that are another process's, or that found no room.
  struct alignas(64) Communicator {
    std::atomic<u32> id;  ///< Zero if the place is free.
    SharedWords<capture::NcclCommunicator> note;
    std::atomic<u32> collectives;
    std::atomic<u32> enqueued;  ///< The id of its last collective that has channels.
    // By its proxy thread:
    alignas(64) std::atomic<int> active;  ///< Kernel channels and proxy operations.
    std::atomic<u32> beats;
    std::atomic<u32> started;  ///< The highest id of a task whose channel has begun.
    // By the watch:
    alignas(64) u32 seen_beats;
    u64 seen_since;
    bool has_alarmed;
  };

  static Level chosen_level();
  [[nodiscard]] u32 place_of(const void* context) const;
  void beat(u32 place, int opened);
  void* start_task(u32 place, const Event& event, bool is_collective, int version);
  void* start_operation(u32 place, const Event& event);
  void reach(Handle step, capture::ProxyStage stage, u32 bytes);
  void take_counter(Handle handle, const RcclDiag& diag);
  void write_states(std::vector<capture::NcclProxyState> states) const;
  std::string find_stall(std::chrono::milliseconds timeout);

  Level level_ = chosen_level();
  Handles handles_;
  int pid_;
  std::atomic<bool> has_rccl_counters_ = false;
  collectors::Collector collector_;
  std::mutex joining_;
  u32 last_communicator_ = 0;
  alignas(64) std::atomic<u32> last_id_ = 0;
  alignas(64) std::atomic<u32> last_channel_ = 0;
  std::atomic<u32> operations_lost_ = 0;
  std::array<Communicator, Handle::kPlaces> communicators_{};
  std::array<std::atomic<u64>, 16384> task_numbers_{};  ///< By id: the id, and above it the number.
  ProxyTable operations_;
};
// NOLINTEND(clang-analyzer-optin.performance.Padding)

}  // namespace warptape::nccl
