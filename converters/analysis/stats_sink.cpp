#include "analysis/stats_sink.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/packing.hpp"

namespace warptape::analysis {
namespace {

/// Durations are kept one by one while all rows together have at most this many.
constexpr uint64_t kMaxExact = 1 << 22;
/// A row with this many durations needs less memory for them than for a histogram.
constexpr uint64_t kMinRowLimit = 256;
/// One nanosecond in the sums of phases, which have fractions.
constexpr double kFixedPointOne = 0x1p56;

/// What a message holds.
enum class StatsNote : uint8_t { tally, phases, without_cost };

size_t phase_of(std::string_view name) {
  return std::ranges::find(kPhaseWords, name.substr(0, name.find_first_of(" _"))) - kPhaseWords.begin();
}

template <class Unsigned>
void add_saturating(Unsigned& sum, Unsigned amount) {
  if (__builtin_add_overflow(sum, amount, &sum)) sum = ~Unsigned{0};
}

}  // namespace

StatsSink::Tally::Tally(model::Text text, model::Category kind)
    : name(text), category(kind), phase(phase_of(text.string())) {}

void StatsSink::Sums::operator+=(const Sums& other) {
  count += other.count;
  unfinished += other.unfinished;
  unmeasured += other.unmeasured;
  timed += other.timed;
  total_ns += other.total_ns;
  self_ns += other.self_ns;
  bytes += other.bytes;
  moving_ns += other.moving_ns;
  bus_bytes += other.bus_bytes;
  max_ns = std::max(max_ns, other.max_ns);
  is_partial |= other.is_partial;
  in_totals += other.in_totals;
}

uint32_t StatsSink::add_track(model::Track track) {
  StatsKey key{};
  if (options_.by_rank || options_.by_channel) key.rank = track.rank;
  if (options_.by_kernel) key.kernel = track.kernel;
  if (options_.by_channel) key.channel = fmt::format("{}", fmt::join(track.path, " / "));
  const double cost = options_.event_cost_ns.value_or(track.event_cost_ns);
  tracks_.push_back({&*groups_.try_emplace(std::move(key)).first, cost});
  return static_cast<uint32_t>(tracks_.size() - 1);
}

StatsSink::Groups::value_type& StatsSink::group_at(const Groups::value_type& of_track,
                                                   const model::KernelPlace& place) {
  StatsKey key = of_track.first;
  if (options_.by_role) key.role = place.role.string();
  if (options_.by_sm && place.sm != model::KernelPlace::kWholeLaunch) key.sm = place.sm;
  if (options_.by_launch && place.launch != model::KernelPlace::kSkippedLaunches) key.launch = place.launch;
  return *groups_.try_emplace(std::move(key)).first;
}

inline StatsSink::Groups::value_type& StatsSink::group_of(const model::Span& span) {
  Groups::value_type& of_track = *tracks_[span.row.track].group;
  if (!splits_places_ || span.place == nullptr) return of_track;
  const model::KernelPlace& place = *span.place;
  if (place.slot == model::KernelPlace::kWholeLaunch) return group_at(of_track, place);
  if (by_slot_.size() <= place.slot) by_slot_.resize(place.slot + 1);
  PlacedGroup& known = by_slot_[place.slot];
  const std::tuple key(place.role.index(), place.sm, place.launch);
  if (known.of_track != &of_track || known.place != key) known = {&of_track, key, &group_at(of_track, place)};
  return *known.group;
}

inline StatsSink::Tally& StatsSink::tally_of(Groups::value_type& group, model::Text name, model::Category category) {
  const uint64_t key = uint64_t{name.index()} << 8 | static_cast<uint8_t>(category);
  Recent& recent = recent_.at(name.index() % recent_.size());
  if (recent.group != &group || recent.key != key)
    recent = {&group, key, &group.second.try_emplace(key, name, category).first->second};
  return *recent.tally;
}

StatsSink::PhaseSums& StatsSink::phases_of(int rank, model::Text collective) {
  return phases_.try_emplace({rank, collective.index()}, PhaseSums{collective, {}}).first->second;
}

// Which rows stay exact depends only on the rows' final counts. The limit can only fall as counts grow, so a row that
// one sink has turned into a histogram would have become one in a sink that got all the spans.
inline void StatsSink::limit_exact_values(Tally& tally, uint64_t timed_before) {
  limited_count_ += std::min(tally.sums.timed, row_limit_) - std::min(timed_before, row_limit_);
  if (tally.sums.timed > row_limit_ && tally.durations.is_exact()) tally.durations.coarsen();
  while (limited_count_ > kMaxExact && row_limit_ > kMinRowLimit) lower_row_limit();
}

void StatsSink::lower_row_limit() {
  row_limit_ /= 2;
  limited_count_ = 0;
  for (auto& [key, tallies] : groups_) {
    for (auto& [name, tally] : tallies) {
      limited_count_ += std::min(tally.sums.timed, row_limit_);
      if (tally.sums.timed > row_limit_) tally.durations.coarsen();
    }
  }
}

inline void StatsSink::add_lengths(const model::Span& span, Tally& tally, int64_t ns, int64_t self_ns) {
  Sums& sums = tally.sums;
  sums.total_ns += static_cast<uint64_t>(ns);
  sums.self_ns += static_cast<uint64_t>(self_ns);
  if (const size_t phase = span.is_wait ? kWaitPhase : tally.phase;
      span.collective != nullptr && phase < kPhaseWords.size()) {
    const auto share = static_cast<uint64_t>(span.share_of_collective * kFixedPointOne);
    add_saturating(phases_of(tracks_[span.row.track].group->first.rank, *span.collective).fixed_point_ns.at(phase),
                   Wide{share} * static_cast<uint64_t>(self_ns));
  }
  if (span.bytes != 0) {
    sums.bytes += span.bytes;
    sums.bus_bytes += span.bus_bytes;
    sums.moving_ns += static_cast<uint64_t>(ns);
  }
}

void StatsSink::span(const model::Span& span) {
  const Track& track = tracks_[span.row.track];
  Tally& tally = tally_of(group_of(span), span.name, span.category);
  Sums& sums = tally.sums;
  sums.is_partial |= span.is_partial;
  if (span.unfinished) {
    ++sums.unfinished;
    return;
  }
  int64_t ns = span.end - span.start;
  int64_t self_ns = ns - span.inside.children_ns;
  if (options_.subtracts_cost && (span.category == model::Category::device || span.category == model::Category::host)) {
    if (track.event_cost_ns == 0 && !options_.event_cost_ns) ++without_cost_;
    // A span contains the second half of its begin event and the first half of its end event, which count as one.
    const auto cost_of = [&](uint64_t events) {
      return std::llround(static_cast<double>(events) * track.event_cost_ns);
    };
    ns -= cost_of(span.inside.events + 1);
    self_ns -= cost_of(span.inside.events + 1 - span.inside.childrens_events);
  }
  ns = std::max<int64_t>(ns, 0);
  self_ns = std::clamp<int64_t>(self_ns, 0, ns);
  ++sums.count;
  if (!span.is_measured) ++sums.unmeasured;
  if (!span.is_measured && ns == 0) return;
  add_lengths(span, tally, ns, self_ns);
  sums.max_ns = std::max(sums.max_ns, ns);
  tally.durations.add(ns);
  limit_exact_values(tally, sums.timed++);
}

void StatsSink::total(const model::Total& total) {
  Tally& tally = tally_of(group_of(total.span), total.span.name, total.span.category);
  tally.sums.is_partial |= total.span.is_partial;
  tally.sums.count += total.count;
  tally.sums.in_totals += total.count;
  if (options_.subtracts_cost) without_cost_ += total.count;
  add_lengths(total.span, tally, total.ns, total.ns - total.span.inside.children_ns);
}

void StatsSink::flush() {
  for (auto& [key, tallies] : groups_) {
    for (auto& [name, tally] : tallies) {
      std::string notes = model::packed(StatsNote::tally, key.rank, key.kernel, key.channel, key.role, key.sm,
                                        key.launch, tally.name.string(), tally.category, tally.sums);
      std::exchange(tally.durations, {}).pack(notes);
      send_({notes, {}});
    }
  }
  for (const auto& [key, phases] : phases_)
    send_({model::packed(StatsNote::phases, key.first, phases.collective.string(), phases.fixed_point_ns), {}});
  send_({model::packed(StatsNote::without_cost, without_cost_), {}});
}

void StatsSink::merge(std::string_view notes, model::Texts& texts) {
  using model::unpack;
  const auto kind = unpack<StatsNote>(notes);
  if (kind == StatsNote::tally) {
    StatsKey key{.rank = unpack<int>(notes),
                 .kernel = unpack<std::string>(notes),
                 .channel = unpack<std::string>(notes),
                 .role = unpack<std::string>(notes),
                 .sm = unpack<int64_t>(notes),
                 .launch = unpack<int64_t>(notes)};
    const model::Text name = texts.intern(unpack<std::string>(notes));
    Tally& tally = tally_of(*groups_.try_emplace(std::move(key)).first, name, unpack<model::Category>(notes));
    const uint64_t timed_before = tally.sums.timed;
    tally.sums += unpack<Sums>(notes);
    tally.durations.merge(notes);
    limit_exact_values(tally, timed_before);
  } else if (kind == StatsNote::phases) {
    const auto rank = unpack<int>(notes);
    for (Wide& sum : phases_of(rank, texts.intern(unpack<std::string>(notes))).fixed_point_ns)
      add_saturating(sum, unpack<Wide>(notes));
  } else {
    without_cost_ += unpack<uint64_t>(notes);
  }
}

std::vector<StatsRow> StatsSink::rows() && {
  const auto clamped = [](Wide sum) { return static_cast<int64_t>(std::min<Wide>(sum, INT64_MAX)); };
  std::vector<StatsRow> all;
  std::map<model::Category, Wide> self_totals;
  for (auto& [key, tallies] : groups_) {
    for (auto& [name, tally] : tallies) {
      const Sums& sums = tally.sums;
      all.push_back({.key = {tally.category, tally.name.string(), key.rank, key.kernel, key.channel, key.role, key.sm,
                             key.launch},
                     .count = sums.count,
                     .unfinished = sums.unfinished,
                     .unmeasured = sums.unmeasured,
                     .timed = sums.timed + sums.in_totals,
                     .total_ns = clamped(sums.total_ns),
                     .self_ns = clamped(sums.self_ns),
                     .p50_ns = std::min(tally.durations.percentile(50, sums.timed), sums.max_ns),
                     .p99_ns = std::min(tally.durations.percentile(99, sums.timed), sums.max_ns),
                     .max_ns = sums.max_ns,
                     .bytes = static_cast<double>(sums.bytes),
                     .bus_bytes = sums.bus_bytes,
                     .moving_ns = static_cast<double>(sums.moving_ns),
                     .is_partial = sums.is_partial,
                     .has_totals = sums.in_totals != 0});
      self_totals[tally.category] += clamped(sums.self_ns);
      const auto phases = phases_.find({key.rank, tally.name.index()});
      if (tally.category != model::Category::collective || phases == phases_.end()) continue;
      std::ranges::transform(phases->second.fixed_point_ns, all.back().phases_ns.emplace().begin(),
                             [](Wide sum) { return static_cast<double>(sum) / kFixedPointOne; });
    }
    tallies.clear();
  }
  for (StatsRow& row : all)
    row.share = static_cast<double>(row.self_ns) / std::max(static_cast<double>(self_totals[row.key.category]), 1.0);
  std::ranges::sort(all, [](const StatsRow& left, const StatsRow& right) {
    return std::tie(left.key.category, right.total_ns, left.key) <
           std::tie(right.key.category, left.total_ns, right.key);
  });
  return all;
}

std::unique_ptr<model::Reducer> make_stats_reducer(std::string_view settings, model::Send send) {
  return std::make_unique<StatsSink>(model::unpack<StatsOptions>(settings), std::move(send));
}

}  // namespace warptape::analysis
