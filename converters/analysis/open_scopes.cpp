#include "analysis/open_scopes.hpp"

#include <algorithm>
#include <utility>

namespace warptape::analysis {
namespace {

const model::Value* find_arg(std::span<const model::Arg> args, std::string_view key) {
  const auto found = std::ranges::find_if(args, [&](const model::Arg& arg) { return arg.key.string() == key; });
  return found == args.end() ? nullptr : &found->value;
}

/// If a kernel has too many channels to give each a track, the arguments identify the channel.
std::string label_of(const model::Track& track, std::span<const model::Arg> args) {
  std::string label;
  for (const auto& [key, before] : {std::pair("thread", "thread "),
                                    {"block_x", "block "},
                                    {"block_y", " y "},
                                    {"block_z", " z "},
                                    {"warp", " warp "},
                                    {"lane", " lane "}}) {
    if (const auto* const number = std::get_if<int64_t>(find_arg(args, key))) label += before + std::to_string(*number);
  }
  if (const auto* const role = std::get_if<model::Text>(find_arg(args, "role"))) label += " " + role->string();
  return label.empty() ? track.path.back() : label;
}

std::string text_of(std::span<const model::Arg> args, std::string_view key) {
  const auto* const text = std::get_if<model::Text>(find_arg(args, key));
  return text != nullptr ? text->string() : "";
}

class OpenScopeSink final : public model::Sink {
 public:
  uint32_t add_track(model::Track track) override {
    tracks_.push_back(std::move(track));
    return static_cast<uint32_t>(tracks_.size() - 1);
  }

  void span(const model::Span& span) override {
    if (span.category == model::Category::kernel) add_kernel(span);
    if (span.unfinished && span.category == model::Category::collective) add_collective(span);
    if (span.unfinished && span.category == model::Category::proxy && find_arg(span.args, "status") != nullptr)
      add_proxy_operation(span);
    const auto* const source = span.unfinished ? std::get_if<model::Text>(find_arg(span.args, "source")) : nullptr;
    if (source == nullptr || std::exchange(track_, span.row.track) != span.row.track) unfinished_.clear();
    if (source == nullptr) return;
    OpenScope scope{span.name.string(), source->string(), span.end - span.start, {}, span.is_wait};
    for (const model::Arg& arg : span.args) {
      constexpr std::array<std::string_view, 5> kFields = {"bytes", "peer", "step", "value", "key"};
      if (std::ranges::count(kFields, arg.key.string()) != 0) scope.fields.push_back(arg);
    }
    unfinished_.emplace_back(span.row.lane != 0, std::move(scope));
  }

  void mark(const model::Mark& mark) override {
    auto spans = std::exchange(unfinished_, {});
    const auto* const count = std::get_if<uint64_t>(find_arg(mark.args, "open_spans"));
    if (mark.name.string() != model::kStillOpen || count == nullptr) return;
    spans.erase(spans.begin(), spans.end() - static_cast<ptrdiff_t>(std::min<uint64_t>(*count, spans.size())));
    std::reverse(spans.begin(), std::ranges::find_if(spans, [](const auto& each) { return each.first; }));
    const model::Track& track = tracks_.at(mark.row.track);
    const auto* const pid = std::get_if<int64_t>(find_arg(mark.args, "pid"));
    OpenChannel channel{track.rank,
                        text_of(mark.args, "job"),
                        pid != nullptr ? *pid : 0,
                        track.kernel,
                        label_of(track, mark.args),
                        find_arg(mark.args, "outer_scopes") != nullptr,
                        {}};
    for (auto& [is_pair, scope] : spans) channel.scopes.push_back(std::move(scope));
    channels.emplace(std::pair(track.rank, mark.row.track), std::move(channel));
  }

  void counter(uint32_t /*track*/, model::Text /*name*/, model::Time /*time*/, model::Value /*value*/) override {}

  std::multimap<std::pair<int, uint32_t>, OpenChannel> channels;  ///< By rank and track.
  std::map<std::pair<int, std::string>, OpenCollective> collectives;
  std::multimap<std::pair<int, uint32_t>, OpenProxyOperation> proxy_operations;
  struct LastKernel {
    model::Time start = 0;
    std::optional<RunningKernel> running;
  };
  std::map<uint32_t, LastKernel> last_kernels;  ///< By track.

 private:
  void add_kernel(const model::Span& span) {
    LastKernel& last = last_kernels[span.row.track];
    if (span.start < last.start) return;
    last = {span.start};
    if (span.unfinished) last.running = {tracks_.at(span.row.track).rank, span.name.string(), span.end - span.start};
  }

  void add_proxy_operation(const model::Span& span) {
    const int rank = tracks_.at(span.row.track).rank;
    proxy_operations.insert({{rank, span.row.track},
                             {rank, span.name.string() == model::kProxySend, {span.args.begin(), span.args.end()}}});
  }

  // Collectives come in order of time, so the first is kept unless a later one has a lower number.
  void add_collective(const model::Span& span) {
    const auto* const sequence = std::get_if<uint64_t>(find_arg(span.args, "sequence"));
    const OpenCollective open{tracks_.at(span.row.track).rank, span.name.string(), text_of(span.args, "group"),
                              sequence != nullptr ? std::optional(*sequence) : std::nullopt,
                              text_of(span.args, "state")};
    const auto [known, is_new] = collectives.try_emplace({open.rank, open.group}, open);
    if (open.sequence && open.sequence < known->second.sequence) known->second = open;
  }

  std::vector<model::Track> tracks_;
  uint32_t track_ = 0;
  /// The latest consecutive unfinished spans of `track_`, each with whether it is a pair. A `still open` mark claims
  /// them.
  std::vector<std::pair<bool, OpenScope>> unfinished_;
};

OpenScopes gathered(OpenScopeSink& sink, model::Problems problems) {
  OpenScopes found{{}, {}, std::move(problems)};
  for (auto& [place, collective] : sink.collectives) found.collectives.push_back(std::move(collective));
  for (auto& [place, channel] : sink.channels) found.channels.push_back(std::move(channel));
  for (auto& [place, operation] : sink.proxy_operations) found.proxy_operations.push_back(std::move(operation));
  for (auto& [track, last] : sink.last_kernels) {
    if (last.running) found.kernels.push_back(std::move(*last.running));
  }
  return found;
}

}  // namespace

OpenScopes find_open_scopes(const timeline::Timeline& timeline) {
  OpenScopeSink sink;
  OpenScopes found = gathered(sink, timeline.emit(sink));
  std::vector<size_t> sources;
  const timeline::Filter& filter = timeline.filter();
  for (const timeline::JobRun& run : timeline.runs()) {
    std::ranges::copy_if(run.sources, std::back_inserter(sources), [&](size_t index) {
      return std::ranges::any_of(timeline.source(index).summary.ranks,
                                 [&](int rank) { return filter.wants_rank(rank); });
    });
  }
  found.warps = group_warps(timeline, sources);
  std::erase_if(found.warps.groups, [&](const WarpGroup& group) { return !filter.wants_name(group.state.kernel); });
  return found;
}

OpenScopes find_open_scopes(const timeline::Timeline& timeline, std::span<const size_t> sources) {
  OpenScopeSink sink;
  return gathered(sink, timeline.emit_sources(sink, sources));
}

}  // namespace warptape::analysis
