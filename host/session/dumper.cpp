#include "session/dumper.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <future>

#include "flight/report.hpp"
#include "session/identity.hpp"

namespace warptape::runtime {
namespace {

namespace fs = std::filesystem;

/// The first dump is kept as well, since it often shows how the problem began.
constexpr u64 kNewestDumpsKept = 3;

fs::path numbered_dump(const capture::Process& process, u64 number) {
  return capture::dump_path(process.capture, "dump" + std::to_string(number));
}

}  // namespace

Dumper::Dumper(capture::Process process, const Settings& settings, flight::Recorder& recorder, flight::Tracker& tracker,
               DeviceContexts device_contexts)
    : process_(std::move(process)),
      recorder_(recorder),
      tracker_(tracker),
      device_contexts_(std::move(device_contexts)),
      flight_prefix_(settings.flight_prefix.empty()
                         ? fs::path(process_.capture).parent_path() / "flight" / (run_name(process_) + "rank_")
                         : fs::absolute(settings.flight_prefix)) {
  // If this rank dies, an earlier run's pickle must not be mistaken for its dump.
  const fs::path earlier = flight_prefix_ + std::to_string(process_.rank);
  if (std::error_code error; settings.flight_prefix.empty() && fs::exists(earlier, error)) {
    const fs::path folder = earlier.parent_path().string() + "-earlier";
    fs::create_directory(folder, error);
    fs::rename(earlier, folder / earlier.filename(), error);
  }
}

capture::Answer Dumper::dump(const capture::DumpCause& cause, const PoolSnapshots& pools) {
  std::vector<std::string> errors;
  if (!pools.error.empty()) errors.push_back(pools.error);
  std::string path;
  try {
    path = write_rings(cause, pools);
  } catch (const std::exception& error) {
    errors.emplace_back(error.what());
  }
  try {
    write_pickles(pools.error);
  } catch (const std::exception& error) {
    errors.push_back(std::string("the flight entries were not written: ") + error.what());
  } catch (...) {
    errors.emplace_back("the flight entries were not written: their writer threw");
  }
  if (const std::lock_guard lock(mutex_); !path.empty()) last_path_ = path;
  return {0, fs::path(path).filename(), fmt::format("{}", fmt::join(errors, "; "))};
}

Dumper::PoolSnapshots Dumper::take_snapshots(capture::DumpTrigger trigger) const {
  std::unique_lock lock(mutex_);
  const BeforeSnapshot before_snapshot = before_snapshot_;
  lock.unlock();
  if (before_snapshot) before_snapshot(trigger);
  PoolSnapshots pools{device_contexts_()};
  // Each GPU may need a second process, so they are read side by side.
  std::vector<std::future<DeviceContext::Image>> pending;
  pending.reserve(pools.device_contexts.size());
  for (const auto& each : pools.device_contexts) {
    const auto read = [each] { return each->image(); };
    const SignalsBlocked blocked;
    pending.push_back(std::async(std::launch::async, read));
  }
  for (auto& each : pending) {
    const DeviceContext::Image& image = pools.images.emplace_back(each.get());
    const u32 device = image.image.layout.device;
    if (!image.error.empty())
      pools.error += fmt::format("{}on GPU {}, {}", pools.error.empty() ? "" : "; ", device - 1, image.error);
    if (image.is_known) continue;
    flight::ChannelObserver observer(tracker_, device);
    read_pool(image.image, recorder_.session_log(),
              [&](const capture::EventBlock& block) { observer.see(block.runs, block.events); });
    // Work completes only in a pass with no change, so report twice. Losses are assumed, because older kernels may have
    // been overwritten.
    observer.report(true);
    observer.report(true);
  }
  return pools;
}

std::string Dumper::write_rings(const capture::DumpCause& cause, const PoolSnapshots& pools) {
  capture::Snapshot snapshot{cause, platform::now()};
  for (const DeviceContext::Image& each : pools.images) snapshot.pools.push_back(each.image);
  snapshot.stacks = [&] { return recorder_.stacks().notes(); };

  const fs::path path = numbered_dump(process_, dumps_ + 1);
  capture::write_atomically(
      path, [&](const capture::Write& write) { write_snapshot(recorder_.session_log(), snapshot, write); });
  std::error_code absent;
  if (++dumps_ > kNewestDumpsKept + 1) fs::remove(numbered_dump(process_, dumps_ - kNewestDumpsKept), absent);
  return path;
}

void Dumper::write_pickles(const std::string& error) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const FlightWriter> writer = writer_;
  lock.unlock();
  capture::Process dumped = process_;
  dumped.dump_time = platform::now();
  const flight::Report report(recorder_, std::move(dumped), error);
  for (const int rank : report.ranks()) {
    const std::string pickle = report.torch_dump({.rank = rank});
    if (writer) {
      (*writer)(rank, pickle);
    } else {
      capture::write_atomically(flight_prefix_ + std::to_string(rank),
                                [&](const capture::Write& write) { write(pickle); });
    }
  }
}

void Dumper::omit_pickles() {
  set_writer([](int /*rank*/, std::string_view /*pickle*/) {});
}

void Dumper::set_before_snapshot(BeforeSnapshot before_snapshot) {
  const std::lock_guard lock(mutex_);
  before_snapshot_ = std::move(before_snapshot);
}

void Dumper::set_writer(FlightWriter writer) {
  std::shared_ptr<const FlightWriter> other = writer ? std::make_shared<FlightWriter>(std::move(writer)) : nullptr;
  const std::lock_guard lock(mutex_);
  writer_.swap(other);
}

std::string Dumper::last_path() const {
  const std::lock_guard lock(mutex_);
  return last_path_;
}

}  // namespace warptape::runtime
