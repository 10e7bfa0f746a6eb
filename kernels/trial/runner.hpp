// Runs trials on process groups.
#pragma once

#include <array>
#include <string_view>
#include <warptape/process_group.hpp>

#include "trial/arena.hpp"

namespace warptape::trial {

/// By Op.
constexpr std::array<std::string_view, 11> kOpNames = {
    "all_reduce", "all_reduce_coalesced", "reduce",  "reduce_scatter", "broadcast", "all_gather", "gather",
    "scatter",    "all_to_all",           "barrier", "send_recv"};

std::string describe(const Trial& trial);

/// Every operation, even and uneven, with every type and reduction. The count is left zero.
std::vector<Trial> every_kind(u32 ranks);
/// Gives it a count up to `most`, a root, an alignment and a place.
Trial varied(Trial trial, u64 most, u64 seed);

/// `memory` is from Arena::prepare.
Work start(ProcessGroup& group, const Trial& trial, void* memory);

/// A trial on the ranks that this process has.
class Run {
 public:
  explicit Run(std::vector<ProcessGroup>& groups);

  void prepare(const Trial& trial);
  void start();
  void wait() const;
  /// Like wait(), if the ranks end in time. Returns whether they did.
  bool wait_for(std::chrono::milliseconds time) const;  // NOLINT(modernize-use-nodiscard)
  /// Throws unless every element is right.
  void check() const;

  void run(const Trial& trial) {
    prepare(trial);
    start();
    wait();
    check();
  }

 private:
  std::vector<ProcessGroup>* groups_;
  Trial trial_{};
  std::vector<std::unique_ptr<Arena>> arenas_;
  std::vector<void*> memory_;
  std::vector<Work> works_;
};

}  // namespace warptape::trial
