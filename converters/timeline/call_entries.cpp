#include "timeline/call_entries.hpp"

#include "model/external_sorter.hpp"

namespace warptape::timeline {
namespace {

/// The entries of other threads, and the other members of a batch, may lie between a call and its own entry.
constexpr int kMaxEntriesBack = 64;
/// The calls of one entry may take several launches, this far apart.
constexpr model::Time kMaxBatchNs = 10'000'000;
/// A short kernel can end this long before its call has been reported.
constexpr model::Time kMaxReportDelayNs = 100'000'000;

struct EntryCandidate {
  model::Time created;
  model::Time latest_end;
  const model::CallSite* site;
  uint64_t bytes;
  int rank;
  uint32_t index;
  // The first call that took the entry, and the pass in which it did:
  model::Time first_called = 0;
  uint32_t first_launch = 0;
  uint32_t taken_in_pass = 0;

  [[nodiscard]] RankTime::Key key() const { return {rank, created}; }
};

bool had_ended(const EntryCandidate& entry, const model::Collective& call) {
  return call.called - kMaxReportDelayNs > entry.latest_end;
}

bool could_make(const EntryCandidate& entry, const model::Collective& call) {
  using enum model::Operation;
  const model::Operation named = entry.site->call.operation;
  const model::Operation wanted = named == barrier ? all_reduce : named;
  const bool uses_sends = wanted == all_to_all || wanted == rooted;
  // With a different size on each rank, these are made of one broadcast or reduce a rank.
  const bool uses_roots = wanted == all_gather || wanted == reduce_scatter;
  const bool is_of_kind = wanted == other || wanted == call.operation() ||
                          (uses_sends && call.operation() == point_to_point) ||
                          (uses_roots && call.operation() == rooted);
  return is_of_kind && !had_ended(entry, call);
}

bool is_alike(const EntryCandidate& entry, const model::Collective& call) {
  const model::Call& made = entry.site->call;
  const model::Call& reported = call.site->call;
  if (entry.bytes != call.bytes || made.operation == model::Operation::other) return false;
  if (reported.operation == model::Operation::rooted) return made.operation == model::Operation::rooted;
  return !reported.is_p2p() || (made.is_send == reported.is_send && made.peer == reported.peer && made.peer >= 0);
}

class EntryFinder {
 public:
  struct Found {
    std::optional<EntryCandidate> entry;
    std::optional<uint32_t> batch;  ///< The entry that closed the batch of which `entry` is a member.
    bool is_equal = false;          ///< If not, it is only of the call's kind.
  };

  explicit EntryFinder(const Records& records) {
    model::ExternalSorter<EntryCandidate> entries;
    for (const PlacedCollective each : records) {
      if (!each.is_hidden && each.origin() == model::Origin::flight_entry && each.timing != model::Timing::exact &&
          each.site->call.library == model::Library::nccl)
        entries.add({each.created, each.latest_end, each.site, each.bytes, each.rank, each.index});
    }
    entries_ = std::move(entries).sorted();
  }

  [[nodiscard]] bool has_entries() const { return !entries_.empty(); }

  /// A communicator serves one group. A trial pass finds which: the group in which most of its calls find an entry.
  void learn_groups(const Records& records) {
    std::map<std::pair<Communicator, uint32_t>, size_t> votes;
    std::map<Communicator, uint32_t> winners;
    for (const PlacedCollective call : records) {
      if (call.is_hidden || call.origin() != model::Origin::library_call) continue;
      const std::optional<EntryCandidate> entry = find(call).entry;
      if (!entry) continue;
      const Communicator communicator = communicator_of(call);
      const uint32_t group = entry->site->group.index();
      uint32_t& best = winners.try_emplace(communicator, group).first->second;
      const size_t count = ++votes[{communicator, group}];
      if (count > votes[{communicator, best}]) best = group;
    }
    groups_ = std::move(winners);
    ++pass_;
  }

  // An entry is made just before its calls. So a call's entry is the last one that is free and alike, or else the last
  // one of its kind.
  Found find(const model::Collective& call) {
    const auto known = groups_.find(communicator_of(call));
    std::optional<size_t> last;
    std::optional<size_t> closer;
    size_t place = entries_.upper_bound(RankTime::Key(call.rank, call.called));
    for (int tries = 0; tries < kMaxEntriesBack && place != 0;) {
      const EntryCandidate entry = entries_[--place];
      if (entry.rank != call.rank) break;
      // Any number of entries may be queued behind a late call.
      if (!call.site->may_be_late || had_ended(entry, call)) ++tries;
      if (!could_make(entry, call) || (known != groups_.end() && known->second != entry.site->group.index())) continue;
      if (!last) last = place;
      if (entry.site->call.closes_batch && (last == place || (closer && call.site->may_be_late))) closer = place;
      if (!is_alike(entry, call) || entry.taken_in_pass == pass_) continue;
      take(place, call);
      return {entry, take_batch(closer, entry, call), true};
    }
    return {last && take(*last, call) ? std::optional(entries_[*last]) : std::nullopt, std::nullopt};
  }

 private:
  using Communicator = std::pair<int, uint32_t>;
  static Communicator communicator_of(const model::Collective& call) { return {call.rank, call.site->group.index()}; }

  /// Returns false if earlier calls have taken the entry, and this call does not belong with them.
  bool take(size_t place, const model::Collective& call) {
    EntryCandidate& entry = entries_.edit(place);
    if (std::exchange(entry.taken_in_pass, pass_) != pass_) {
      entry.first_called = call.called;
      entry.first_launch = call.launch;
    }
    const bool may_be_several = call.site->call.is_p2p() || entry.site->call.operation == model::Operation::other;
    return entry.first_launch == call.launch || (may_be_several && call.called - entry.first_called < kMaxBatchNs);
  }

  /// Returns the closing entry's index, if it is of the member's group and the call can take it.
  std::optional<uint32_t> take_batch(std::optional<size_t> closer, const EntryCandidate& member,
                                     const model::Collective& call) {
    if (!closer || entries_[*closer].site->group != member.site->group || !take(*closer, call)) return std::nullopt;
    return entries_[*closer].index;
  }

  model::PagedVector<EntryCandidate> entries_;
  std::map<Communicator, uint32_t> groups_;
  uint32_t pass_ = 1;
};

void take_call_times(PlacedCollective& entry, const model::Collective& call) {
  const bool is_first = !std::exchange(entry.has_call_times, true);
  if (call.unfinished && call.progress == model::Progress::scheduled) entry.hides_start = call.hides_start;
  if (call.timing == model::Timing::created || call.timing > entry.timing) return;
  const bool widens = !is_first && entry.timing == call.timing;
  if (!widens || call.unfinished) entry.take_state(call);
  entry.timing = call.timing;
  entry.start = widens ? std::min(entry.start, call.start) : call.start;
  entry.earliest_start = widens ? std::min(entry.earliest_start, call.earliest_start) : call.earliest_start;
  entry.end = widens ? std::max(entry.end, call.end) : call.end;
  if (call.latest_end != model::kEndOfTime) {
    const bool has_own = widens && entry.latest_end != model::kEndOfTime;
    entry.latest_end = has_own ? std::max(entry.latest_end, call.latest_end) : call.latest_end;
  }
  if (entry.unfinished) entry.latest_end = model::kEndOfTime;
}

void join_call(Records& records, const PlacedCollective& call, uint32_t index, std::optional<uint32_t> batch) {
  PlacedCollective& entry = records.edit(index);
  if (!entry.has_call_times) entry.library_call = call.index;
  take_call_times(entry, call);
  if (batch) take_call_times(records.edit(*batch), call);
  join_record(records, call.index, index);
}

/// Calls that are reported late find the entries of later calls too, and take the last first. But a communicator keeps
/// its calls in order, so the entries that equal calls have taken are dealt out to them again, in order.
class LateCalls {
 public:
  void add(const PlacedCollective& call, const EntryCandidate& entry, std::optional<uint32_t> batch) {
    const uint32_t closer = batch.value_or(PlacedCollective::kNone);
    calls_.add({call.site->hash, call.bytes, call.index, call.rank, call.source, call.index});
    entries_.add({call.site->hash, call.bytes, entry.created, call.rank, call.source, entry.index, closer});
  }

  void join(Records& records) && {
    const model::PagedVector<Item> calls = std::move(calls_).sorted();
    const model::PagedVector<Item> entries = std::move(entries_).sorted();
    for (size_t place = 0; place < calls.size(); ++place) {
      const Item entry = entries[place];
      const PlacedCollective call = records[calls[place].index];
      join_call(records, call, entry.index,
                entry.batch != PlacedCollective::kNone ? std::optional(entry.batch) : std::nullopt);
    }
  }

 private:
  struct Item {
    uint64_t site;
    uint64_t bytes;
    int64_t order;
    int rank;
    uint32_t source;
    uint32_t index;
    uint32_t batch = PlacedCollective::kNone;

    [[nodiscard]] std::tuple<uint32_t, int, uint64_t, uint64_t, int64_t> key() const {
      return {source, rank, site, bytes, order};
    }
  };

  model::ExternalSorter<Item> calls_;
  model::ExternalSorter<Item> entries_;
};

}  // namespace

void join_calls_to_entries(Records& records) {
  EntryFinder finder(records);
  if (!finder.has_entries()) return;
  finder.learn_groups(records);
  LateCalls late;
  for (const PlacedCollective call : records) {
    if (call.is_hidden || call.origin() != model::Origin::library_call) continue;
    const auto [entry, batch, is_equal] = finder.find(call);
    if (!entry) continue;
    if (is_equal && call.site->may_be_late) {
      late.add(call, *entry, batch);
    } else {
      join_call(records, call, entry->index, batch);
    }
  }
  std::move(late).join(records);
}

}  // namespace warptape::timeline
