#include "flight/dumper.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <future>

#include "flight/report.hpp"
#include "runtime/identity.hpp"

namespace warptape::flight {
namespace {

namespace fs = std::filesystem;

/// Beside the first, which often shows how the trouble began.
constexpr u64 kNewestDumpsKept = 3;

fs::path numbered_dump(const capture::Process& process, u64 number) {
  return capture::dump_path(process.capture, "dump" + std::to_string(number));
}

}  // namespace

Dumper::Dumper(capture::Process process, const Settings& settings, Recorder& recorder, Tracker& tracker,
               Attachments attachments)
    : process_(std::move(process)),
      recorder_(recorder),
      tracker_(tracker),
      attachments_(std::move(attachments)),
      flight_prefix_(settings.flight_prefix.empty()
                         ? fs::path(process_.capture).parent_path() / "flight" / (runtime::run_name(process_) + "rank_")
                         : fs::absolute(settings.flight_prefix)) {}

capture::Answer Dumper::dump(const std::string& cause) {
  std::vector<std::string> troubles;
  std::string path;
  try {
    path = write_rings(cause, troubles);
  } catch (const std::exception& error) {
    troubles.emplace_back(error.what());
  }
  try {
    write_pickles();
  } catch (const std::exception& error) {
    troubles.push_back(std::string("the flight entries were not written: ") + error.what());
  } catch (...) {
    troubles.emplace_back("the flight entries were not written: their writer threw");
  }
  if (const std::lock_guard lock(mutex_); !path.empty()) last_path_ = path;
  return {0, fs::path(path).filename(), fmt::format("{}", fmt::join(troubles, "; "))};
}

std::string Dumper::write_rings(const std::string& cause, std::vector<std::string>& troubles) {
  const auto held = attachments_();
  // Each GPU may need a second process, so they are read side by side.
  std::vector<std::future<runtime::Attachment::Image>> pending;
  pending.reserve(held.size());
  for (const auto& each : held) pending.push_back(std::async(std::launch::async, [each] { return each->image(); }));
  std::vector<runtime::Attachment::Image> images;
  std::map<u32, Lookout> lookouts;
  capture::Moments moments{cause};
  for (auto& each : pending) {
    const runtime::Attachment::Image& image = images.emplace_back(each.get());
    const u32 device = image.image.layout.device;
    moments.pools.push_back(image.image);
    if (!image.is_known) lookouts.try_emplace(device, tracker_, device);
    if (!image.trouble.empty())
      troubles.push_back(fmt::format("GPU {} is shown as it was last read, since {}", device - 1, image.trouble));
  }
  moments.host_time = platform::now();
  moments.observe = [&](const capture::EventBlock& block) {
    if (const auto found = lookouts.find(block.device); found != lookouts.end())
      found->second.see(block.runs, block.events);
  };
  moments.after_events = [&] {
    for (auto& [device, lookout] : lookouts) {
      lookout.report(false);
      lookout.report(false);
    }
  };
  moments.stacks = [&] { return recorder_.stacks().notes(); };

  const fs::path path = numbered_dump(process_, dumps_ + 1);
  capture::write_atomically(path,
                            [&](const capture::Write& write) { write_moments(recorder_.ledger(), moments, write); });
  std::error_code absent;
  if (++dumps_ > kNewestDumpsKept + 1) fs::remove(numbered_dump(process_, dumps_ - kNewestDumpsKept), absent);
  return path;
}

void Dumper::write_pickles() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const FlightWriter> writer = writer_;
  lock.unlock();
  const Report report(recorder_, process_);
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

void Dumper::set_writer(FlightWriter writer) {
  std::shared_ptr<const FlightWriter> other = writer ? std::make_shared<FlightWriter>(std::move(writer)) : nullptr;
  const std::lock_guard lock(mutex_);
  writer_.swap(other);
}

void Dumper::catch_up() const {
  for (const auto& each : attachments_()) each->catch_up();
}

std::string Dumper::last_path() const {
  const std::lock_guard lock(mutex_);
  return last_path_;
}

}  // namespace warptape::flight
