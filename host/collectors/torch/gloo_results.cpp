#include "collectors/torch/gloo_results.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "collectors/torch/recorder.hpp"

namespace warptape::collectors::torch {
namespace {

/// The id of the newest collective that is not retired, or -1. A send that nobody waits for is never retired.
int64_t newest_unretired(const std::string& dump) {
  int64_t newest = -1;
  for (const nlohmann::json& entry : nlohmann::json::parse(dump).value("entries", nlohmann::json())) {
    if (!entry.value("retired", true) && !entry.value("is_p2p", false))
      newest = std::max(newest, entry.value("record_id", int64_t{-1}));
  }
  return newest;
}

}  // namespace

void GlooResults::wait() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  const runtime::Deadline deadline = runtime::in(std::chrono::milliseconds(200));
  call_.start([this, deadline] { poll(deadline); });
  static_cast<void>(call_.wait(deadline));
}

void GlooResults::poll(runtime::Deadline deadline) {
  const std::optional<TorchRecorder> recorder = find_recorder(Backend::gloo);
  // A job may destroy many groups in a row, and the counts are much quicker to read than the entries.
  if (!recorder || recorder->json(Entries::none) == counts_) return;
  for (int64_t newest = 0; (newest = newest_unretired(recorder->json(Entries::active))) > newest_given_up_;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (runtime::in({}) < deadline) continue;
    newest_given_up_ = newest;
    break;
  }
  counts_ = recorder->json(Entries::none);
}

}  // namespace warptape::collectors::torch
