// A device's rings, and how far each has been read. A pool outlives its session, so that an old probe never
// points at freed memory, and the next session with the same settings takes it over.
#pragma once

#include <functional>

#include "capture/ring_reader.hpp"
#include "runtime/device.hpp"

namespace warptape::runtime {

class RingPool {
 public:
  struct Release {
    void operator()(RingPool* pool) const noexcept;
  };
  using Loan = std::unique_ptr<RingPool, Release>;

  static Loan borrow(const PoolRequest& request);

  RingPool(const PoolRequest& request, std::unique_ptr<Device> device);

  struct Progress {
    size_t unread_rings = 0;  ///< When the poll began. A leased one counts unless it is silent.
    size_t leased_rings = 0;
    size_t rings_of_kernels = 0;  ///< Those of them that will be given back when their kernel ends.
    double fill = 0;              ///< The largest share of a ring that had been written since the last poll.
  };

  /// Reads what is new in every ring, calling `after_ring` after each. `may_pack` allows a kernel to help.
  Progress poll(capture::Harvest& harvest, bool may_pack, const std::function<void()>& after_ring);

  [[nodiscard]] Device& device() const { return *device_; }
  /// As of the last poll.
  [[nodiscard]] detail::Refusals refusals() const { return device_->mirror->refusals; }

 private:
  /// For how many polls a ring has shown the same lease word, and the same record where the next is due.
  struct Silence {
    Record head{};
    u32 cursor = 0;
    u32 polls = 0;

    [[nodiscard]] bool goes_on(const Record& new_head, u32 new_cursor) const {
      return cursor == new_cursor && std::memcmp(&head, &new_head, sizeof head) == 0;
    }
  };

  [[nodiscard]] Range head_of(RingPlace ring) const;
  [[nodiscard]] const Record& mirrored(size_t offset) const;
  Progress plan_reads();
  void plan_ring(size_t index, u32 cursor);
  void copy_rings(bool may_pack);
  u64 recent_time();

  PoolRequest request_;
  std::unique_ptr<Device> device_;
  std::vector<capture::RingReader> readers_;  ///< One for each ring of the geometry.
  std::vector<u32> read_cursors_;             ///< By slot.
  std::vector<u32> read_overheads_;           ///< Across a bus, it may arrive after the cursor.
  std::vector<Range> lease_ranges_;
  std::vector<Silence> silences_;
  std::vector<size_t> silent_;

  // The plan of one poll.
  std::vector<size_t> unread_;
  std::vector<Range> ring_ranges_;
  std::vector<Range> table_ranges_;

  u64 latest_open_ = 0;
  u64 latest_open_seen_ = 0;  ///< On the host's clock.
};

}  // namespace warptape::runtime
