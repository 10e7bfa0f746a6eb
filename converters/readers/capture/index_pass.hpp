// The first pass over a capture's events. It finds the kernels' executions and the tracks that they need.
#pragma once

#include "readers/capture/execution_finder.hpp"

namespace warptape::readers {

class IndexPass {
 public:
  /// The pass fills `executions`.
  IndexPass(Catalog& catalog, Executions& executions)
      : catalog_(catalog), executions_(executions), omissions_(catalog) {}

  void add(const capture::EventBlock& block);
  /// After the last add().
  void finish(Omissions::Files files, const ExecutionFinder::UseWork& use_work);

  /// The ticks that NPKit's buffers cover, by rank and device.
  using NpkitTicks = std::map<std::pair<int, u32>, TickInterval>;
  [[nodiscard]] const NpkitTicks& npkit_ticks() const { return npkit_ticks_; }

 private:
  struct OpenChannel {
    capture::Channel channel;
    Launch launch;
    u64 last_time;
    u64 next_record = 0;
    std::optional<capture::Event> collective;  ///< The record that named the collective that the channel works for.
    u64 lost_records = 0;
    u64 dropped = 0;  ///< Those of the lost records that came after the channel's last record.
    bool is_damaged = false;
    bool has_single_events = false;  ///< And not only totals.
  };

  void add_npkit(u32 device, const capture::Run& run, std::span<const capture::Event> events);
  void add_instrumented(u32 device, const capture::Run& run, std::span<const capture::Event> events);
  void see_loss(u32 device, const capture::Run& run, OpenChannel& open);
  void end_work(u32 device, OpenChannel& open, bool unfinished);
  void end_channel(u32 device, OpenChannel& open, bool unfinished);
  bool overlaps_own_channel(u64 opener, const TickInterval& channel);

  Catalog& catalog_;
  Executions& executions_;
  Omissions omissions_;
  NpkitTicks npkit_ticks_;
  std::unordered_map<u64, u64> ring_times_;          ///< When each ring's last channel ended, by device and ring.
  std::map<std::pair<u32, u32>, OpenChannel> open_;  ///< By device and ring.
  /// The begin and the end of each opener's latest channel.
  std::unordered_map<u64, std::pair<u64, u64>> latest_channels_;
  IntervalMerger<GridId, BusyInterval> busy_;
  NamedIntervals named_;
};

}  // namespace warptape::readers
