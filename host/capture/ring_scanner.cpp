#include "capture/ring_scanner.hpp"

#include <algorithm>
#include <cstring>

namespace warptape::capture {
namespace {

bool is_begin(const Record& record) { return detail::is_begin(detail::kind_of(record.site)); }

/// Whether the begins from `position` on lead up to a record of this lap.
bool is_followed(const RingCopy& ring, u64 position, u64 limit) {
  while (position < limit && is_begin(ring.at(position))) position += kStep;
  return position < limit && ring.lead(position) == 0;
}

u64 end_of_stamped_events(const RingCopy& ring, u64 position, u64 limit) {
  while (position < limit && ring.has_stamped_event(position)) position += kStep;
  return position;
}

u64 digest(const RingCopy& ring, Stretch stretch) {
  u64 sum = 0;
  for (u64 position = stretch.begin; position < stretch.end; position += kStep) {
    const Record& record = ring.at(position);
    for (const u32 word : {record.low, record.high, record.site, record.payload})
      sum = (sum + word) * 0x9e3779b97f4a7c15;
  }
  return sum;
}

}  // namespace

// A begin of an older lap is earlier than the record before it, and one of a newer lap is later than the record
// after it. So a stretch is certain up to its last timed stamp, if its times never fall.
Stretch RingScanner::follow(const RingCopy& ring, u64 begin, u64 time) {
  u64 certain = begin;
  u64 position = begin;
  const u64 limit = begin + ring.bytes();
  while (position < limit) {
    const Record& record = ring.at(position);
    if (is_begin(record)) {
      if (ring.time(record) < time) {
        // Either the head, or a record copied too early, or the clock was set back. The next copy will tell.
        if (is_followed(ring, position, limit)) position += kStep;
        break;
      }
      time = ring.time(record);
      position += kStep;
    } else if (certain == position && ring.has_stamped_event(position)) {
      // The drain spends most of its time here or in copying the events out.
      certain = position = end_of_stamped_events(ring, position, limit);
      time = ring.time(ring.at(position - kStep));
    } else if (ring.lead(position) == 0) {
      const std::optional<u64> moment = ring.moment(record);
      if (certain != position && moment.value_or(time) < time) break;
      if (certain == position || moment) certain = position + kStep;
      time = moment.value_or(time);
      position += kStep;
    } else {
      break;
    }
  }
  doubt_ = {{certain, position}, digest(ring, {certain, position})};
  return {begin, certain};
}

// Records that read the same twice, with the one before them still in place, are of this lap.
Stretch RingScanner::confirmed_doubt(const RingCopy& ring) const {
  const bool confirmed = doubt_.stretch.begin == next_ && doubt_.digest == digest(ring, doubt_.stretch);
  return confirmed ? doubt_.stretch : Stretch{next_, next_};
}

std::optional<u64> RingScanner::start_of_newest(const RingCopy& ring) const {
  // A stamp that seems more than a few laps old is in truth over 2 GiB ahead.
  const int oldest = -8 * static_cast<int>(ring.bytes());
  // One stamp of every few records will do, since follow() goes on from there to the head.
  constexpr u64 kStride = 16 * kStep;
  std::optional<u64> newest;
  for (u64 position = next_; position < next_ + ring.bytes(); position += kStep) {
    const std::optional<int> lead = ring.lead(position);
    if (!lead || (*lead < 0 && *lead >= oldest)) continue;
    newest = std::max(newest.value_or(0), position + static_cast<u32>(*lead));
    position += kStride;
  }
  if (!newest) return std::nullopt;

  // Walk back while the records belong together, and start on one with a stamp and a time. A lean record has no
  // time, but needs none: its channel writes no begin without a stamp.
  std::optional<u64> start;
  u64 time = ~u64{0};
  for (u64 position = *newest + kStep; position > next_ && *newest + kStep - position < ring.bytes();) {
    position -= kStep;
    const Record& record = ring.at(position);
    if (ring.has_stamped_event(position)) {
      start = position;
      time = ring.time(record);
      continue;
    }
    const std::optional<int> lead = ring.lead(position);
    if (lead.value_or(0) != 0 || (is_begin(record) && ring.time(record) > time)) break;
    const std::optional<u64> moment = ring.moment(record);
    time = moment.value_or(time);
    if (lead && (moment || detail::kind_of(record.site) == detail::Kind::lean)) start = position;
  }
  return start;
}

Stretch RingScanner::scan(const RingCopy& ring) {
  if (std::memcmp(&ring.at(next_ - kStep), &last_, sizeof last_) == 0) {
    const Stretch confirmed = confirmed_doubt(ring);
    u64 time = last_time_;
    for (u64 position = confirmed.begin; position < confirmed.end; position += kStep) {
      if (is_begin(ring.at(position))) time = ring.time(ring.at(position));
    }
    return {next_, follow(ring, confirmed.end, time).end};
  }
  const std::optional<u64> start = start_of_newest(ring);
  return start ? follow(ring, *start, 0) : Stretch{next_, next_};
}

void RingScanner::consume(const RingCopy& ring, u64 position) {
  for (u64 back = position; back > next_ && position - back < ring.bytes(); back -= kStep) {
    if (const std::optional<u64> moment = ring.moment(ring.at(back - kStep))) {
      last_time_ = *moment;
      break;
    }
  }
  next_ = position;
  last_ = ring.at(position - kStep);
}

}  // namespace warptape::capture
