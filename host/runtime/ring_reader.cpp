#include "runtime/ring_reader.hpp"

#include <algorithm>
#include <utility>

namespace warptape::runtime {
namespace {

using detail::Control;
using detail::is_control;
constexpr u64 kStep = detail::kRecordBytes;

u32 cursor_at_open(const detail::Owner& owner) { return owner.records[0].high; }

bool holds(const detail::Owner& owner, detail::Lease lease) {
  return std::ranges::all_of(owner.records, [&](const Record& part) {
    return part.site != 0 && (part.high | detail::kLeased) == lease.cursor;
  });
}

capture::Channel channel_of(const detail::Owner& owner, u32 slot) {
  const auto& [place_record, block, launch] = owner.records;
  const detail::OwnerPlace place = detail::unpack_place(detail::data_of(place_record.site));
  return {.ring = slot,
          .opened = open_time(owner),
          .probe = launch.low,
          .grid = detail::data_of(block.site),
          .block_x = block.low,
          .block_y = block.payload & 0xffff,
          .block_z = block.payload >> 16,
          .thread = place.thread,
          .processor = place.processor,
          .unit = place.unit,
          .role = detail::id_of(launch.payload)};
}

}  // namespace

/// Consecutive records of one lease. Its events are already at the end of the harvest.
struct RingReader::Segment {
  u64 begin = 0;
  u64 end = 0;
  size_t first_event = 0;
  u32 overhead = 0;
};

void RingReader::read(const RingCopy& ring, const detail::Owner& owner, detail::Lease lease, Harvest& harvest) {
  const Stretch stretch = scanner_.scan(ring);
  std::vector<capture::Event>& events = harvest.block.events;
  Segment segment{stretch.begin, stretch.begin, events.size(), 0};
  while (segment.end < stretch.end) {
    const Record& record = ring.at(segment.end);
    if (RingCopy::is_timed(record.site)) {
      const bool has_payload = detail::kind_of(record.site) != detail::Kind::scope_end;
      events.push_back({ring.time(record), record.site, has_payload ? record.payload : 0});
      segment.end += kStep;
    } else if (is_control(record.site, Control::continuation)) {
      events.push_back({record.low, record.site, record.payload});
      ++segment.overhead;
      segment.end += kStep;
    } else {
      finish_closed(ring, segment, lease, harvest);
      segment = {segment.end, segment.end, events.size(), 0};
    }
  }
  finish_open(ring, segment, owner, lease, harvest);
}

// The segment has reached a tally or a trailer, which names its owner.
void RingReader::finish_closed(const RingCopy& ring, Segment& segment, detail::Lease lease, Harvest& harvest) {
  const u64 events_end = segment.end;
  capture::Run run;
  u32 continuations = 0;
  if (const Record& tally = ring.at(segment.end); is_control(tally.site, Control::tally)) {
    continuations = tally.low;
    run.dropped = tally.payload;
    segment.end += kStep;
  }
  detail::Owner owner{};
  for (Record& part : owner.records) {
    part = ring.at(segment.end);
    segment.end += kStep;
  }
  const Record& close = ring.at(segment.end);
  segment.end += kStep;
  run.closed = ring.time(close);
  const auto closing_records = static_cast<u32>((segment.end - events_end) / kStep);
  segment.overhead += closing_records;
  accept(ring, segment, owner, run, harvest);
  open_.reset();

  // The close has only the low bits of the overhead at open. The lease word, which is newer, has the rest.
  const u32 at_open = lease.overhead - ((lease.overhead - detail::data_of(close.site)) & detail::kControlDataMask);
  const u32 overhead = at_open + continuations + closing_records;
  harvest.lost_events += int64_t{run.dropped} - (overhead - std::exchange(overhead_, overhead));
}

// No trailer follows yet. The segment is the present owner's, unless that one came later: then it waits for its
// trailer.
void RingReader::finish_open(const RingCopy& ring, const Segment& segment, const detail::Owner& owner,
                             detail::Lease lease, Harvest& harvest) {
  const bool known =
      open_ && open_->time == open_time(owner) && static_cast<u32>(open_->position) == cursor_at_open(owner);
  const auto age = static_cast<int>(static_cast<u32>(segment.begin) - cursor_at_open(owner));
  const bool has_news = segment.end != segment.begin || !known;
  if (holds(owner, lease) && (known || age >= 0) && has_news) {
    accept(ring, segment, owner, {}, harvest);
  } else {
    harvest.block.events.resize(segment.first_event);
  }
}

void RingReader::accept(const RingCopy& ring, const Segment& segment, const detail::Owner& owner, capture::Run run,
                        Harvest& harvest) {
  if (!open_ || open_->time != open_time(owner) || static_cast<u32>(open_->position) != cursor_at_open(owner)) {
    open_ = {open_time(owner), segment.begin - (static_cast<u32>(segment.begin) - cursor_at_open(owner))};
  }
  harvest.lost_events += static_cast<int64_t>((segment.begin - scanner_.next()) / kStep);
  harvest.saw_keep_oldest |= detail::unpack_place(detail::data_of(owner.records[0].site)).keeps_oldest;
  overhead_ += segment.overhead;
  if (segment.end != scanner_.next()) scanner_.consume(ring, segment.end);

  run.channel = channel_of(owner, slot_);
  run.first = (segment.begin - open_->position) / kStep;
  run.count = static_cast<u32>(harvest.block.events.size() - segment.first_event);
  if (static_cast<int>(run.channel.probe - harvest.first_probe) >= 0) {
    harvest.block.runs.push_back(run);
  } else {
    harvest.block.events.resize(segment.first_event);
  }
}

}  // namespace warptape::runtime
