#include "flight/scribe.hpp"

#include <utility>

namespace warptape::flight {

using capture::State;

u64 Scribe::gather(const std::function<void(capture::Notes)>& write, bool is_last) {
  constexpr size_t kTensorsInChunk = 1 << 14;
  const capture::SharedLog& log = recorder_.ledger().entries();
  const u64 first = std::max(next_id_, log.first_id());
  lost_ += first - std::exchange(next_id_, first);
  for (const u64 last = log.last_id(); next_id_ <= last; ++next_id_) followed_.push_back({next_id_, {}});

  capture::Notes notes;
  size_t tensors = 0;
  size_t kept = 0;
  for (Followed& each : followed_) {
    if (follow(each, notes, tensors)) followed_[kept++] = each;
    if (tensors < kTensorsInChunk) continue;
    write(std::exchange(notes, {}));
    tensors = 0;
  }
  followed_.resize(kept);
  if (is_last) notes.stacks = recorder_.stacks().notes();
  write(std::move(notes));
  return lost_;
}

bool Scribe::follow(Followed& followed, capture::Notes& notes, size_t& tensors) {
  const capture::SharedLog& log = recorder_.ledger().entries();
  std::optional<capture::Status> status = log.status(followed.id);
  if (followed.noted) {
    if (!status) return false;
  } else if (const std::optional<capture::LoggedEntry> entry = recorder_.entry(followed.id)) {
    // A reader finds a graph's replays in its events.
    if (entry->head.is_replay != 0) return false;
    notes.flight_entries.push_back(entry->note());
    tensors += 1 + entry->inputs.size() + entry->outputs.size();
    lost_ += entry->head.is_cut;
    if (entry->head.in_batch != 0) return false;
    status = entry->status;
  } else {
    ++lost_;
    return false;
  }
  note_changes(notes, followed.id, followed.noted.value_or(State::scheduled), *status);
  followed.noted = std::max(followed.noted.value_or(State::scheduled), state_of(*status));
  return followed.noted != State::completed && (status->flags & capture::kCaptured) == 0;
}

}  // namespace warptape::flight
