#include "diagnosis/mismatches.hpp"

#include <algorithm>
#include <ranges>

#include "diagnosis/matching.hpp"

namespace warptape::diagnosis {
namespace {

using model::Call;

bool agree(const Call& one, const Call& other) {
  return one.signature == other.signature ||
         (one.work == other.work && (one.dtype == other.dtype || one.dtype.empty() || other.dtype.empty()) &&
          one.elements == other.elements && one.result_elements == other.result_elements);
}

// Gloo also marks a call as finished if it has failed, so there the rank must be seen to go on.
bool has_completed(const Part& part) {
  const model::ProcessEnd& end = part.evidence->process.end;
  const bool has_gone_on =
      end.is_normal() || (!end.is_failure() && part.entry != &part.evidence->history.entries.back());
  return part.entry->is_finished() && (part.call().library != model::Library::gloo || has_gone_on);
}

class MismatchFinder {
 public:
  explicit MismatchFinder(const Evidence& evidence) : evidence_(evidence) {}

  Mismatches run() && {
    for (uint32_t group = 0; group < evidence_.groups.size(); ++group) {
      last_.reset();
      for_each_collective(evidence_.groups[group], [&](std::span<const Part> parts) { compare(group, parts); });
      compare_p2p(group);
    }
    return std::move(found_);
  }

 private:
  using Side = std::vector<Part>;
  /// Breaking a tie searches every history, which is slow in a large job.
  static constexpr int kMaxSearches = 16;
  static constexpr size_t kMaxContext = 8;
  static constexpr size_t kMaxSides = 64;

  void compare(uint32_t group, std::span<const Part> parts) {
    const uint64_t first = parts.front().call().signature;
    if (std::ranges::all_of(parts, [&](const Part& part) { return part.call().signature == first; })) return;
    std::vector<Side> sides;
    for (const Part& part : parts) {
      if (part.entry->is_partial) continue;
      const auto side =
          std::ranges::find_if(sides, [&](const Side& each) { return agree(each[0].call(), part.call()); });
      if (side != sides.end() || sides.size() < kMaxSides)
        (side != sides.end() ? *side : sides.emplace_back()).push_back(part);
    }
    if (sides.size() < 2) return;
    found_.by_group[group].sequences.insert(parts.front().entry->sequence);
    record(group, std::move(sides));
  }

  /// The sends and the receives, by sender and receiver. They are paired in order, so only complete histories can be
  /// used.
  std::map<std::pair<int, int>, std::array<Side, 2>> links_of(uint32_t group) {
    std::map<std::pair<int, int>, std::array<Side, 2>> links;
    for (const Member& member : evidence_.groups[group].members) {
      if (member.series < 0 || !member.evidence->history.is_whole) continue;
      for (HistoryEntry& entry : member.evidence->history.entries) {
        const Member* const peer =
            entry.series == member.series && entry.is_p2p ? peer_of(*member.evidence, entry, evidence_) : nullptr;
        if (peer == nullptr) continue;
        const Part part{0, member.evidence, &entry};
        const bool sends = part.call().is_send;
        links[sends ? std::pair(member.rank, peer->rank) : std::pair(peer->rank, member.rank)][sends ? 0 : 1].push_back(
            part);
      }
    }
    return links;
  }

  /// Whether more receives have finished with this call's size and type than were sent, in any order.
  static bool lacks_sends(const Call& call, const Side& sends, const Side& receives) {
    const auto fits = [&](const Part& part) { return agree(part.call(), call); };
    return std::ranges::count_if(sends, fits) <
           std::ranges::count_if(receives, [&](const Part& part) { return fits(part) && part.entry->is_finished(); });
  }

  // NCCL pairs sends and receives in order. Other libraries may pair them by a tag, which the entries do not record.
  void compare_p2p(uint32_t group) {
    const auto links = links_of(group);
    for (const auto& [sends, receives] : std::views::values(links)) {
      const auto [send, receive] = std::ranges::mismatch(sends, receives, agree, &Part::call, &Part::call);
      if (send == sends.end() || receive == receives.end()) continue;
      const model::Library library = send->call().library;
      last_.reset();
      if (library == model::Library::nccl ||
          (library == model::Library::warptape && lacks_sends(receive->call(), sends, receives)))
        record(group, {{*send}, {*receive}});
    }
  }

  /// Element N counts how often any rank made this call after the same N calls that precede it here.
  [[nodiscard]] std::array<uint64_t, kMaxContext + 1> precedents(const Part& part) const {
    const RankHistory& own = part.evidence->history;
    const auto before = static_cast<size_t>(part.entry - own.entries.data());
    std::array<uint64_t, kMaxContext + 1> counts{};
    for (const RankEvidence& rank : std::views::values(evidence_.ranks)) {
      const RankHistory& history = rank.history;
      for (size_t index = 0; index < history.entries.size(); ++index) {
        for (size_t back = 0; back <= std::min({kMaxContext, before, index}) &&
                              history.call_of(history.entries[index - back]).signature ==
                                  own.call_of(own.entries[before - back]).signature;
             ++back)
          ++counts.at(back);
      }
    }
    return counts;
  }

  /// The largest side. Of two equal sides, the one whose call the job makes elsewhere, if it makes the other side's
  /// call nowhere else. Null if neither test decides. The sides come sorted by size.
  const Side* usual_side(const std::vector<Side>& sides) {
    if (sides[0].size() > sides[1].size()) return sides.data();
    if (sides.size() > 2 || ++searches_ > kMaxSearches) return nullptr;
    const std::array counts = {precedents(sides[0][0]), precedents(sides[1][0])};
    for (size_t back = 0; back <= kMaxContext; ++back) {
      for (const size_t side : {0, 1}) {
        const uint64_t other = counts.at(1 - side).at(back);
        if (counts.at(side).at(back) > sides[side].size() && other != 0 && other <= sides[1 - side].size())
          return &sides[side];
      }
    }
    return nullptr;
  }

  /// Counts the mismatch as a repeat of the group's previous one, if at most one side has ranks that were not outliers.
  bool count_as_repeat(const std::vector<Side>& sides) {
    if (!last_) return false;
    Mismatch& earlier = found_.all[*last_];
    const auto is_outlier = [&](const Part& part) { return earlier.outliers.contains(part.evidence->rank); };
    if (std::ranges::count_if(sides, [&](const Side& side) { return !std::ranges::all_of(side, is_outlier); }) > 1)
      return false;
    const auto is_left_out_call = [&](const Side& side) { return agree(side[0].call(), *earlier.expected.call); };
    if (++earlier.times == 2 && is_left_out_call(sides[0]) != is_left_out_call(sides[1])) {
      earlier.is_reordered =
          std::ranges::any_of(sides, [&](const Side& side) { return is_outlier(side[0]) && is_left_out_call(side); });
    }
    return true;
  }

  void record(uint32_t group, std::vector<Side> sides) {
    if (count_as_repeat(sides)) return;
    std::ranges::stable_sort(sides, std::greater(), &Side::size);
    const Side* const usual = usual_side(sides);
    Mismatch mismatch{.is_tie = usual == nullptr};
    for (const Side& side : sides) {
      const bool is_expected = &side == (mismatch.is_tie ? sides.data() : usual);
      Mismatch::Side& kept = is_expected ? mismatch.expected : mismatch.others.emplace_back();
      kept = {&side[0].call(), side[0].evidence, side[0].entry};
      for (const Part& part : side) {
        const int rank = part.evidence->rank;
        kept.ranks.insert(rank);
        if (&side != usual) mismatch.outliers.insert(rank);
        if (&side == usual && !part.entry->is_finished()) mismatch.waiting.insert(rank);
        mismatch.has_finished = mismatch.has_finished && has_completed(part);
      }
    }
    found_.by_group[group].outliers.insert(mismatch.outliers.begin(), mismatch.outliers.end());
    last_ = found_.all.size();
    found_.all.push_back(std::move(mismatch));
  }

  const Evidence& evidence_;
  Mismatches found_;
  std::optional<size_t> last_;  ///< The index of the latest mismatch in the current group.
  int searches_ = 0;
};

}  // namespace

Mismatches find_mismatches(const Evidence& evidence) { return MismatchFinder(evidence).run(); }

}  // namespace warptape::diagnosis
