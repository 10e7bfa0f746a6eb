// Puts the channels of each launch together: how long its blocks took, and when its SMs were busy.
#pragma once

#include "analysis/report/report.hpp"
#include "model/external_sorter.hpp"

namespace warptape::analysis {

class LaunchSweep {
 public:
  /// Channels may come in any order. `kernel` is a place in the list that `finish` gets.
  void add(uint32_t kernel, const model::Channel& channel);
  /// Fills in each kernel's launches, lengths and use of SMs.
  void finish(std::span<KernelReport> kernels) &&;

  /// One or more channels of a block, which overlap on one SM.
  struct Stay {
    uint64_t launch;
    uint64_t block;  ///< Its z, y and x, from the high bits.
    model::Time start;
    model::Time end;
    int64_t longest_channel_ns;
    uint32_t kernel;
    uint16_t sm;
    uint16_t sms;
    bool may_lack_others;

    [[nodiscard]] std::pair<uint64_t, uint64_t> key() const { return {launch, block}; }
    /// Returns false if the other is not of the same block and SM, or does not overlap it.
    bool absorb(const Stay& other);
  };

 private:
  std::optional<Stay> last_;
  model::ExternalSorter<Stay> stays_;
};

}  // namespace warptape::analysis
