// Turns successive copies of one ring into runs of events, each with its channel, and counts what it missed.
#pragma once

#include <warptape/device/pool.hpp>

#include "capture/events.hpp"
#include "runtime/ring_scanner.hpp"

namespace warptape::runtime {

/// Where the readers of a pool put what they find.
struct Harvest {
  capture::EventBlock block;
  u32 first_probe = 0;  ///< Earlier probes are of sessions that have ended. Their channels are passed over.
  /// Lost records count as events until a close tells how many of them were not.
  int64_t lost_events = 0;
  bool saw_keep_oldest = false;
};

class RingReader {
 public:
  explicit RingReader(u32 slot) : slot_(slot) {}

  /// `owner` and `lease` must have been copied after `ring`.
  void read(const RingCopy& ring, const detail::Owner& owner, detail::Lease lease, Harvest& harvest);

  /// The position up to which the ring has been read.
  [[nodiscard]] u64 next() const { return scanner_.next(); }

 private:
  struct Segment;

  void finish_closed(const RingCopy& ring, Segment& segment, detail::Lease lease, Harvest& harvest);
  void finish_open(const RingCopy& ring, const Segment& segment, const detail::Owner& owner, detail::Lease lease,
                   Harvest& harvest);
  void accept(const RingCopy& ring, const Segment& segment, const detail::Owner& owner, capture::Run run,
              Harvest& harvest);

  RingScanner scanner_;
  u32 slot_;
  u32 overhead_ = 0;  ///< Follows Lease::overhead.
  /// The lease whose records were read last, unless its close was among them.
  struct OpenLease {
    u64 time;
    u64 position;
  };
  std::optional<OpenLease> open_;
};

/// When the channel was opened.
inline u64 open_time(const detail::Owner& owner) { return u64{owner.records[0].payload} << 32 | owner.records[0].low; }

}  // namespace warptape::runtime
