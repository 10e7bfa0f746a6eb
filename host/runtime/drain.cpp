#include "runtime/drain.hpp"

#include <algorithm>

namespace warptape::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Duration kShortestInterval = 250us;
constexpr Duration kFirstInterval = 1ms;
constexpr Duration kLongestInterval = 10ms;
/// When no kernel has recorded for a while.
constexpr Duration kQuietInterval = 64ms;
constexpr Duration kQuietAfter = 1s;
/// When no kernel can have a probe that it has yet to use.
constexpr Duration kDozingInterval = 200ms;
constexpr Duration kProbeLifetime = 10s;
/// Polls are paced to find rings this full, which leaves room for a late one.
constexpr double kWantedFill = 0.08;
constexpr Duration kCheckpointPeriod = 250ms;

constexpr Duration kLastKernelsPatience = 1s;

Duration since(u64 earlier, u64 now) { return Duration(static_cast<int64_t>(now - earlier)); }

}  // namespace

Drain::Drain(RingPool& pool, u32 first_probe, Journal& journal, flight::Lookout& lookout)
    : pool_(pool), journal_(journal), lookout_(lookout), interval_(kLongestInterval) {
  harvest_.block.device = static_cast<unsigned short>(pool.device().description.id);
  harvest_.first_probe = first_probe;
  if (harvest_.block.device != 0) last_seen_empty_ = platform::now();
  read_everything();
  harvest_.lost_events = 0;
  refusals_before_ = pool.refusals();
}

bool Drain::expect(capture::LaunchKind kind) {
  last_probe_time_ = platform::now();
  if (kind != capture::LaunchKind::single) has_lasting_probe_ = true;
  return dozing_.exchange(false);
}

RingPool::Progress Drain::poll(bool may_pack) {
  const u64 began = platform::now();
  const capture::EventBlock& block = harvest_.block;
  size_t runs_seen = block.runs.size();
  size_t events_seen = block.events.size();
  const RingPool::Progress progress = pool_.poll(harvest_, may_pack, [&] {
    lookout_.see(std::span(block.runs).subspan(runs_seen), std::span(block.events).subspan(events_seen));
    // A rough sample, so that a GPU too busy for any burst still has a place in time.
    if (last_seen_empty_ && !block.runs.empty()) {
      journal_.note(
          capture::ClockSample{block.device, block.runs.front().channel.opened, *last_seen_empty_, platform::now(), 0});
      last_seen_empty_.reset();
    }
    if (harvest_.is_large()) pass_on();
    runs_seen = block.runs.size();
    events_seen = block.events.size();
  });
  lookout_.report(harvest_.lost_events > 0 || pool_.refusals().channels != refusals_before_.channels);
  read_until_ = began;
  has_open_channels_ = progress.rings_of_kernels != 0;
  if (last_seen_empty_ && progress.unread_rings == 0) last_seen_empty_ = began;
  has_news_ = has_news_ || progress.unread_rings != 0 || progress.leased_rings != 0;
  return progress;
}

// A begin that nothing follows takes two polls, and one more if the ring had been lapped.
void Drain::read_everything() {
  for (int polls = 0; polls < 3 && poll(true).unread_rings != 0; ++polls) {
  }
}

void Drain::wait_for_kernels() {
  const u64 began = platform::now();
  while (poll(false).rings_of_kernels != 0 && since(began, platform::now()) < kLastKernelsPatience) {
    std::this_thread::sleep_for(kFirstInterval);
  }
}

void Drain::pass_on() {
  capture::EventBlock& block = harvest_.block;
  if (block.runs.empty()) return;
  constexpr size_t kBlockEvents = capture::Harvest::kBlockEvents;
  const size_t room = block.events.size() >= kBlockEvents ? kBlockEvents + kBlockEvents / 8 : 0;
  journal_.add(block);
  block.events.reserve(room);
}

void Drain::checkpoint(u64 time) {
  pass_on();
  const detail::Refusals refusals = pool_.refusals();
  const u64 lost =
      static_cast<u64>(std::max<int64_t>(harvest_.lost_events, 0)) + refusals.events - refusals_before_.events;
  journal_.note(capture::Checkpoint{
      harvest_.block.device,
      time,
      {{"events_lost", lost}, {"channels_refused", refusals.channels - refusals_before_.channels}}});
  last_checkpoint_ = time;
  has_news_ = false;
}

Duration Drain::pace(const RingPool::Progress& progress, u64 now) {
  const Duration elapsed = since(std::exchange(last_poll_, now), now);
  interval_ = std::min(interval_ * 5 / 4, kLongestInterval);
  if (progress.fill > 0) {
    const double wanted_ns = static_cast<double>(elapsed.count()) * kWantedFill / progress.fill;
    if (wanted_ns < static_cast<double>(interval_.count()))
      interval_ = std::max(Duration(static_cast<int64_t>(wanted_ns)), kShortestInterval);
  }
  // Set first, so that a probe made from here on wakes the thread.
  dozing_ = interval_ == kLongestInterval;
  const u64 last_probe = last_probe_time_;
  const Duration probe_age = last_probe == 0 ? Duration::max() : since(last_probe, now);
  if (dozing_ && probe_age < elapsed) interval_ = kFirstInterval;
  if (progress.unread_rings != 0) last_busy_ = now;
  if (since(last_busy_, now) > kQuietAfter && probe_age > kQuietAfter) {
    return has_lasting_probe_ || progress.leased_rings != 0 || probe_age < kProbeLifetime ? kQuietInterval
                                                                                          : kDozingInterval;
  }
  // Only the flight recorder needs these polls, so they may lose records, and take a tenth of a core at most.
  if (!journal_.keeps_events()) return std::max(kLongestInterval, 9 * since(now, platform::now()));
  return interval_ - std::min(interval_, since(now, platform::now()) / 2);
}

Duration Drain::step(Ticker::Reason reason) {
  try {
    if (reason == Ticker::Reason::stop && harvest_.block.device != 0) wait_for_kernels();
    const u64 now = platform::now();
    if (reason != Ticker::Reason::time) {
      read_everything();
      checkpoint(now);
      return interval_;
    }
    const RingPool::Progress progress = poll(false);
    if (has_news_ && since(last_checkpoint_, now) >= kCheckpointPeriod) checkpoint(now);
    return pace(progress, now);
  } catch (const std::exception&) {
    checkpoint(last_poll_);
    throw;
  }
}

}  // namespace warptape::runtime
