#include "collectors/torch/gloo_results.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "collectors/torch/recorder.hpp"

namespace warptape::collectors::torch {
namespace {

// A send that nobody waits for is never retired.
bool has_unretired_collective(const std::string& dump) {
  const nlohmann::json entries = nlohmann::json::parse(dump).value("entries", nlohmann::json());
  return std::ranges::any_of(entries, [](const nlohmann::json& entry) {
    return !entry.value("retired", true) && !entry.value("is_p2p", false);
  });
}

}  // namespace

void GlooResults::wait() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || has_given_up_) return;
  const runtime::Deadline deadline = runtime::in(std::chrono::milliseconds(200));
  call_.start([this, deadline] { poll(deadline); });
  has_given_up_ = !call_.wait(deadline) || runtime::in({}) >= deadline;
}

void GlooResults::poll(runtime::Deadline deadline) {
  const std::optional<TorchRecorder> recorder = find_recorder(Backend::gloo);
  // A job may destroy many groups in a row, and the counts are much quicker to read than the entries.
  if (!recorder || recorder->json(Entries::none) == counts_) return;
  while (runtime::in({}) < deadline && has_unretired_collective(recorder->json(Entries::active)))
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  counts_ = recorder->json(Entries::none);
}

}  // namespace warptape::collectors::torch
