#include "runtime/ring_scanner.hpp"

#include <algorithm>
#include <cstring>

namespace warptape::runtime {
namespace {

using detail::Control;
using detail::is_control;
constexpr u64 kStep = detail::kRecordBytes;

bool is_begin(const Record& record) { return detail::is_begin(detail::kind_of(record.site)); }

bool is_trailer(const RingCopy& ring, u64 position) {
  const u64 close_position = position + detail::kOwnerRecords * kStep;
  const Record& close = ring.at(close_position);
  if (!is_control(close.site, Control::close) || ring.lead(close_position) != 0) return false;
  for (const Control part : {Control::owner_place, Control::owner_block, Control::owner_launch}) {
    if (!is_control(ring.at(position).site, part) || ring.at(position).high != close.payload) return false;
    position += kStep;
  }
  return true;
}

/// The end of the stamped record or the trailer at `position`, if it is of this lap. A tally goes with its trailer.
std::optional<u64> end_of_proof(const RingCopy& ring, u64 position) {
  if (ring.lead(position) == 0) {
    if (!is_control(ring.at(position).site, Control::tally)) return position + kStep;
    position += kStep;
  }
  if (is_trailer(ring, position)) return position + detail::kTrailerRecords * kStep;
  return std::nullopt;
}

/// Whether the begins from `position` on lead up to a record of this lap.
bool is_followed(const RingCopy& ring, u64 position, u64 limit) {
  while (position < limit && is_begin(ring.at(position))) position += kStep;
  return position < limit && end_of_proof(ring, position);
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
    } else if (const std::optional<u64> end = end_of_proof(ring, position)) {
      const Record& last = ring.at(*end - kStep);
      if (RingCopy::is_timed(last.site)) {
        if (certain != position && ring.time(last) < time) break;
        time = ring.time(last);
        certain = *end;
      } else if (certain == position) {
        certain = *end;
      }
      position = *end;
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
  std::optional<u64> newest;
  for (u64 position = next_; position < next_ + ring.bytes(); position += kStep) {
    const std::optional<int> lead = ring.lead(position);
    if (lead && (*lead >= 0 || *lead < oldest))
      newest = std::max(newest.value_or(0), position + static_cast<u32>(*lead));
  }
  if (!newest) return std::nullopt;

  // Walk back while the records belong together, and start on a stamped event.
  std::optional<u64> start;
  u64 time = ~u64{0};
  for (u64 position = *newest + kStep; position > next_ && *newest + kStep - position < ring.bytes();) {
    position -= kStep;
    const Record& record = ring.at(position);
    const std::optional<int> lead = ring.lead(position);
    if (lead.value_or(0) != 0 || (is_begin(record) && ring.time(record) > time)) break;
    if (RingCopy::is_timed(record.site)) time = ring.time(record);
    if (lead && RingCopy::is_timed(record.site) && !is_control(record.site, Control::close)) start = position;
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
    if (RingCopy::is_timed(ring.at(back - kStep).site)) {
      last_time_ = ring.time(ring.at(back - kStep));
      break;
    }
  }
  next_ = position;
  last_ = ring.at(position - kStep);
}

}  // namespace warptape::runtime
