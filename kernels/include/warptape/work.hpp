// A call of a process group that may still be running.
#pragma once

#include <chrono>
#include <cstdint>
#include <future>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace warptape {

/// A rank timed out, the ranks disagreed or a device failed. The ranks' groups are of no use after it.
struct GroupFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// It may outlive its group. That of a call which was captured into a graph has ended at once.
class Work {
 public:
  // NOLINTNEXTLINE(performance-unnecessary-value-param): it is moved.
  Work(std::shared_future<void> future, std::uint64_t sequence) : future_(std::move(future)), sequence_(sequence) {}

  /// Whether it has ended, well or not.
  [[nodiscard]] bool test() const { return future_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }

  /// Blocks until it has ended. Throws GroupFailure if it failed.
  void wait() const { future_.get(); }

  /// Why it failed. Nothing while it runs, or if it went well.
  [[nodiscard]] std::optional<std::string> error() const {
    try {
      if (test()) wait();
      return std::nullopt;
    } catch (const GroupFailure& failure) {
      return failure.what();
    }
  }

  [[nodiscard]] const std::shared_future<void>& future() const { return future_; }

  /// Its number in its group, from 1. All ranks agree on that of a collective. Sends and receives are counted apart.
  [[nodiscard]] std::uint64_t sequence() const { return sequence_; }

 private:
  std::shared_future<void> future_;
  std::uint64_t sequence_;
};

}  // namespace warptape
