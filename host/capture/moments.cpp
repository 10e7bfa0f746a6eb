#include "capture/moments.hpp"

#include <set>

#include "capture/ring_reader.hpp"

namespace warptape::capture {
namespace {

template <class Whole>
Whole copy_whole(const Whole& from) {
  std::array<Record, sizeof(Whole) / sizeof(Record)> parts{};
  for (size_t index = 0; index < parts.size(); ++index)
    parts.at(index) = cpu::load_whole(reinterpret_cast<const Record*>(&from) + index);
  return std::bit_cast<Whole>(parts);
}

/// Reads the newest records of rings that nobody has followed.
class LateReader {
 public:
  LateReader(const PoolImage& image, u64 recent_ticks) : pool_(*image.pool), recent_ticks_(recent_ticks) {
    harvest.block.device = static_cast<unsigned short>(image.layout.device);
    harvest.first_probe = image.layout.first_probe;
  }

  void read(u32 slot, u32 shift) {
    if (lease_of(slot).cursor == 0 && lease_of(slot).overhead == 0) return;
    copy_ring(slot, shift);
    const u64 time = latest_whole_time().value_or(recent_ticks_);
    const std::optional<u64> start = position_before_records(RingCopy(records_, time));
    if (!start) return;
    RingReader reader(slot, RingScanner(*start));
    // A begin that nothing follows takes a second copy.
    for (int pass = 0; pass < 2; ++pass) {
      const detail::Owner owner{copy_whole(pool_.owners[slot])};
      const detail::Lease lease = lease_of(slot);
      reader.read(RingCopy(records_, time), owner, lease, harvest);
      if (lease.cursor == static_cast<u32>(reader.next())) break;
      if (pass == 0) copy_ring(slot, shift);
    }
  }

  Harvest harvest;

 private:
  [[nodiscard]] detail::Lease lease_of(u32 slot) const {
    const Record pair = cpu::load_whole(reinterpret_cast<const Record*>(pool_.leases) + slot / 2);
    return slot % 2 == 0 ? detail::Lease{pair.low, pair.high} : detail::Lease{pair.site, pair.payload};
  }

  void copy_ring(u32 slot, u32 shift) {
    records_.resize((size_t{1} << shift) / sizeof(Record));
    const Record* from = reinterpret_cast<const Record*>(&pool_ + 1) + slot * records_.size();
    for (Record& record : records_) record = cpu::load_whole(from++);
  }

  // A ring may have been silent for longer than the times in its stamped records reach.
  [[nodiscard]] std::optional<u64> latest_whole_time() const {
    u64 latest = 0;
    for (const Record& record : records_) {
      if (detail::kind_of(record.site) < detail::Kind::pair_end)
        latest = std::max(latest, u64{record.high} << 32 | record.low);
      if (starts_header(record)) latest = std::max(latest, open_time(record));
    }
    return latest != 0 ? std::optional(latest) : std::nullopt;
  }

  static std::optional<u64> position_before_records(const RingCopy& ring) {
    // Above 2^32, so that it stays positive.
    constexpr u64 kBase = u64{2} << 32;
    for (u64 position = 0; position < ring.bytes(); position += kStep) {
      if (const std::optional<int> lead = ring.lead(position))
        return kBase + static_cast<u32>(*lead) - 2 * ring.bytes();
    }
    return std::nullopt;
  }

  const detail::Pool& pool_;
  u64 recent_ticks_;
  std::vector<Record> records_;
};

/// What the device's clock read at about that time.
u64 ticks_at(const PoolImage& image, const std::vector<ClockSample>& samples) {
  u64 ticks = image.host_time;
  for (const ClockSample& sample : samples) {
    if (sample.device == image.layout.device) ticks = sample.ticks + (image.host_time - sample.earliest);
  }
  return ticks;
}

/// Rings outlast the notes of short launches. Channels that have closed and lost their note are not of the last
/// moments.
void drop_forgotten(EventBlock& block, const std::set<u32>& probes) {
  EventBlock kept{block.device, {}, {}};
  kept.events.reserve(block.events.size());
  auto events = block.events.begin();
  for (const Run& run : block.runs) {
    if (run.closed == 0 || probes.contains(run.channel.probe)) {
      kept.runs.push_back(run);
      kept.events.insert(kept.events.end(), events, events + run.count);
    }
    events += run.count;
  }
  block = std::move(kept);
}

void write_entries(const Ledger& ledger, u64 time, const Write& write) {
  constexpr size_t kTensorsInChunk = 1 << 14;
  Notes notes;
  size_t tensors = 0;
  for (const std::vector<LoggedEntry>& entries : {ledger.captured(), ledger.newest_entries()}) {
    for (const LoggedEntry& entry : entries) {
      // A reader finds a graph's replays in its events.
      if (entry.head.is_replay != 0) continue;
      notes.flight_entries.push_back(entry.note());
      note_changes(notes, entry.id, State::scheduled, entry.status);
      tensors += 1 + entry.inputs.size() + entry.outputs.size();
      if (tensors < kTensorsInChunk) continue;
      write(seal(encode(std::exchange(notes, {}), time, time)));
      tensors = 0;
    }
  }
  write(seal(encode(notes, time, time)));
}

}  // namespace

void read_pool(const PoolImage& image, const Ledger& ledger, const std::function<void(const EventBlock&)>& use) {
  std::set<u32> probes;
  for (const Launch& launch : ledger.launches()) probes.insert(launch.probe);
  LateReader reader(image, ticks_at(image, ledger.clock_samples()));
  EventBlock& block = reader.harvest.block;
  const auto pass_on = [&] {
    drop_forgotten(block, probes);
    if (block.runs.empty()) return;
    use(block);
    block.runs.clear();
    block.events.clear();
  };
  for (const detail::Tier tier : image.layout.tiers) {
    for (u32 ring = 0; ring < tier.count(); ++ring) {
      reader.read(tier.first_slot() + ring, tier.shift());
      if (reader.harvest.is_large()) pass_on();
    }
  }
  pass_on();
}

void write_moments(const Ledger& ledger, const Moments& moments, const Write& write) {
  const u64 time = moments.host_time;
  Notes first;
  Process& process = first.processes.emplace_back(ledger.process());
  process.dump_time = std::max<u64>(time, 1);
  process.dump_cause = moments.cause;
  write(file_header() + seal(encode(first, process.host_time, time)));

  // The notes are read after the rings, so that no event is newer than its name.
  Notes last;
  for (const PoolImage& image : moments.pools) {
    read_pool(image, ledger, [&](const EventBlock& block) { write(seal(encode(block))); });
    const u64 refused = copy_whole(image.pool->refusals).channels - image.layout.channels_refused;
    last.checkpoints.push_back({image.layout.device,
                                image.host_time,
                                {{"channels_refused", refused}, {"rings_not_read", image.is_stale ? 1 : 0}}});
  }
  last.checkpoints.push_back({0, 0, {{"names_dropped", ledger.dropped()}}});
  for (const std::string& sealed : ledger.lasting()) write(sealed);
  write_entries(ledger, time, write);
  last.launches = ledger.launches();
  last.clock_samples = ledger.clock_samples();
  if (moments.stacks) last.stacks = moments.stacks();
  write(seal(encode(last, time, time)));
}

std::filesystem::path dump_path(const std::filesystem::path& capture, std::string_view suffix) {
  return capture.parent_path() / (capture.stem().string() + "." + std::string(suffix) + ".wtape");
}

}  // namespace warptape::capture
