// The handle that a kernel is given, and the channel that it opens with it.
#pragma once

#include <warptape/device/lease.hpp>

#ifndef WARPTAPE_ENABLED
/// Define it as 0 and the macros leave no instruction. Their arguments are still type-checked.
#define WARPTAPE_ENABLED 1
#endif

#ifndef WARPTAPE_KEEP_OLDEST
/// Define it as 1 and a full ring keeps its oldest events. That adds a comparison to each event.
#define WARPTAPE_KEEP_OLDEST 0
#endif

#if !WARPTAPE_ENABLED
#define WARPTAPE_DETAIL_MODE ::warptape::detail::Mode::off
#elif WARPTAPE_KEEP_OLDEST
#define WARPTAPE_DETAIL_MODE ::warptape::detail::Mode::keep_oldest
#else
#define WARPTAPE_DETAIL_MODE ::warptape::detail::Mode::keep_newest
#endif

namespace warptape {

/// Room for a channel between functions that cannot pass it on. It may be `__shared__`.
struct ParkedChannel {
  detail::Tape tape;
};

/// Names a process group to a kernel. Group::id() gives one.
struct GroupId {
  u32 number = 0;
};

/// One thread's stream of events. The mode is in the type, so that files built with different settings can be linked.
template <detail::Mode kMode>
class BasicChannel {
 public:
  static constexpr bool kEnabled = kMode != detail::Mode::off;

  WARPTAPE_INLINE explicit BasicChannel(const detail::Tape& tape) : tape_(tape) {}
  BasicChannel(const BasicChannel&) = delete;
  BasicChannel& operator=(const BasicChannel&) = delete;
  WARPTAPE_INLINE BasicChannel(BasicChannel&& other) noexcept : tape_(other.tape_) { other.tape_ = {}; }
  /// Closes this one, and takes the other's place.
  WARPTAPE_INLINE BasicChannel& operator=(BasicChannel&& other) noexcept {
    const detail::Tape taken = other.tape_;
    other.tape_ = {};
    close();
    tape_ = taken;
    return *this;
  }
  WARPTAPE_INLINE ~BasicChannel() { close(); }

  /// Gives the ring back. The destructor does it too. Later events are ignored.
  WARPTAPE_INLINE void close() {
    if constexpr (kEnabled) detail::close_tape<kMode>(tape_);
  }

  /// Moves the channel into `spot`, where resume() finds it. Only the recording thread writes there.
  /// The ring stays leased until a resumed channel is closed.
  WARPTAPE_INLINE void park(ParkedChannel& spot) {
    if constexpr (kEnabled) {
      if (tape_.mask != 0) spot.tape = tape_;
      tape_ = {};
    }
  }

  /// Says that the events from here on belong to that collective. For kernels with a standing probe,
  /// and for those that run several collectives in one launch.
  WARPTAPE_INLINE void on_collective(GroupId group, u32 sequence) {
    if constexpr (kEnabled) {
      write<detail::Kind::control>(detail::control_word(detail::Control::collective, group.number), sequence);
    }
  }

  /// For the macros. The clock is read first: the rest then runs while its result is on the way.
  template <detail::Kind kKind>
  WARPTAPE_INLINE void write(u32 site, u32 payload) {
    const u64 time = platform::now();
    if constexpr (detail::is_begin(kKind)) {
      append({static_cast<u32>(time), static_cast<u32>(time >> 32), site, payload});
    } else {
      append(tape_.stamped(time, site, payload));
    }
  }

  /// For the macros.
  WARPTAPE_INLINE void write_scope_end() {
    const u64 time = platform::now();
    append({static_cast<u32>(time), static_cast<u32>(time >> 32), tape_.cursor, platform::anything()});
  }

  /// For the macros.
  WARPTAPE_INLINE void write_continuation(u32 first, u32 second) {
    if (is_full()) return;
    tape_.append(
        {first, tape_.cursor, detail::control_word(detail::Control::continuation, ++tape_.continuations), second});
  }

 private:
  [[nodiscard]] WARPTAPE_INLINE bool is_full() const {
    return kMode == detail::Mode::keep_oldest && tape_.cursor == tape_.limit;
  }

  WARPTAPE_INLINE void append(Record record) {
    if (is_full()) {
      ++tape_.dropped;
    } else {
      tape_.append(record);
    }
  }

  detail::Tape tape_;
};

using Channel = BasicChannel<WARPTAPE_DETAIL_MODE>;

/// A channel that goes back to its spot when its block ends, unless it has been moved away.
template <detail::Mode kMode>
class ResumedChannel : public BasicChannel<kMode> {
 public:
  WARPTAPE_INLINE ResumedChannel(const detail::Tape& tape, ParkedChannel& spot)
      : BasicChannel<kMode>(tape), spot_(spot) {}
  ResumedChannel(const ResumedChannel&) = delete;
  ResumedChannel& operator=(const ResumedChannel&) = delete;
  WARPTAPE_INLINE ~ResumedChannel() { this->park(spot_); }

 private:
  ParkedChannel& spot_;
};

/// Takes a channel out of `spot`. `recorder` picks the thread that parked it, or one that has met that
/// thread at a barrier since.
template <detail::Mode kMode = WARPTAPE_DETAIL_MODE>
WARPTAPE_INLINE ResumedChannel<kMode> resume(ParkedChannel& spot, Recorder recorder = per_warp()) {
  detail::Tape tape{};
  if (BasicChannel<kMode>::kEnabled && recorder.records) {
    tape = spot.tape;
    spot.tape.mask = detail::Tape::kIdle;
    spot.tape.live = false;
  }
  return {tape, spot};
}

/// A plain value that a Session hands out, to be passed to a kernel or stored where the kernel finds it.
/// A default one records nothing. One whose session has ended is still safe to use.
struct Probe {
  detail::Launch launch;

  /// Leases a ring for each thread that `recorder` picks. It never waits and holds no barrier.
  template <detail::Mode kMode = WARPTAPE_DETAIL_MODE>
  [[nodiscard]] WARPTAPE_INLINE BasicChannel<kMode> open(Recorder recorder = per_warp(), Role role = {}) const {
    if constexpr (BasicChannel<kMode>::kEnabled) {
      return BasicChannel<kMode>(detail::open_tape<kMode>(launch, recorder, role));
    } else {
      return BasicChannel<kMode>(detail::Tape{});
    }
  }

  template <detail::Mode kMode = WARPTAPE_DETAIL_MODE>
  [[nodiscard]] WARPTAPE_INLINE BasicChannel<kMode> open(Role role) const {
    return open<kMode>(per_warp(), role);
  }

  /// Rings are sized by how many channels the grid could open. If few of them will, say so and they get larger rings.
  [[nodiscard]] WARPTAPE_INLINE Probe expecting(u32 channels) const {
    Probe probe = *this;
    probe.launch.channels = channels;
    return probe;
  }
};

}  // namespace warptape
