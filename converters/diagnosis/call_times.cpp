// A host runs ahead of its GPU, and now and then blocks until the GPU has caught up. So a late call may cost nothing,
// or may only show that the rank waited for another. Two kinds of lateness are a rank's own fault: resuming late after
// a collective on which all ranks had blocked, and taking longer between calls nearly everywhere.
#include "diagnosis/call_times.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

namespace warptape::diagnosis {
namespace {

using Row = std::span<const HistoryEntry* const>;

double gap_before(const HistoryEntry* entry) { return static_cast<double>(entry->arrived - (entry - 1)->arrived); }

/// The length from which a gap between calls counts as long: the host spends half of its time in such gaps. The longest
/// gap is not counted.
double long_gap_of(const RankHistory& history) {
  std::vector<double> gaps;
  double left = 0;
  for (size_t index = 1; index < history.entries.size(); ++index)
    left += gaps.emplace_back(gap_before(&history.entries[index]));
  std::ranges::sort(gaps, std::greater());
  // The longest gap may be a pause of the job, or the only time that a short history shows the host blocked.
  constexpr double kBlockNs = 50e6;
  for (size_t index = 1; index < gaps.size(); ++index) {
    left -= 2 * gaps[index];
    if (left <= gaps[0]) return std::max(gaps[index], std::min(gaps[0], kBlockNs));
  }
  return 0;
}

bool is_untimed(std::span<const Part> parts) {
  return is_comparable(parts) &&
         std::ranges::any_of(parts, [](const Part& part) { return part.entry->duration_ns < 0; });
}

/// A row has one entry of each member, each equally far back from the collective. Calls `use(row)` from the collective
/// back to the group's previous one, as long as the members called the same operation.
template <class Use>
void for_each_row(std::span<const Part> parts, const Use& use) {
  std::vector<const HistoryEntry*> row(parts.size());
  for (size_t back = 0;; ++back) {
    for (size_t index = 0; index < parts.size(); ++index) {
      if (back > parts[index].between.size()) return;
      row[index] = parts[index].entry - back;
      if (parts[index].evidence->history.call_of(*row[index]).operation !=
          parts[0].evidence->history.call_of(*row[0]).operation)
        return;
    }
    use(Row(row));
  }
}

class CallTimes {
 public:
  explicit CallTimes(const GroupEvidence& group) : group_(group), hosts_(group.members.size()) {}

  void run() {
    for_each_collective(group_, [&](std::span<const Part> parts) { observe(parts); });
    if (reference_ == nullptr) return;
    for (Host& host : hosts_) host.offset_ns = offset_of(host);
    share_offsets_within_machines();
    for_each_collective(group_, [&](std::span<const Part> parts) { set_waits(parts); });
  }

 private:
  struct Host {
    double watchdog_period_ns = 1e8;  ///< How often PyTorch checks which operations have finished.
    std::vector<float> resumed;       ///< How much later than the reference it resumed, each time that all had blocked.
    double ends_later_ns = 0;         ///< How much later than the reference it saw collectives end, summed over `ends`.
    double ends = 0;
    double span_ns = 0;
    int64_t gaps = 0;
    int64_t longer_gaps = 0;  ///< Those that were half as long again as the other ranks'.
    double offset_ns = 0;     ///< Of its clock from the reference's.
  };

  /// Whether all members' previous call was the same collective, and was followed by a gap long enough to be a block.
  [[nodiscard]] bool follows_a_block(std::span<const Part> parts, Row row) const {
    const auto before = [&](size_t index) {
      const HistoryEntry& entry = *(row[index] - 1);
      return std::pair(parts[index].evidence->group_of_series[entry.series], entry.sequence);
    };
    return parts[0].evidence->history.call_of(*(row[0] - 1)).synchronizes() &&
           std::ranges::all_of(std::views::iota(size_t{1}, row.size()),
                               [&](size_t index) { return before(index) == before(0); }) &&
           std::ranges::any_of(row, [&](const HistoryEntry* entry) { return gap_before(entry) * 2 >= long_gap_ns_; });
  }

  void observe(std::span<const Part> parts) {
    if (!is_untimed(parts)) return;
    if (reference_ == nullptr) {
      reference_ = parts[0].evidence;
      for (const Part& part : parts.first(2))
        long_gap_ns_ = std::max(long_gap_ns_, long_gap_of(part.evidence->history));
    }
    const auto reference = static_cast<size_t>(std::ranges::find(parts, reference_, &Part::evidence) - parts.begin());
    if (reference == parts.size()) return;
    const HistoryEntry& first = *parts[reference].entry;
    for (const Part& part : parts) {
      Host& host = hosts_[part.member];
      if (part.entry->seen_after_ns < 0 || first.seen_after_ns < 0) continue;
      host.ends_later_ns +=
          static_cast<double>(part.entry->arrived - first.arrived) + part.entry->seen_after_ns - first.seen_after_ns;
      host.span_ns = static_cast<double>(part.entry->arrived - part.evidence->history.entries.front().arrived);
      ++host.ends;
      if (part.entry->hides_start && part.call().library == model::Library::nccl) host.watchdog_period_ns = 1e9;
    }
    for_each_row(parts, [&](Row row) {
      std::vector<float> excess;
      for (const HistoryEntry* entry : row) excess.push_back(static_cast<float>(gap_before(entry)));
      excess = above_the_others(std::move(excess));
      const bool resumes = follows_a_block(parts, row);
      for (size_t index = 0; index < row.size(); ++index) {
        Host& host = hosts_[parts[index].member];
        if (resumes) host.resumed.push_back(static_cast<float>(row[index]->arrived - row[reference]->arrived));
        constexpr double kMinGapNs = 3e5;
        if (gap_before(row[index]) - std::min(excess[index], 0.0F) < kMinGapNs) continue;
        ++host.gaps;
        if (3 * excess[index] > gap_before(row[index])) ++host.longer_gaps;
      }
    });
  }

  // When neither rank is late, they resume together, so the clock offset lies at one end of the range of `resumed`. The
  // times at which the two ranks saw collectives end give a rough offset. That picks the end, or shows that the clocks
  // agree and the rank is always late.
  static double offset_of(Host& host) {
    if (host.resumed.empty()) return 0;
    std::ranges::sort(host.resumed);
    const size_t tail = host.resumed.size() / 10;
    const std::array<double, 2> ends = {host.resumed[tail], host.resumed[host.resumed.size() - 1 - tail]};
    const auto nearest_to = [&](double time) {
      return ends.at(std::abs(ends[0] - time) < std::abs(ends[1] - time) ? 0 : 1);
    };
    constexpr double kSameClockNs = 2e6;
    if (std::abs(nearest_to(0)) < kSameClockNs || host.ends == 0) return nearest_to(0);
    const double rough = host.ends_later_ns / host.ends;
    const double doubt =
        0.45 * host.watchdog_period_ns / std::sqrt(std::clamp(host.span_ns / host.watchdog_period_ns, 1.0, host.ends));
    const double offset = nearest_to(rough);
    return std::abs(offset - rough) > 4 * doubt && std::abs(rough) < std::abs(offset) / 2 ? 0 : offset;
  }

  // A rank that is late at every call looks like one whose clock is ahead. But the ranks of a machine have one clock,
  // so an offset above the machine's median is lateness, unless it is the others on that machine that are early.
  void share_offsets_within_machines() {
    std::map<std::string_view, std::vector<Host*>> machines;
    std::vector<double> all;
    for (size_t member = 0; member < hosts_.size(); ++member) {
      const RankEvidence* const rank = group_.members[member].evidence;
      if (rank == nullptr || rank->process.host.empty() || hosts_[member].resumed.empty()) continue;
      machines[rank->process.host].push_back(&hosts_[member]);
      all.push_back(hosts_[member].offset_ns);
    }
    std::ranges::sort(all);
    for (std::vector<Host*>& ranks : std::views::values(machines)) {
      std::ranges::sort(ranks, {}, &Host::offset_ns);
      const double usual = all[(all.size() - 1) / 2];
      const double lower_median = ranks[(ranks.size() - 1) / 2]->offset_ns;
      const double upper_median = ranks[ranks.size() / 2]->offset_ns;
      for (Host* const rank : ranks) {
        const double tolerance = (rank->offset_ns - lower_median) / 4;
        const auto agree = [&](double one, double other) { return std::abs(one - other) < tolerance; };
        if (agree(lower_median, usual) || (agree(lower_median, upper_median) && !agree(rank->offset_ns, usual)))
          rank->offset_ns = lower_median;
      }
    }
  }

  void set_waits(std::span<const Part> parts) {
    if (!is_untimed(parts)) return;
    std::vector<float> late(parts.size());
    for_each_row(parts, [&](Row row) {
      const bool resumes = follows_a_block(parts, row);
      std::vector<float> times;
      times.reserve(row.size());
      for (size_t index = 0; index < row.size(); ++index) {
        times.push_back(static_cast<float>(resumes ? static_cast<double>(row[index]->arrived - row[0]->arrived) -
                                                         hosts_[parts[index].member].offset_ns
                                                   : gap_before(row[index])));
      }
      times = above_the_others(std::move(times));
      for (size_t index = 0; index < row.size(); ++index) {
        const Host& host = hosts_[parts[index].member];
        if (resumes || (host.longer_gaps >= 8 && host.longer_gaps * 2 > host.gaps))
          late[index] += std::max(std::min(times[index], static_cast<float>(gap_before(row[index]))), 0.0F);
      }
    });
    const float latest = std::ranges::max(late);
    for (size_t index = 0; index < parts.size(); ++index) parts[index].entry->waited_ns = latest - late[index];
  }

  const GroupEvidence& group_;
  std::vector<Host> hosts_;
  const RankEvidence* reference_ = nullptr;  ///< The member with whose times the others' are compared.
  double long_gap_ns_ = 0;
};

}  // namespace

void estimate_waits_from_calls(const GroupEvidence& group) { CallTimes(group).run(); }

}  // namespace warptape::diagnosis
