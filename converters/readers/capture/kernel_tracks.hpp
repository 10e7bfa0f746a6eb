// The tracks of one kernel name on one device of one rank.
#pragma once

#include "capture/events.hpp"
#include "model/lanes.hpp"
#include "readers/capture/catalog.hpp"

namespace warptape::readers {

/// The thread that opened a channel. It is the same in every execution. Openers sort in the order of their tracks.
struct Opener {
  bool host_thread;  ///< Outside any grid. Its number is then in block_x.
  u32 block_z;
  u32 block_y;
  u32 block_x;
  u32 thread;
  detail::Unit unit;
  u32 role;

  Opener(const capture::Channel& channel, u32 device);
  auto operator<=>(const Opener&) const = default;

  [[nodiscard]] uint64_t hash() const;
  [[nodiscard]] std::string label(u32 warp_size, SiteTable& sites) const;
};

/// Each opener has a track for each lane of the kernel's own track, so executions that overlap do not share tracks.
/// If that would be too many, or if an opener has two channels at once, the tracks are folded: each ring has a track
/// instead, since the channels of a ring never overlap.
class KernelTracks {
 public:
  static constexpr size_t kMaxTracks = 16384;

  /// Holds the openers and rings of all a capture's kernels while the capture lies idle.
  struct Store {
    model::PagedVector<Opener> openers;
    model::PagedVector<u32> rings;
  };

  void add(const Opener& opener, u32 ring);
  void fold();
  /// Gives an execution its lane. Calls must come in order of `start`.
  u32 place(int64_t start, int64_t end) { return lanes_.place(start, end); }
  u32 count_execution() { return executions_++; }
  /// After all of the above.
  void finish(Store& store);

  /// Adds the tracks to the sink. `kernel` is the track for the executions themselves.
  void declare(model::Sink& sink, const model::Track& kernel, const Store& store, u32 warp_size, SiteTable& sites);
  /// Frees what declare() has loaded.
  void release();

  [[nodiscard]] bool is_folded() const { return folded_; }
  [[nodiscard]] u32 kernel_track() const { return kernel_track_; }
  [[nodiscard]] u32 channel_track(const Opener& opener, u32 ring, u32 lane) const;

  /// What the capture has of the kernel's skipped launches.
  struct Skips {
    bool has_totals = false;
    bool lacks_events = false;        ///< They recorded more than their totals hold.
    bool are_totals_partial = false;  ///< Some sums may have wrapped, or are missing.

    [[nodiscard]] bool are_summed() const { return has_totals && !lacks_events; }
  };
  Skips skips;

 private:
  std::map<Opener, u32> openers_;  ///< After declare(), both maps give the offset from `kernel_track_`.
  std::map<u32, u32> rings_;
  bool folded_ = false;
  model::Lanes lanes_;
  size_t first_stored_ = 0;  ///< Among the store's rings if the tracks are folded, else among its openers.
  size_t stored_ = 0;
  u32 kernel_track_ = 0;
  u32 executions_ = 0;
};

}  // namespace warptape::readers
