#include "runtime/ring_pool.hpp"

#include <algorithm>
#include <list>
#include <mutex>

namespace warptape::runtime {
namespace {

using capture::RingReader;
using detail::Pool;

/// After this many polls that read nothing, no begin still waits to be confirmed.
constexpr u32 kSilentPolls = 4;

struct Shelf {
  struct Place {
    std::unique_ptr<RingPool> pool;
    bool lent;
  };
  std::mutex mutex;
  std::list<Place> places;
};

Shelf& shelf() {
  static auto* const instance = new Shelf;
  return *instance;
}

}  // namespace

RingPool::Loan RingPool::borrow(const PoolRequest& request) {
  std::unique_lock lock(shelf().mutex);
  for (auto& [pool, lent] : shelf().places) {
    if (!lent && pool->request_ == request && pool->device().is_alive()) {
      lent = true;
      return Loan(pool.get());
    }
  }
  lock.unlock();
  auto pool = std::make_unique<RingPool>(
      request, request.ordinal == PoolRequest::kHost ? open_host_device(request) : open_gpu(request));
  lock.lock();
  if (pool->device().box_offset == 0) pool->request_.box = nullptr;
  return Loan(shelf().places.insert(shelf().places.end(), {std::move(pool), true})->pool.get());
}

void RingPool::Release::operator()(RingPool* pool) const noexcept {
  const std::lock_guard lock(shelf().mutex);
  // One in a black box goes with its file, whose addresses stay valid.
  if (pool->request_.box != nullptr) {
    shelf().places.remove_if([&](const Shelf::Place& place) { return place.pool.get() == pool; });
    return;
  }
  for (Shelf::Place& place : shelf().places) place.lent = place.lent && place.pool.get() != pool;
}

RingPool::RingPool(const PoolRequest& request, std::unique_ptr<Device> device)
    : request_(request), device_(std::move(device)), read_cursors_(device_->geometry.rings.back().slot + 1) {
  const Geometry& geometry = device_->geometry;
  for (const RingPlace ring : geometry.rings) readers_.emplace_back(ring.slot);
  read_overheads_.resize(read_cursors_.size());
  silences_.resize(readers_.size());
  std::vector<u32> retries;
  for (const detail::Tier tier : geometry.retries) retries.insert(retries.end(), {tier.rings, tier.rules});
  device_->write(offsetof(Pool, retries), retries);
  for (const detail::Tier tier : geometry.tiers) {
    if (tier.count() == 0) continue;
    lease_ranges_.push_back(
        {offsetof(Pool, leases) + tier.first_slot() * sizeof(detail::Lease), tier.count() * sizeof(detail::Lease)});
  }
  lease_ranges_.push_back({offsetof(Pool, refusals), sizeof(detail::Refusals)});
}

// A channel that is open and silent would have its whole ring copied at every poll. One record tells if it has woken.
Range RingPool::head_of(RingPlace ring) const {
  return {ring.offset() + read_cursors_[ring.slot] % ring.bytes(), sizeof(Record)};
}

const Record& RingPool::mirrored(size_t offset) const {
  return reinterpret_cast<const Record*>(device_->mirror)[offset / sizeof(Record)];
}

RingPool::Progress RingPool::plan_reads() {
  const std::vector<RingPlace>& rings = device_->geometry.rings;
  ring_ranges_.clear();
  std::ranges::sort(silent_);
  for (const size_t index : silent_) ring_ranges_.push_back(head_of(rings[index]));
  device_->read(ring_ranges_, lease_ranges_);
  unread_.clear();
  silent_.clear();
  ring_ranges_.clear();
  table_ranges_.clear();
  Progress progress;
  for (size_t index = 0; index < rings.size(); ++index) {
    const u32 slot = rings[index].slot;
    const auto [cursor, overhead] = device_->mirror->leases[slot];
    if (cursor == read_cursors_[slot] && overhead == read_overheads_[slot]) continue;
    progress.leased_rings += cursor & detail::kLeased;
    const u32 place = detail::data_of(device_->mirror->owners[slot].records[0].site);
    if (detail::unpack_place(place).unit != detail::Unit::context)
      progress.rings_of_kernels += cursor & detail::kLeased;
    const Silence& silence = silences_[index];
    if (silence.polls >= kSilentPolls && silence.goes_on(mirrored(head_of(rings[index]).offset), cursor)) {
      silent_.push_back(index);
    } else {
      plan_ring(index, cursor);
    }
  }
  progress.unread_rings = unread_.size();
  table_ranges_.insert(table_ranges_.end(), lease_ranges_.begin(), lease_ranges_.end());
  return progress;
}

// A closed ring has told its head, so only the new part is needed, with the record before it.
void RingPool::plan_ring(size_t index, u32 cursor) {
  const RingPlace ring = device_->geometry.rings[index];
  unread_.push_back(index);
  table_ranges_.push_back({offsetof(Pool, owners) + ring.slot * sizeof(detail::Owner), sizeof(detail::Owner)});
  const u32 from = read_cursors_[ring.slot] - detail::kRecordBytes;
  const size_t size = cursor - from;
  const size_t begin = from % ring.bytes();
  if ((cursor & detail::kLeased) != 0 || size >= ring.bytes() || size == 0) {
    ring_ranges_.push_back({ring.offset(), ring.bytes()});
    return;
  }
  if (begin + size > ring.bytes()) ring_ranges_.push_back({ring.offset(), begin + size - ring.bytes()});
  ring_ranges_.push_back({ring.offset() + begin, std::min(size, ring.bytes() - begin)});
}

void RingPool::copy_rings(bool may_pack) {
  size_t used = 0;
  for (const Range range : ring_ranges_) used += range.size;
  // Packing pays when a plain copy would move mostly unused bytes.
  constexpr size_t kLeastSparedBytes = 1 << 20;
  const size_t spanned = ring_ranges_.back().offset + ring_ranges_.back().size - ring_ranges_.front().offset;
  const bool pays = ring_ranges_.size() > 16 && spanned > 4 * used + kLeastSparedBytes;
  if (may_pack && pays && device_->read_packed(ring_ranges_)) {
    device_->read({}, lease_ranges_);
  } else {
    device_->read(ring_ranges_, table_ranges_);
  }
}

// Some records keep only the low 43 or more bits of the time. An owner's record has all of them.
u64 RingPool::recent_time() {
  const u64 now = platform::now();
  for (const size_t index : unread_) {
    const u64 opened = capture::open_time(device_->mirror->owners[device_->geometry.rings[index].slot].records[0]);
    if (opened > latest_open_) {
      latest_open_ = opened;
      latest_open_seen_ = now;
    }
  }
  return latest_open_ + (now - latest_open_seen_) / 1'000'000'000 * device_->description.ticks_per_second;
}

RingPool::Progress RingPool::poll(capture::Harvest& harvest, bool may_pack, const std::function<void()>& after_ring) {
  Progress progress = plan_reads();
  if (unread_.empty()) return progress;
  // A pack copies no owners, so it cannot be the first to tell the time.
  copy_rings(may_pack && progress.leased_rings == 0 && latest_open_ != 0);
  const u64 time = recent_time();
  const Pool& mirror = *device_->mirror;
  for (const size_t index : unread_) {
    const RingPlace ring = device_->geometry.rings[index];
    const Record* const records = &mirrored(ring.offset());
    RingReader& reader = readers_[index];
    const u64 before = reader.next();
    reader.read(capture::RingCopy({records, ring.bytes() / sizeof(Record)}, time), mirror.owners[ring.slot],
                mirror.leases[ring.slot], harvest);
    read_cursors_[ring.slot] = static_cast<u32>(reader.next());
    read_overheads_[ring.slot] = mirror.leases[ring.slot].overhead;
    Silence& silence = silences_[index];
    const u32 cursor = mirror.leases[ring.slot].cursor;
    const Record& head = mirrored(head_of(ring).offset);
    const bool same = reader.next() == before && silence.goes_on(head, cursor);
    silence = {head, cursor, same ? silence.polls + 1 : 0};
    if (silence.polls >= kSilentPolls) silent_.push_back(index);
    progress.fill =
        std::max(progress.fill, static_cast<double>(reader.next() - before) / static_cast<double>(ring.bytes()));
    after_ring();
  }
  // For channels that keep their oldest events.
  if (progress.fill > 0) device_->write(offsetof(Pool, drained), read_cursors_);
  return progress;
}

}  // namespace warptape::runtime
