#include "analysis/report/report.hpp"

#include <bit>
#include <ranges>

#include "analysis/report/collective_waits.hpp"
#include "analysis/report/kernel_tally.hpp"
#include "analysis/report/rank_breakdown.hpp"

namespace warptape::analysis {
namespace {

/// Hands each span to the part of the report that needs it.
class ReportSink final : public model::Sink {
 public:
  uint32_t add_track(model::Track track) override {
    tracks_.push_back({track.rank, kernels_.find(track.kernel)});
    return static_cast<uint32_t>(tracks_.size() - 1);
  }

  void span(const model::Span& span) override {
    const Track& track = tracks_[span.row.track];
    if (span.place != nullptr && span.category == model::Category::kernel) {
      if (span.unfinished) ++kernels_.at(track.kernel).launches_unfinished;
    } else if (span.place != nullptr) {
      if (!span.unfinished) add_scope(track.rank, span);
    } else if (span.work != model::GpuWork::none) {
      breakdown_of(track.rank).add(span);
    } else if (span.category == model::Category::collective && span.unfinished) {
      unfinished_ranks_.insert(track.rank);
    } else if (span.category == model::Category::collective && span.bytes != 0) {
      add_size(span);
    }
  }

  void total(const model::Total& total) override {
    // A share needs the time of the channels too, which skipped launches do not give.
    if (total.span.place != nullptr && total.span.place->launch != model::KernelPlace::kSkippedLaunches)
      kernels_.add_spans(total.span, total.count, total.ns);
    peer_waits_.is_partial |= total.hides_peers;
  }

  void channel(const model::Channel& channel) override {
    kernels_.add_channel(tracks_[channel.track].kernel, tracks_[channel.track].rank, channel);
  }

  void mark(const model::Mark& mark) override {
    if (mark.category == model::Category::kernel &&
        (mark.name.string() == model::kLaunchSkipped || mark.name.string() == model::kLaunchSummed))
      ++kernels_.at(tracks_[mark.row.track].kernel).launches_skipped;
  }

  void end_source() override {
    for (RankBreakdown* const rank : std::views::values(in_source_)) rank->end_profile();
    in_source_.clear();
  }

  void counter(uint32_t /*track*/, model::Text /*name*/, model::Time /*time*/, model::Value /*value*/) override {}
  [[nodiscard]] bool reads_args() const override { return false; }

  Report finish() && {
    Report report{
        .kernels = std::move(kernels_).finish(),
        .collectives = {.unfinished_ranks = std::move(unfinished_ranks_), .peer_waits = std::move(peer_waits_)}};
    for (const RankBreakdown& rank : std::views::values(ranks_)) report.ranks.push_back(rank.report());
    for (const auto& [key, sums] : sizes_) report.collectives.sizes.push_back(sums);
    return report;
  }

 private:
  struct Track {
    int rank;
    uint32_t kernel;
  };

  RankBreakdown& breakdown_of(int rank) {
    RankBreakdown*& known = in_source_[rank];
    if (known == nullptr) known = &ranks_.try_emplace(rank, rank).first->second;
    return *known;
  }

  void add_scope(int rank, const model::Span& span) {
    const int64_t ns = span.end - span.start;
    kernels_.add_spans(span, 1, ns);
    if (span.awaited_rank < 0) return;
    peer_waits_.add(rank, span.awaited_rank, static_cast<double>(ns) * span.share_of_collective);
    peer_waits_.is_partial |= span.is_partial;
  }

  void add_size(const model::Span& span) {
    const uint64_t min_bytes = std::bit_floor(span.bytes);
    const auto [place, is_new] = sizes_.try_emplace({span.name.string(), min_bytes});
    SizeClass& sums = place->second;
    if (is_new) sums = {span.name.string(), min_bytes};
    ++sums.count;
    sums.ns += static_cast<double>(span.end - span.start);
    sums.bytes += static_cast<double>(span.bytes);
    sums.bus_bytes += span.bus_bytes;
  }

  std::vector<Track> tracks_;
  KernelTally kernels_;
  std::map<int, RankBreakdown> ranks_;
  std::map<int, RankBreakdown*> in_source_;
  std::set<int> unfinished_ranks_;
  WaitMatrix peer_waits_;
  std::map<std::pair<std::string_view, uint64_t>, SizeClass> sizes_;
};

}  // namespace

Report compute_report(const timeline::Timeline& timeline) {
  ReportSink sink;
  model::Problems problems = timeline.emit(sink);
  Report report = std::move(sink).finish();
  report.problems = std::move(problems);
  find_collective_waits(timeline, report.collectives);
  return report;
}

}  // namespace warptape::analysis
