// The probe that a kernel is given, and the channel that the kernel opens with it.
#pragma once

#include <warptape/device/open.hpp>
#include <warptape/device/totals.hpp>

namespace warptape {

/// Storage for a channel, to hand it to a function that cannot take it as an argument. It may be `__shared__`.
struct ParkedChannel {
  detail::Tape tape;
};

/// Identifies a process group inside a kernel. Group::id() returns one.
struct GroupId {
  u32 number = 0;
};

/// One thread's stream of events. The mode is part of the type, so that files which were built with different settings
/// can be linked together.
template <Mode kMode>
class BasicChannel : private detail::Totals<kMode == Mode::totals> {
 public:
  static constexpr bool kEnabled = kMode != Mode::off;

  WARPTAPE_INLINE explicit BasicChannel(const detail::Tape& tape) : tape_(tape) {}
  BasicChannel(const BasicChannel&) = delete;
  BasicChannel& operator=(const BasicChannel&) = delete;
  WARPTAPE_INLINE BasicChannel(BasicChannel&& other) noexcept : tape_(other.take_tape()) {}
  /// Closes this channel, and takes over `other`.
  WARPTAPE_INLINE BasicChannel& operator=(BasicChannel&& other) noexcept {
    const detail::Tape taken = other.take_tape();
    close();
    tape_ = taken;
    return *this;
  }
  WARPTAPE_INLINE ~BasicChannel() { close(); }

  /// Returns the ring, as the destructor does. Later events are ignored.
  WARPTAPE_INLINE void close() {
    this->close_totals(tape_);
    if constexpr (kEnabled) detail::close_tape<kMode>(tape_);
  }

  /// Moves the channel into `spot`, where resume() finds it. Only the recording thread writes there.
  /// The ring stays leased until a resumed channel is closed.
  WARPTAPE_INLINE void park(ParkedChannel& spot) {
    if constexpr (kEnabled) {
      this->write_totals(tape_);
      if (tape_.ended != 0) anchor();
      if (tape_.mask != 0) spot.tape = tape_;
      tape_ = {};
    }
  }

  /// Attributes the following events to the given collective. Use it in kernels with a standing probe, and in kernels
  /// that run several collectives in one launch.
  WARPTAPE_INLINE void on_collective(GroupId group, u32 sequence) {
    if constexpr (kEnabled) {
      this->write_totals(tape_);
      write<detail::Kind::control>(detail::control_word(detail::Control::collective, group.number), sequence);
    }
  }

  /// In lean mode, records the SM's cycle counter together with the true time. In other modes it does nothing.
  WARPTAPE_INLINE void anchor() {
    if constexpr (kMode == Mode::lean) tape_.append_timed_anchor();
  }

  /// For the macros. The clock is read first, so that the remaining instructions hide the latency of that read.
  template <detail::Kind kKind>
  WARPTAPE_INLINE void write(u32 site, u32 payload) {
    this->note_other_event();
    if constexpr (kMode == Mode::lean && kKind == detail::Kind::scope_begin) {
      tape_.append_lean(0, detail::id_of(site), platform::low_cycles());
    } else if constexpr (kMode == Mode::lean && kKind == detail::Kind::pair_begin) {
      // An ordinary begin has no stamp, and the host needs the time in a following record to validate it. Lean records
      // have no such time, so the begin is written as a lean record after an anchor.
      tape_.append_timed_anchor();
      tape_.append_lean(detail::kLeanPairBegin, detail::id_of(site), payload);
    } else if constexpr (detail::is_begin(kKind)) {
      append(detail::unstamped(platform::now(), site, payload));
    } else {
      if constexpr (kMode == Mode::lean) tape_.append_anchor();
      append(tape_.stamped(platform::now(), site, payload));
    }
  }

  /// For the macros.
  WARPTAPE_INLINE void write_scope_end() {
    if constexpr (kMode == Mode::lean) {
      // Hold the end in a register until the next record. For an innermost scope, the compiler knows that no earlier
      // end is pending, and removes this test.
      if (tape_.ended == 0) {
        // The condition matters: ptxas moves a loop's exit test above a conditional read of the clock, but not above an
        // unconditional one.
        if (tape_.live) tape_.end = platform::low_cycles();
        tape_.ended = detail::kLeanEnded;
        return;
      }
      tape_.append_anchor();
    }
    const u64 time = platform::now();
    append(detail::unstamped(time, tape_.cursor, platform::anything()));
  }

  /// For the collectors: writes a record with a time that the caller has already read.
  WARPTAPE_INLINE void write_at(u64 time, u32 site, u32 payload) { append(tape_.stamped(time, site, payload)); }

  /// For the collectors: the address in the ring that lies `bytes` after the next record.
  [[nodiscard]] WARPTAPE_INLINE u64 address_after(u32 bytes) const {
    return platform::join(platform::select_bits(tape_.mask, tape_.cursor + bytes, tape_.ring_low), tape_.ring_high);
  }

  /// For the macros.
  WARPTAPE_INLINE void write_continuation(u32 first, u32 second) {
    if (!is_full()) tape_.append_continuation(first, second);
  }

  /// For the macros in totals mode. A scope's begin returns the ticks that the ended scopes cover, and its end takes
  /// that number back. The end returns the ticks of the scopes within.
  WARPTAPE_INLINE u32 begin_total() {
    this->count_open_scopes(1);
    return tape_.end;
  }
  WARPTAPE_INLINE u32 end_total(u32 covered, u32 ticks) {
    this->count_open_scopes(~0U);
    const u32 inner_ticks = tape_.end - covered;
    tape_.end = covered + ticks;
    return inner_ticks;
  }
  template <u32 kSlot>
  WARPTAPE_INLINE void add_total(const detail::SiteTotal& more) {
    this->template add_to_slot<kSlot>(tape_, more);
  }
  /// Whether the launch was skipped, so that the channel's spans will not be saved.
  [[nodiscard]] WARPTAPE_INLINE bool keeps_only_sums() const { return tape_.totals_key() != 0; }
  /// Writes the begin of a scope that began `age` ticks ago.
  WARPTAPE_INLINE void write_late_begin(u32 age, u32 site, u32 payload) {
    this->note_other_event();
    append(detail::unstamped(platform::now() - age, site, payload));
  }

 private:
  WARPTAPE_INLINE detail::Tape take_tape() {
    this->write_totals(tape_);
    const detail::Tape taken = tape_;
    tape_ = {};
    return taken;
  }

  [[nodiscard]] WARPTAPE_INLINE bool is_full() const {
    return kMode == Mode::keep_oldest && tape_.cursor == tape_.limit;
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

/// What `Probe::open<kMode>()` returns.
#if WARPTAPE_ENABLED
template <Mode kMode>
using ChannelIn = BasicChannel<kMode>;
#else
template <Mode>
using ChannelIn = BasicChannel<Mode::off>;
#endif
using Channel = ChannelIn<WARPTAPE_DETAIL_DEFAULT_MODE>;

/// A channel that parks itself again when it is destroyed, unless it has been moved from.
template <Mode kMode>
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

/// Takes a parked channel out of `spot`. `recorder` must pick the thread that parked it, or a thread that has since
/// passed a barrier together with that thread.
template <Mode kAsked = WARPTAPE_DETAIL_DEFAULT_MODE, Mode kMode = WARPTAPE_DETAIL_MODE(kAsked)>
WARPTAPE_INLINE ResumedChannel<kMode> resume(ParkedChannel& spot, Recorder recorder = per_warp()) {
  detail::Tape tape{};
  if (BasicChannel<kMode>::kEnabled && recorder.records) {
    tape = spot.tape;
    spot.tape.mask = detail::Tape::kIdle;
    spot.tape.live = false;
  }
  return {tape, spot};
}

/// A plain value that a Session hands out. Pass it to a kernel, or store it where the kernel can find it. A default
/// probe records nothing. A probe whose session has ended is still safe to use.
struct Probe {
  detail::Launch launch;

  /// Opens a channel, and leases a ring for each thread that `recorder` picks. It never waits, and contains no barrier.
  template <Mode kAsked = WARPTAPE_DETAIL_DEFAULT_MODE, Mode kMode = WARPTAPE_DETAIL_MODE(kAsked)>
  [[nodiscard]] WARPTAPE_INLINE BasicChannel<kMode> open(Recorder recorder = per_warp(), Role role = {}) const {
    if constexpr (BasicChannel<kMode>::kEnabled) {
      return BasicChannel<kMode>(detail::open_tape<kMode>(launch, recorder, role));
    } else {
      return BasicChannel<kMode>(detail::Tape{});
    }
  }

  template <Mode kAsked = WARPTAPE_DETAIL_DEFAULT_MODE, Mode kMode = WARPTAPE_DETAIL_MODE(kAsked)>
  [[nodiscard]] WARPTAPE_INLINE BasicChannel<kMode> open(Role role) const {
    return open<kMode, kMode>(per_warp(), role);
  }

  /// The size of a launch's rings depends on how many channels its grid could open. If it will open far fewer, pass
  /// their number to get larger rings.
  [[nodiscard]] WARPTAPE_INLINE Probe expecting(u32 channels) const {
    Probe probe = *this;
    probe.launch.channels = channels;
    return probe;
  }

  /// For launches that run concurrently. If each uses a different `part` of `parts`, they try different rings first,
  /// and so do not collide.
  [[nodiscard]] WARPTAPE_INLINE Probe sharing(u32 part, u32 parts) const {
    Probe probe = *this;
    for (detail::Tier& tier : probe.launch.tiers) {
      const u32 rings = part < parts ? tier.count() / parts : 0;
      if (rings != 0) tier.rings = (tier.first_slot() + part * rings) | rings << 16;
    }
    return probe;
  }
};

}  // namespace warptape
