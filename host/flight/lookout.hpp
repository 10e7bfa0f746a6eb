// Boils one device's events down to what the flight recorder needs: which channels worked for what, and when.
#pragma once

#include "capture/events.hpp"
#include "flight/tracker.hpp"

namespace warptape::flight {

class Lookout {
 public:
  Lookout(Tracker& tracker, u32 device) : tracker_(tracker), device_(device) {}

  /// Until the session has a flight entry, it looks at nothing.
  [[nodiscard]] bool is_watching() const { return tracker_.has_entries(); }

  /// `events` are those of the runs.
  void see(std::span<const capture::Run> runs, std::span<const capture::Event> events);
  /// After each pass over all rings.
  void report(bool has_losses);

  /// Any thread may call it.
  void set_clock(const capture::ClockSample& sample, u64 ticks_per_second) {
    tracker_.set_clock(sample, ticks_per_second);
  }

 private:
  struct OpenChannel {
    Stint whole;
    std::optional<Stint> named;  ///< Since its last on_collective.
  };

  void end_named(OpenChannel& channel, u64 ticks);
  void end(OpenChannel& channel, u64 ticks);

  Tracker& tracker_;
  u32 device_;
  std::unordered_map<u32, OpenChannel> open_;  ///< By ring.
  std::vector<Stint> ended_;
  bool has_news_ = false;
  bool had_news_ = false;
};

}  // namespace warptape::flight
