// The executions of a capture's kernels, and the tracks that they need. The index pass finds them.
#pragma once

#include "readers/capture/coverage.hpp"
#include "readers/capture/interval_merger.hpp"
#include "readers/capture/kernel_tracks.hpp"

namespace warptape::readers {

/// What the channels of one launch have in common. All the replays of a graph's node have the same.
struct GridId {
  u32 device;
  u32 probe;
  u32 grid;

  auto operator<=>(const GridId&) const = default;
};

/// One time that a kernel ran: for a plain launch, or for one replay of a graph's node.
struct Execution {
  Launch launch;
  u64 id;  ///< Unique in its capture.
  u32 device;
  u32 grid;
  TickInterval ticks;
  int64_t start;  ///< On the host's steady clock.
  int64_t end;
  double clock_error_ns;
  u64 channels;  ///< Those that are shown.
  KernelTracks* tracks;
  Shown shown;
  u32 replay;
  bool may_be_several;  ///< Replays that cannot be told apart: see replay_splitter.hpp.
  bool is_summed;       ///< It is shown although it was skipped, and the running totals have its scratch rings' sums.
  u32 lane = 0;         ///< On its kernel's track.
  u32 number = 0;       ///< Among the executions of its kernel that are shown.

  [[nodiscard]] std::pair<int64_t, u64> key() const { return {start, id}; }
  /// Whether its own span is partial.
  [[nodiscard]] bool is_partial() const { return shown.is_partial || may_be_several; }
};

class Executions {
 public:
  struct Kernel {
    int rank;
    bool is_kernel;  ///< And not the code of host threads.
    u32 device;
    model::Text name;

    /// The order of the tracks.
    bool operator<(const Kernel& other) const;
  };
  /// A replay that the gate kept, but that counts as skipped, because some of its warps may have missed the verdict.
  struct Discarded {
    const KernelTracks* tracks;
    int64_t start;
    u32 device;
  };

  KernelTracks& tracks_of(const Launch& launch, u32 device);
  /// Takes the executions that are shown, in any order.
  void add(const Execution& execution);
  /// After the last add(). It gives the executions their lanes.
  void finish();

  /// Returns nothing if none of the execution's channels is shown.
  [[nodiscard]] std::optional<Execution> find(u32 device, const capture::Channel& channel) const;
  /// In order of their keys.
  [[nodiscard]] const model::PagedVector<Execution>& by_start() const { return by_start_; }

  /// Call it before the capture lies idle. The tracks must then be declared again.
  void release();

  std::map<Kernel, KernelTracks> kernels;
  KernelTracks::Store track_store;
  model::PagedVector<Discarded> discarded;
  u64 channels_cut = 0;  ///< Those that the capture has, but whose block is not in the sample that is shown.
  u64 in_doubt = 0;      ///< Executions that may be several.
  std::optional<model::Shortfall> shortfall;

 private:
  /// Sorted by grid alone, the replays of a graph with many nodes would each be on another page. So the executions
  /// are sorted first by the period in which they begin, and those that ran together lie together.
  struct Location {
    u64 period;
    GridId grid;
    u64 begin;
    u64 end;
    size_t index;  ///< In `by_start_`.

    [[nodiscard]] std::tuple<u64, GridId, u64> key() const { return {period, grid, begin}; }
  };

  model::ExternalSorter<Execution> unsorted_;
  model::PagedVector<Execution> by_start_;
  SortedTable<Location> locations_;
};

}  // namespace warptape::readers
