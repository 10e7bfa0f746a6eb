#include "capture/shared_log.hpp"

namespace warptape::capture {

const char* SharedLog::Copy::take_bytes(u64 size) {
  if (size > (words.size() - taken) * sizeof(u64)) throw FormatError("a record is cut short");
  const char* const bytes = reinterpret_cast<const char*>(words.data() + taken);
  taken += (size + 7) / 8;
  return bytes;
}

std::string SharedLog::Copy::take_text() {
  const u64 size = take();
  return {take_bytes(size), size};
}

SharedLog::SharedLog(std::byte* memory, Capacity capacity)
    : capacity_(capacity),
      head_(reinterpret_cast<Head*>(memory)),
      slots_(reinterpret_cast<Slot*>(head_ + 1)),
      ring_(reinterpret_cast<u64*>(slots_ + capacity.records)) {}

Status SharedLog::status_of(const Slot& slot) {
  const Status& shared = slot.status;
  return {acquire(shared.completed), acquire(shared.started), acquire(shared.duration_ns), acquire(shared.deadline),
          acquire(shared.flags)};
}

std::optional<Status> SharedLog::status(u64 id) const {
  const Slot& slot = slot_of(id);
  if (!holds(slot, id)) return std::nullopt;
  const Status status = status_of(slot);
  return holds(slot, id) ? std::optional(status) : std::nullopt;
}

std::optional<SharedLog::Copy> SharedLog::read(u64 id) const {
  const Slot& slot = slot_of(id);
  if (!holds(slot, id)) return std::nullopt;
  const u64 position = acquire(slot.position);
  const u64 size = acquire(slot.size);
  const auto is_in_ring = [&] { return acquire(head_->words) - position <= capacity_.words; };
  if (size > most_words() || !is_in_ring()) return std::nullopt;
  Copy copy{id, status_of(slot), std::vector<u64>(size)};
  for (u64 index = 0; index < size; ++index)
    copy.words[index] = acquire(ring_[(position + index) & (capacity_.words - 1)]);
  return holds(slot, id) && is_in_ring() ? std::optional(std::move(copy)) : std::nullopt;
}

std::vector<SharedLog::Copy> SharedLog::read_all(u64 most) const {
  std::vector<Copy> copies;
  const u64 last = last_id();
  u64 words = 0;
  // The newest are overwritten last, so a slow reader of a busy log still gets them.
  for (u64 age = 0; age < std::min({last, most, capacity_.records}) && words < capacity_.words; ++age) {
    if (std::optional<Copy> copy = read(last - age)) words += copies.emplace_back(std::move(*copy)).words.size();
  }
  std::ranges::reverse(copies);
  return copies;
}

bool SharedLog::has_room(u64 size) const {
  return last_id() < capacity_.records && size <= most_words() && acquire(head_->words) + size <= capacity_.words;
}

}  // namespace warptape::capture
