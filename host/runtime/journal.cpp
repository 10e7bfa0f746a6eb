#include "runtime/journal.hpp"

#include "runtime/site_registry.hpp"

namespace warptape::runtime {
namespace {

capture::Notes first_notes(capture::Process process) {
  capture::Notes notes;
  notes.processes.push_back(std::move(process));
  return notes;
}

}  // namespace

Journal::Journal(const std::filesystem::path& path, capture::Process process, Breaker& breaker)
    : breaker_(breaker),
      file_(path, breaker),
      pending_(first_notes(std::move(process))),
      ticker_("warptape-notes", breaker, [this](Ticker::Reason reason) { return step(reason); }) {}

void Journal::add(capture::EventBlock& block) {
  file_.append([spares = spares_, full = std::exchange(block, {block.device, {}, {}})]() mutable {
    capture::Chunk chunk = capture::encode(full);
    full.events.clear();
    const std::lock_guard lock(spares->mutex);
    spares->buffers.push_back(std::move(full.events));
    return chunk;
  });
  const std::lock_guard lock(spares_->mutex);
  if (spares_->buffers.empty()) return;
  block.events = std::move(spares_->buffers.back());
  spares_->buffers.pop_back();
}

Duration Journal::step(Ticker::Reason reason) {
  std::unique_lock lock(mutex_);
  capture::Notes notes = std::exchange(pending_, {});
  const bool has_notes = std::exchange(pending_count_, 0) != 0;
  const u64 last = platform::now();
  const u64 first = has_notes ? pending_since_ : last;
  if (reason == Ticker::Reason::stop) {
    notes.endings.push_back(
        {last, {{"notes_dropped", dropped_}, {"tracing_switched_off", breaker_.tripped() ? 1 : 0}}});
  }
  lock.unlock();

  notes.sites = sites_after(sites_written_);
  sites_written_ += notes.sites.size();
  if (has_notes || !notes.sites.empty() || !notes.endings.empty()) {
    file_.append([notes = std::move(notes), first, last] { return capture::encode(notes, first, last); });
  }
  return std::chrono::milliseconds(250);
}

bool Journal::flush(Deadline deadline) { return ticker_.flush(deadline) && file_.wait_until_written(deadline); }

bool Journal::close(Deadline deadline) { return ticker_.stop(deadline) && file_.wait_until_written(deadline); }

}  // namespace warptape::runtime
