#include "diagnosis/source_histories.hpp"

#include <future>

#include "diagnosis/history_builder.hpp"
#include "model/external_sorter.hpp"
#include "model/worker.hpp"

namespace warptape::diagnosis {
namespace {

using model::Origin;
using timeline::PlacedCollective;

bool is_flight_dump(const model::Source& source) { return source.summary.kind == model::SourceKind::flight_dump; }

struct RecordInHistory {
  PlacedCollective record;

  [[nodiscard]] auto history() const { return std::tuple(record.rank, record.source, record.origin()); }
  [[nodiscard]] auto key() const {
    return std::tuple(history(), record.created != 0 ? record.created : record.start, record.index);
  }
};

class HistoryGatherer {
 public:
  HistoryGatherer(const timeline::Timeline& timeline, const std::vector<size_t>& sources)
      : timeline_(timeline), sources_(sources), is_of_run_(timeline.source_count()) {
    for (const size_t index : sources) is_of_run_[index] = true;
  }

  std::vector<SourceHistory> run(const std::set<int>& ended_normally) && {
    add_dumps();
    const bool has_calls = has_source([](const model::Source& each) { return each.log.has(Origin::library_call); });
    const bool uses_calls = has_calls && calls_tell_more(ended_normally);
    if (has_calls && !uses_calls) take_states_of_calls();
    if (has_source([](const model::Source& each) { return !is_flight_dump(each); })) add_timed_sources(uses_calls);
    if (uses_calls) drop_nccl_entries();
    return std::move(histories_);
  }

 private:
  template <class Predicate>
  [[nodiscard]] bool has_source(const Predicate& predicate) const {
    return std::ranges::any_of(sources_, [&](size_t index) { return predicate(timeline_.source(index)); });
  }

  static bool is_of_nccl(const RankHistory& history) {
    return std::ranges::count(history.all_series, model::Library::nccl, &Series::library) != 0;
  }

  // A dump's times are only bounds, so its records are taken as they are, and not as the timeline has placed them.
  [[nodiscard]] RankHistory history_of_dump(size_t index) const {
    const model::Source& dump = timeline_.source(index);
    HistoryBuilder builder(dump, dump.log.size());
    dump.log.for_each([&](const model::Collective& record, std::string_view /*own_details*/) { builder.add(record); });
    RankHistory history = std::move(builder).finish();
    if (timeline_.collectives().empty()) return history;
    const timeline::Placement& placement = timeline_.placement(index);
    for (HistoryEntry& entry : history.entries) entry.arrived = placement.apply(entry.arrived);
    for (model::Time* time : {&history.last_time, &history.dumped_at, &history.left_group_at})
      *time = *time != 0 ? placement.apply(*time) : 0;
    return history;
  }

  void add_dumps() {
    std::vector<std::pair<size_t, std::packaged_task<RankHistory()>>> dumps;
    for (const size_t index : sources_) {
      const model::Source& source = timeline_.source(index);
      if (!timeline::tells_of_collectives(source)) continue;
      if (is_flight_dump(source))
        dumps.emplace_back(histories_.size(), [this, index] { return history_of_dump(index); });
      for (const int rank : source.summary.ranks) {
        histories_.push_back({rank, index, false, {}});
        if (!is_flight_dump(source)) histories_.back().history.groups = source.summary.groups;
      }
    }
    model::in_parallel(dumps.size(), [&](size_t dump) { dumps[dump].second(); });
    for (auto& [place, task] : dumps) histories_[place].history = task.get_future().get();
  }

  // PyTorch's entries and NCCL's calls name and number the same collectives differently, so all ranks must be judged by
  // the same of the two. The entries say more, unless a rank has none, or made calls after them: it was killed, or it
  // replayed a graph.
  [[nodiscard]] bool calls_tell_more(const std::set<int>& ended_normally) const {
    std::map<int, model::Time> last_entries;
    for (const SourceHistory& each : histories_) {
      if (!is_of_nccl(each.history) || each.history.entries.empty()) continue;
      last_entries[each.rank] = std::max(last_entries[each.rank], each.history.entries.back().arrived);
    }
    bool tells_more = last_entries.empty();
    timeline_.for_each_library_call([&](const PlacedCollective& call) {
      if (!is_of_run_[call.source] || call.is_hidden || ended_normally.contains(call.rank)) return;
      const auto last = last_entries.find(call.rank);
      tells_more = tells_more || last == last_entries.end() || call.created > last->second;
    });
    return tells_more;
  }

  static void take_call(RankHistory& history, HistoryEntry& entry, const PlacedCollective& joined) {
    if (!entry.is_finished() && joined.unfinished && !entry.is_p2p) {
      entry.progress = std::max(entry.progress, joined.progress);
      entry.hides_start = joined.hides_start;
      history.all_series[entry.series].is_timed = true;
    } else if (entry.is_finished() && entry.duration_ns < 0 && !joined.unfinished && joined.has_rough_length()) {
      entry.duration_ns = entry.joins_batch ? 0 : static_cast<float>(joined.end - joined.start);
    }
  }

  // With timing off, PyTorch knows neither whether a collective has started, nor how long it took. The call that was
  // joined to its entry may know both.
  void take_states_of_calls() {
    std::map<size_t, RankHistory*> of_source;
    for (SourceHistory& each : histories_) {
      if (is_flight_dump(timeline_.source(each.source))) of_source[each.source] = &each.history;
    }
    for (const PlacedCollective record : timeline_.collectives()) {
      if (!record.has_call_times || !of_source.contains(record.source)) continue;
      RankHistory& history = *of_source.at(record.source);
      const auto entry = std::ranges::lower_bound(history.entries, record.created, {}, &HistoryEntry::arrived);
      if (entry != history.entries.end() && entry->arrived == record.created) take_call(history, *entry, record);
    }
  }

  // These sources know true times, so their records are taken as the timeline has joined and corrected them.
  void add_timed_sources(bool with_calls) {
    model::ExternalSorter<RecordInHistory> sorter;
    const auto add = [&](const PlacedCollective& record) {
      if (is_of_run_[record.source] && !is_flight_dump(timeline_.source(record.source)) &&
          HistoryBuilder::wants(record))
        sorter.add({record});
    };
    for (const PlacedCollective record : timeline_.collectives()) {
      if (record.origin() != Origin::library_call) add(record);
    }
    if (with_calls) timeline_.for_each_library_call(add);
    const model::PagedVector<RecordInHistory> records = std::move(sorter).sorted();
    for (size_t next = 0; next < records.size();) {
      const auto history = records[next].history();
      const auto [rank, index, origin] = history;
      const size_t end =
          records.partition_point([&](const RecordInHistory& each) { return each.history() <= history; });
      const model::Source& source = timeline_.source(index);
      HistoryBuilder builder(source, end - next);
      for (; next != end; ++next) builder.add(records[next].record);
      histories_.push_back({rank, index, origin != Origin::flight_entry, std::move(builder).finish()});
      if (source.summary.seen_until != 0)
        histories_.back().history.dumped_at = timeline_.placement(index).apply(source.summary.seen_until);
    }
  }

  // A rank that has no calls keeps its entries only if it waits in none, since nothing could be matched with that one.
  void drop_nccl_entries() {
    std::set<int> with_calls;
    for (const SourceHistory& each : histories_) {
      if (each.is_secondhand) with_calls.insert(each.rank);
    }
    for (SourceHistory& each : histories_) {
      RankHistory& history = each.history;
      if (!is_flight_dump(timeline_.source(each.source)) || !is_of_nccl(history)) continue;
      if (with_calls.contains(each.rank)) {
        history = {{}, {}, {}, {}, std::move(history.groups)};
      } else if (!std::ranges::all_of(history.entries, &HistoryEntry::is_finished)) {
        history.is_cut = true;
      }
    }
  }

  const timeline::Timeline& timeline_;
  const std::vector<size_t>& sources_;
  std::vector<bool> is_of_run_;
  std::vector<SourceHistory> histories_;
};

}  // namespace

std::vector<SourceHistory> source_histories(const timeline::Timeline& timeline, const std::vector<size_t>& sources,
                                            const std::set<int>& ended_normally) {
  return HistoryGatherer(timeline, sources).run(ended_normally);
}

}  // namespace warptape::diagnosis
