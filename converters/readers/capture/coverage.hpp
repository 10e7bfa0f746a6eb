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
  bool has_scratch = false;    ///< A dump shows channels that were not recorded in full.

  /// `is_damaged` says that it, or a channel before it in its ring, lost records.
  static Coverage of(const capture::Channel& channel, u64 records, u64 lost_records, bool is_damaged);
  void absorb(const Coverage& other);

  /// Of that sample, which has all later ones.
  [[nodiscard]] Sample sample(u32 first) const;
};

/// What is shown of an execution.
struct Shown {
  bool is_skipped = false;  ///< Nothing is. A few channels were recorded before the others had agreed to skip it.
  bool is_partial = false;  ///< Loss has touched it.
  u32 first_sample = 0;     ///< Blocks outside this sample are left out.

  [[nodiscard]] bool has(const capture::Channel& channel) const { return !is_skipped && channel.sample >= first_sample; }
};

/// Survivors of an overflow are the early, the late or the short, so a sample that is whole is shown in their place.
/// `cut_level` is the first sample that the device went on recording. An unfinished execution is evidence, and so is
/// shown with all that it has.
Shown choose_shown(const Coverage& coverage, u32 cut_level, bool is_unfinished, const capture::Device& device);

/// The settings with which it would have been whole, if the device's pool is one whose sizes are known.
std::optional<model::Shortfall> find_shortfall(const Coverage& coverage, const Shown& shown,
                                               const capture::Device& device);

}  // namespace warptape::readers
