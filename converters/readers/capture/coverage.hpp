// How much of one execution of a kernel a capture holds, and which part of that gives unbiased figures.
#pragma once

#include <array>
#include <optional>

#include "capture/events.hpp"
#include "capture/notes.hpp"
#include "model/source.hpp"

namespace warptape::readers {

/// What the channels of an execution wrote and lost.
struct Coverage {
  struct Sample {
    u64 channels = 0;
    u64 records = 0;  ///< With those that were lost.
  };

  std::array<Sample, detail::kLastSample + 1> samples{};  ///< Each channel counts in the last sample that has it.
  u64 lost_records = 0;
  u64 longest_channel = 0;     ///< In records.
  u64 replays = 0;             ///< A bit for each value of Channel::replay.
  u32 first_whole_sample = 0;  ///< Past the last one, if none is whole.
  u32 last_slot = 0;           ///< The smallest rings have the highest slots.
  u64 scratch_channels = 0;    ///< Those that only a dump has. They count in nothing above but `replays`.

  /// `is_damaged` says that it, or a channel before it in its ring, lost records.
  static Coverage of(const capture::Channel& channel, u64 records, u64 lost_records, bool is_damaged);
  void absorb(const Coverage& other);

  /// Of that sample, which has all later ones.
  [[nodiscard]] Sample sample(u32 first) const;
};

/// What is shown of an execution.
struct Shown {
  bool is_skipped = false;   ///< The gate skipped it, though a few channels had assumed that it would not.
  bool is_partial = false;   ///< Loss has touched it.
  bool has_scratch = false;  ///< What a dump found in scratch rings is shown too.
  u32 first_sample = 0;      ///< Blocks outside this sample are left out.

  [[nodiscard]] bool has(const capture::Channel& channel) const {
    return channel.sample > detail::kLastSample ? has_scratch : !is_skipped && channel.sample >= first_sample;
  }
  [[nodiscard]] u64 channels(const Coverage& coverage) const {
    return (is_skipped ? 0 : coverage.sample(first_sample).channels) + (has_scratch ? coverage.scratch_channels : 0);
  }
};

/// Survivors of an overflow are the early, the late or the short, so a sample that is whole is shown in their place.
/// `cut_level` is the first sample that the device went on recording. An execution that `is_evidence`, such as one that
/// hangs, is shown with all that it has.
Shown choose_shown(const Coverage& coverage, u32 cut_level, bool is_evidence, const capture::Device& device);

/// The settings with which it would have been whole, if the device's pool is one whose sizes are known.
std::optional<model::Shortfall> find_shortfall(const Coverage& coverage, const Shown& shown,
                                               const capture::Device& device);

}  // namespace warptape::readers
