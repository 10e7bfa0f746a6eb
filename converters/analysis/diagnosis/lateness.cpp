#include "analysis/diagnosis/lateness.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "model/ranges.hpp"

namespace warptape::analysis {
namespace {

using model::LogEntry;

/// The upper of two. It reorders them.
template <class T>
T median_of(std::vector<T>& values) {
  if (values.empty()) return {};
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// A group's first collective also connects its ranks.
bool is_comparable(std::span<const Part> parts) {
  const model::Call& call = parts[0].call();
  return parts.size() > 1 && (call.synchronizes() || call.operation == model::Operation::all_to_all) &&
         std::ranges::all_of(
             parts, [](const Part& part) { return part.entry->is_finished() && part.between.data() != nullptr; });
}

// With no durations there are only the times of the calls, each by its own host's clock. A rank that is always late by
// as much may have a clock that is ahead. That is ruled out if it also sees the collectives end that much sooner.
std::vector<double> clock_offsets(const GroupEvidence& group) {
  struct Sample {
    std::vector<double> late;
    double sooner = 0;
  };
  std::vector<Sample> samples(group.members.size());
  for_each_collective(group, [&](std::span<const Part> parts) {
    if (!is_comparable(parts) || parts[0].entry->duration_ns >= 0) return;
    const Part& reference = parts[0];
    for (const Part& part : parts) {
      samples[part.member].late.push_back(static_cast<double>(part.entry->arrived - reference.entry->arrived));
      samples[part.member].sooner += reference.entry->seen_after_ns - part.entry->seen_after_ns;
    }
  });
  std::vector<double> offsets;
  for (Sample& sample : samples) {
    std::ranges::sort(sample.late);
    const size_t count = sample.late.size();
    const double offset =
        count == 0 ? 0 : std::clamp(0.0, sample.late[count / 20], sample.late[count - 1 - count / 20]);
    // An end is seen up to 100 ms late.
    constexpr double kLeastSureNs = 60e6;
    const bool is_real = std::abs(offset) > kLeastSureNs && sample.sooner / static_cast<double>(count) / offset > 0.5;
    offsets.push_back(is_real ? 0 : offset);
  }
  return offsets;
}

/// What one rank's lateness in one group adds up to.
struct Tally {
  double late_ns = 0;
  double early_ns = 0;
  double span_ns = 0;
  double longest_gap_ns = 0;
  int64_t times = 0;
  int64_t count = 0;
  float worst_ns = 0;
  const LogEntry* worst = nullptr;
  double cost_ns = 0;
};

class StragglerFinder {
 public:
  explicit StragglerFinder(const Evidence& evidence) : evidence_(evidence) {}

  Stragglers run() && {
    for (const GroupEvidence& group : evidence_.groups) {
      tallies_.assign(group.members.size(), {});
      for_each_collective(group, [&](std::span<const Part> parts) { count(parts); });
      judge(group);
    }
    for (auto& [rank, finding] : worst_) found_.findings.push_back(std::move(finding));
    return std::move(found_);
  }

 private:
  struct Share {
    size_t entries;  ///< Ranks with as many since the group's last collective are taken to have the same work.
    float waited_ns;
    const Part* part;
    float late_ns;
  };

  // A rank that is late for having waited elsewhere is a victim. So only what it has waited less in all is its own.
  void count(std::span<const Part> parts) {
    const std::vector<float> late = lateness_of(parts);
    shares_.clear();
    for (size_t index = 0; index < late.size(); ++index) {
      const Part& part = parts[index];
      float waited = part.entry->waited_ns;
      bool is_known = true;
      for (const LogEntry& entry : part.between) {
        const float own = entry.waited_ns >= 0 ? entry.waited_ns : entry.duration_ns;
        is_known = is_known && (own >= 0 || !entry.is_transfer);
        waited += std::max(own, 0.0F);
      }
      if (is_known) shares_.push_back({part.between.size(), waited, &part, late[index]});
    }
    std::ranges::sort(shares_, {}, [](const Share& each) { return std::pair(each.entries, each.waited_ns); });
    for (auto first = shares_.begin(); first != shares_.end();) {
      const auto end = std::ranges::upper_bound(first, shares_.end(), first->entries, {}, &Share::entries);
      const std::span<const Share> alike(std::exchange(first, end), end);
      for (size_t index = 0; index < alike.size() && alike.size() > 1; ++index) {
        const size_t typical = alike.size() / 2 - (index >= alike.size() / 2 ? 1 : 0);
        add(alike[index], alike[typical].waited_ns - alike[index].waited_ns);
      }
    }
  }

  void add(const Share& share, float less_ns) {
    const Part& part = *share.part;
    Tally& tally = tallies_[part.member];
    const auto gap = static_cast<double>(part.entry->arrived - (part.between.data() - 1)->arrived);
    tally.span_ns += gap;
    tally.longest_gap_ns = std::max(tally.longest_gap_ns, gap);
    ++tally.count;
    const float own = std::clamp(less_ns, std::min(share.late_ns, 0.0F), std::max(share.late_ns, 0.0F));
    (own > 0 ? tally.late_ns : tally.early_ns) += std::abs(own);
    const float least = part.entry->duration_ns >= 0 ? 1e5F : 1e6F;
    if (own < least) return;
    ++tally.times;
    tally.cost_ns += own;
    if (own > tally.worst_ns) std::tie(tally.worst_ns, tally.worst) = std::pair(own, part.entry);
  }

  // One long delay, as for a checkpoint, makes no straggler. Few need to be long, since they could be chance.
  static bool stands_out(const Tally& tally, double usual_ns) {
    constexpr double kLeastShare = 0.05;
    const double cost = tally.cost_ns - tally.worst_ns;
    const bool is_sure = tally.times >= 8 || (tally.times >= 3 && cost >= 1e7 * static_cast<double>(tally.times - 1));
    return is_sure && cost >= kLeastShare * (tally.span_ns - tally.longest_gap_ns) &&
           cost >= 4 * std::max(tally.early_ns, usual_ns);
  }

  void judge(const GroupEvidence& group) {
    std::vector<double> totals;
    for (const Tally& tally : tallies_) {
      if (tally.count != 0) totals.push_back(-tally.late_ns);
    }
    const double usual_ns = -median_of(totals);
    for (size_t index = 0; index < tallies_.size(); ++index) {
      const Tally& tally = tallies_[index];
      if (tally.count == 0) continue;
      const Member& member = group.members[index];
      const double net = tally.late_ns - tally.early_ns;
      double& lateness = found_.lateness_ns.try_emplace(member.rank, net).first->second;
      lateness = std::max(lateness, net);
      const auto known = worst_.find(member.rank);
      if (!stands_out(tally, usual_ns) ||
          (known != worst_.end() && known->second.figures["cost_ns"] >= std::llround(tally.cost_ns)))
        continue;
      const Subject subject(evidence_, *member.evidence, *tally.worst);
      worst_.insert_or_assign(
          member.rank, Finding{.kind = Finding::Kind::straggler,
                               .culprits = {member.rank},
                               .summary = fmt::format("rank {} was late to {} of {} collectives of group \"{}\"",
                                                      member.rank, tally.times, tally.count, group.name),
                               .subject = subject,
                               .figures = {{"times", tally.times},
                                           {"collectives", tally.count},
                                           {"late_ns", std::llround(tally.cost_ns / static_cast<double>(tally.times))},
                                           {"worst_ns", std::llround(tally.worst_ns)},
                                           {"cost_ns", std::llround(tally.cost_ns)}}});
    }
  }

  const Evidence& evidence_;
  std::vector<Tally> tallies_;
  std::vector<Share> shares_;
  std::map<int, Finding> worst_;
  Stragglers found_;
};

}  // namespace

// The ranks end a collective together, so each one's duration is its wait and a part that all have.
void estimate_waits(const Evidence& evidence) {
  for (const GroupEvidence& group : evidence.groups) {
    std::vector<double> offsets;
    std::optional<model::Time> origin;
    double busy_until = 0;
    for_each_collective(group, [&](std::span<const Part> parts) {
      const auto all = [&](float LogEntry::* time) {
        return std::ranges::all_of(parts, [&](const Part& part) { return part.entry->*time >= 0; });
      };
      if (!is_comparable(parts) || all(&LogEntry::waited_ns)) return;
      if (all(&LogEntry::duration_ns)) {
        for (const Part& part : parts) part.entry->waited_ns = part.entry->duration_ns;
        return;
      }
      if (!origin)
        std::tie(origin, offsets) = std::pair(parts[0].entry->arrived - 1'000'000'000'000, clock_offsets(group));
      const auto arrival = [&](const Part& part) {
        return std::max(busy_until, static_cast<double>(part.entry->arrived - *origin) - offsets[part.member]);
      };
      const double last = std::ranges::max(std::views::transform(parts, arrival));
      for (const Part& part : parts) part.entry->waited_ns = static_cast<float>(last - arrival(part));
      busy_until = last;
    });
  }
}

std::vector<float> lateness_of(std::span<const Part> parts) {
  std::vector<float> waits;
  if (!is_comparable(parts)) return waits;
  for (const Part& part : parts) waits.push_back(part.entry->waited_ns);
  // The median of the others.
  const float upper = median_of(waits);
  const float lower = *std::max_element(waits.begin(), waits.begin() + std::ssize(waits) / 2);
  for (size_t index = 0; index < parts.size(); ++index) {
    const float own = parts[index].entry->waited_ns;
    waits[index] = (own < upper ? upper : lower) - own;
  }
  return waits;
}

Stragglers find_stragglers(const Evidence& evidence) { return StragglerFinder(evidence).run(); }

}  // namespace warptape::analysis
