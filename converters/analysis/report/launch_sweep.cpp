#include "analysis/report/launch_sweep.hpp"

#include <algorithm>

#include "analysis/report/spread_counter.hpp"

namespace warptape::analysis {
namespace {

using Stay = LaunchSweep::Stay;

/// The sums of one kernel. Those in `use` are weighted by the launches' lengths.
struct KernelSums {
  SpreadCounter launches;
  SpreadCounter blocks;
  SmUse use;
  double ns = 0;
  /// How the busy share changes from one step to the next. An interval then costs the same, however long it is.
  std::array<double, std::tuple_size_v<decltype(SmUse::busy_over_time)> + 2> changes{};
};

/// Takes the times at which the SMs finished, and returns how many are idle for how long. That is the largest rectangle
/// of finished SMs by the time left. Of rectangles that are nearly as large it takes the last, which has a whole wave.
std::pair<double, double> tail_of(std::vector<model::Time> ends) {
  constexpr double kNearly = 0.95;
  std::ranges::sort(ends);
  std::pair<double, double> tail;
  double largest = 0;
  for (size_t index = 0; index < ends.size(); ++index) {
    const auto idle = static_cast<double>(index + 1);
    const auto ns = static_cast<double>(ends.back() - ends[index]);
    largest = std::max(largest, idle * ns);
    if (idle * ns > kNearly * largest) tail = {idle, ns};
  }
  return tail;
}

/// Takes the stays of one launch, in order of their blocks.
class LaunchTally {
 public:
  [[nodiscard]] bool is_other_than(const Stay& stay) const { return last_ && last_->launch != stay.launch; }

  void add(const Stay& stay, std::span<KernelSums> kernels) {
    if (last_ && last_->absorb(stay)) return;
    if (last_) keep_last(last_->block != stay.block, kernels[last_->kernel]);
    last_ = stay;
  }

  void finish(std::span<KernelSums> kernels) {
    if (!last_) return;
    const uint16_t sms = last_->sms;
    const bool may_lack_blocks = last_->may_lack_others;
    KernelSums& sums = kernels[last_->kernel];
    keep_last(true, sums);
    sums.launches.add(end_ - start_);
    const double grid = (last_block_[0] + 1.0) * (last_block_[1] + 1.0) * (last_block_[2] + 1.0);
    if (!may_lack_blocks && static_cast<double>(blocks_) == grid && end_ > start_) add_sm_use(sums, sms);
    *this = {};
  }

 private:
  struct Busy {
    model::Time start;
    model::Time end;
    uint16_t sm;
  };

  void keep_last(bool ends_block, KernelSums& sums) {
    const Stay stay = last_.value_or(Stay());
    busy_.push_back({stay.start, stay.end, stay.sm});
    start_ = std::min(start_, stay.start);
    end_ = std::max(end_, stay.end);
    block_ns_ = std::max(block_ns_, stay.longest_channel_ns);
    if (!ends_block) return;
    ++blocks_;
    sums.blocks.add(std::exchange(block_ns_, 0));
    last_block_ = {std::max(last_block_[0], static_cast<uint32_t>(stay.block)),
                   std::max(last_block_[1], static_cast<uint32_t>(stay.block >> 32 & 0xffff)),
                   std::max(last_block_[2], static_cast<uint32_t>(stay.block >> 48))};
  }

  /// Leaves the intervals of each SM apart and in order. Returns when each SM that was used had finished.
  std::vector<model::Time> merge_intervals() {
    std::ranges::sort(busy_, {}, [](const Busy& each) { return std::pair(each.sm, each.start); });
    std::vector<model::Time> ends;
    size_t kept = 0;
    for (const Busy each : busy_) {
      const bool is_same_sm = kept != 0 && busy_[kept - 1].sm == each.sm;
      if (is_same_sm && each.start <= busy_[kept - 1].end) {
        busy_[kept - 1].end = std::max(busy_[kept - 1].end, each.end);
      } else {
        busy_[kept++] = each;
      }
      (is_same_sm ? ends.back() : ends.emplace_back()) = busy_[kept - 1].end;
    }
    busy_.resize(kept);
    return ends;
  }

  void add_sm_use(KernelSums& sums, size_t device_sms) {
    const std::vector<model::Time> ends = merge_intervals();
    const auto ns = static_cast<double>(end_ - start_);
    const auto sms = static_cast<double>(std::max(device_sms, ends.size()));
    SmUse& use = sums.use;
    const auto change = [&](model::Time time, double amount) {
      const double place = static_cast<double>(time - start_) / ns * static_cast<double>(use.busy_over_time.size());
      const auto step = static_cast<size_t>(place);
      const double late = place - static_cast<double>(step);
      sums.changes.at(step) += amount * (1 - late);
      sums.changes.at(step + 1) += amount * late;
    };
    for (const Busy& each : busy_) {
      use.busy_share += static_cast<double>(each.end - each.start) / sms;
      change(each.start, ns / sms);
      change(each.end, -ns / sms);
    }

    const auto [idle, tail_ns] = tail_of(ends);
    ++use.launches;
    use.sms += sms * ns;
    use.unused_sms += (sms - static_cast<double>(ends.size())) * ns;
    use.tail_idle_sms += idle * tail_ns;
    use.tail_share += tail_ns;
    sums.ns += ns;
  }

  std::optional<Stay> last_;
  std::vector<Busy> busy_;
  model::Time start_ = model::kEndOfTime;
  model::Time end_ = 0;
  int64_t block_ns_ = 0;
  uint64_t blocks_ = 0;
  std::array<uint32_t, 3> last_block_{};
};

SmUse mean_use(const KernelSums& sums) {
  SmUse use = sums.use;
  if (use.tail_share > 0) use.tail_idle_sms /= use.tail_share;
  for (double* sum : {&use.sms, &use.unused_sms, &use.busy_share, &use.tail_share}) *sum /= sums.ns;
  double level = 0;
  for (size_t step = 0; step < use.busy_over_time.size(); ++step)
    use.busy_over_time.at(step) = std::clamp((level += sums.changes.at(step)) / sums.ns, 0.0, 1.0);
  return use;
}

}  // namespace

bool LaunchSweep::Stay::absorb(const Stay& other) {
  if (key() != other.key() || sm != other.sm || other.start > end || other.end < start) return false;
  start = std::min(start, other.start);
  end = std::max(end, other.end);
  longest_channel_ns = std::max(longest_channel_ns, other.longest_channel_ns);
  return true;
}

// The warps of a block often come one after the other, and then need only one place in the sorter.
void LaunchSweep::add(uint32_t kernel, const model::Channel& channel) {
  const auto [x, y, z] = channel.block;
  const Stay stay{channel.launch_id,
                  uint64_t{z} << 48 | uint64_t{y & 0xffff} << 32 | x,
                  channel.start,
                  channel.end,
                  channel.end - channel.start,
                  kernel,
                  static_cast<uint16_t>(channel.place.sm),
                  static_cast<uint16_t>(channel.sms),
                  channel.may_lack_others};
  if (last_ && last_->absorb(stay)) return;
  if (last_) stays_.add(*last_);
  last_ = stay;
}

void LaunchSweep::finish(std::span<KernelReport> kernels) && {
  if (last_) stays_.add(*last_);
  std::vector<KernelSums> sums(kernels.size());
  LaunchTally launch;
  std::move(stays_).drain([&](const Stay& stay) {
    if (launch.is_other_than(stay)) launch.finish(sums);
    launch.add(stay, sums);
  });
  launch.finish(sums);
  for (size_t index = 0; index < kernels.size(); ++index) {
    KernelReport& kernel = kernels[index];
    kernel.launch_lengths = sums[index].launches.finish();
    kernel.launches = kernel.launch_lengths.count;
    kernel.block_lengths = sums[index].blocks.finish();
    if (sums[index].use.launches != 0) kernel.sm_use = mean_use(sums[index]);
  }
}

}  // namespace warptape::analysis
