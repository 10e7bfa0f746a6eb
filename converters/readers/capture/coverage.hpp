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
    u64 records = 0;  ///< Including those that were lost.
  };

  std::array<Sample, detail::kLastSample + 1> samples{};  ///< A channel counts in the last sample with its block.
  u64 lost_records = 0;
  u64 longest_channel = 0;     ///< In records.
  u64 replays = 0;             ///< A bit for each value of Channel::replay.
  u32 first_whole_sample = 0;  ///< Past the last sample, if none is whole.
  u32 last_slot = 0;           ///< The smallest rings have the highest slots.
  u64 scratch_channels = 0;    ///< Only a dump has these. They count in no other member but `replays`.

  /// `is_damaged` says that the channel, or an earlier one in its ring, lost records.
  static Coverage of(const capture::Channel& channel, u64 records, u64 lost_records, bool is_damaged);
  void absorb(const Coverage& other);

  /// The totals of that sample. A sample includes all the later ones.
  [[nodiscard]] Sample sample(u32 first) const;
};

/// What is shown of an execution.
struct Shown {
  bool is_skipped = false;         ///< The gate skipped it, though a few channels recorded before they knew.
  bool is_partial = false;         ///< Some of its records are missing.
  bool may_lack_channels = false;  ///< Whole ones, so it is not known which SMs were idle.
  bool has_scratch = false;        ///< What a dump found in scratch rings is shown too.
  u32 first_sample = 0;            ///< Blocks outside this sample are left out.

  [[nodiscard]] bool has(const capture::Channel& channel) const {
    return channel.sample > detail::kLastSample ? has_scratch : !is_skipped && channel.sample >= first_sample;
  }
  [[nodiscard]] u64 channels(const Coverage& coverage) const {
    return (is_skipped ? 0 : coverage.sample(first_sample).channels) + (has_scratch ? coverage.scratch_channels : 0);
  }
};

/// The channels that survive an overflow are the early, the late or the short ones, which would bias the figures. So
/// a sample of blocks that is whole is shown instead. `cut_level` is the first sample that the device went on
/// recording. An execution that `is_evidence`, such as one that hangs, is shown with all that it has.
Shown choose_shown(const Coverage& coverage, u32 cut_level, bool is_evidence, const capture::Device& device);

/// The settings with which the execution would have been whole. Nothing if the sizes of the device's pool are unknown.
std::optional<model::Shortfall> find_shortfall(const Coverage& coverage, const Shown& shown,
                                               const capture::Device& device);

}  // namespace warptape::readers
