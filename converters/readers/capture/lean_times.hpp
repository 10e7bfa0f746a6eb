// Turns a lean channel's records into ordinary events, and their SM cycles into true time.
//
// The SM's clock changes its rate, so an event waits here for an anchor after it. Anchors are only as fine as the
// timer's step. Those that lie close together would add that error to every span, so not all become knots of the fit.
#pragma once

#include <functional>

#include "capture/events.hpp"
#include "readers/capture/catalog.hpp"

namespace warptape::readers {

/// What the lean channels of one capture share.
struct LeanContext {
  std::map<const Catalog::Device*, double> ns_per_cycle;  ///< As last measured.
  size_t held = 0;
};

class LeanTimes {
 public:
  /// An event, or a loss of that many records, at a time on the host's steady clock.
  using Use = std::function<void(const capture::Event& event, u64 lost, int64_t time)>;

  LeanTimes(LeanContext& context, const Catalog::Device& device, model::Problems& problems, int64_t opened)
      : context_(&context), device_(&device), problems_(&problems), reached_(opened) {}

  /// It takes every event of the channel from its first lean record on.
  void add(const capture::Event& event, const Use& use);
  /// The true time of the anchor that came last, if it still waits for one.
  void add_time(u64 ticks, const Use& use);
  void lose(u64 records);
  /// Gives out all that waits.
  void finish(const Use& use);

 private:
  struct Held {
    capture::Event event;
    u64 lost;
    u64 cycles;
  };
  struct Anchor {
    u64 cycles;
    int64_t time;
  };

  void hold(const capture::Event& event, u64 cycles, u64 lost = 0);
  void add_lean(const capture::Event& event);
  void set_cycles(u64 cycles);
  void add_anchor(Anchor anchor, const Use& use);
  [[nodiscard]] double step_ns() const;
  double rate_of_rest();
  void release(Anchor origin, double ns_per_cycle, const Use& use);

  LeanContext* context_;
  const Catalog::Device* device_;
  model::Problems* problems_;
  std::vector<Held> held_;
  std::optional<size_t> adrift_ = 0;  ///< From this one on, the clock's high word is a guess.
  u64 cycles_ = 0;
  bool awaits_time_ = false;
  bool is_in_doubt_ = false;
  std::optional<Anchor> knot_;
  std::optional<Anchor> latest_;
  std::optional<double> ns_per_cycle_;
  int64_t reached_;
};

}  // namespace warptape::readers
