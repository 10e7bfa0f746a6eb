#include "writers/chrome_json.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

namespace warptape::writers {
namespace {

using nlohmann::json;

std::string dump(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

/// Perfetto sorts by these numbers. It takes pid 0 for no process, and a tid equal to a pid for that process's main
/// thread.
uint64_t pid_of(int rank) { return (static_cast<uint32_t>(rank) & 0xffffff) + 1; }

class ChromeSink final : public model::Sink {
 public:
  ChromeSink(model::Time base, uint64_t first_tid, std::map<int, std::string> hosts,
             const std::function<void(std::string_view)>& write)
      : base_(base), first_tid_(first_tid), hosts_(std::move(hosts)), write_(write) {}

  uint32_t add_track(model::Track track) override {
    tracks_.push_back({track.rank, fmt::format("{}", fmt::join(track.path, " / ")), {}});
    return static_cast<uint32_t>(tracks_.size() - 1);
  }

  void span(const model::Span& span) override {
    begin_event("X", span.row, span.start);
    put(R"(,"dur":)");
    put_microseconds(span.end - span.start);
    put_name(span.category, span.name);
    put_args(span.args, span.unfinished);
    ++spans_;
  }

  void mark(const model::Mark& mark) override {
    begin_event("i", mark.row, mark.time);
    put(R"(,"s":"t")");
    put_name(mark.category, mark.name);
    put_args(mark.args, false);
  }

  // Counters belong to a process, so the name says whose this one is.
  void counter(uint32_t track, model::Text name, model::Time time, model::Value value) override {
    const double* const real = std::get_if<double>(&value);
    const bool drawable = real == nullptr || std::isfinite(*real);
    std::string& label = counter_names_[{track, name.index()}];
    if (label.empty()) label = dump(fmt::format("{} ({})", name.string(), tracks_[track].name));
    begin_event(drawable ? "C" : "i", {track, 0}, time);
    put(R"(,"name":)", label, R"(,"args":{"value":)");
    put_value(value);
    put("}}");
  }

  void flow(model::FlowEnd from, model::FlowEnd to) override {
    const fmt::format_int id(++flows_);
    begin_event("s", from.row, from.time);
    put(R"(,"cat":"flow","name":"launch","id":)", id.str(), "}");
    begin_event("f", to.row, to.time);
    put(R"(,"cat":"flow","name":"launch","bp":"e","id":)", id.str(), "}");
  }

  template <class... Parts>
  void put(const Parts&... parts) {
    (buffer_.append(std::string_view(parts)), ...);
  }

  void flush() {
    write_({buffer_.data(), buffer_.size()});
    buffer_.clear();
  }

  [[nodiscard]] uint64_t spans() const { return spans_; }

 private:
  /// A track's first lanes have the tids after its own. Any more come after all the tracks.
  static constexpr uint32_t kLanesInPlace = 10;
  static constexpr uint64_t kFirstSpareTid = 1'000'000'000;

  struct Track {
    int rank;
    std::string name;
    std::vector<std::string> lanes;  ///< The pid and tid of each that has been used, as JSON members.
  };

  void separate() {
    constexpr size_t kFlushBytes = 1 << 20;
    if (buffer_.size() >= kFlushBytes) flush();
    put(std::exchange(separator_, ",\n"));
  }

  void put_metadata(std::string_view place, std::string_view name, const json& args) {
    separate();
    put(R"({"ph":"M",)", place, R"(,"name":")", name, R"(","args":)", dump(args), "}");
  }

  const std::string& place_of(model::Row row) {
    Track& track = tracks_[row.track];
    if (track.lanes.size() <= row.lane) track.lanes.resize(row.lane + 1);
    std::string& place = track.lanes[row.lane];
    if (!place.empty()) return place;

    const uint64_t pid = pid_of(track.rank);
    if (named_ranks_.insert(track.rank).second) {
      const std::string process = fmt::format(R"("pid":{})", pid);
      const std::string& host = hosts_[track.rank];
      put_metadata(process, "process_name",
                   {{"name", fmt::format("rank {}{}", track.rank, host.empty() ? "" : " (" + host + ")")}});
      put_metadata(process, "process_sort_index", {{"sort_index", track.rank}});
    }
    const uint64_t tid = row.lane < kLanesInPlace ? first_tid_ + uint64_t{row.track} * kLanesInPlace + row.lane
                                                  : kFirstSpareTid + spare_tids_++;
    place = fmt::format(R"("pid":{},"tid":{})", pid, tid);
    put_metadata(place, "thread_name",
                 {{"name", row.lane == 0 ? track.name : fmt::format("{} +{}", track.name, row.lane)}});
    put_metadata(place, "thread_sort_index", {{"sort_index", tid}});
    return place;
  }

  void begin_event(std::string_view phase, model::Row row, model::Time time) {
    const std::string& place = place_of(row);
    separate();
    put(R"({"ph":")", phase, R"(",)", place, R"(,"ts":)");
    put_microseconds(time - base_);
  }

  void put_microseconds(int64_t ns) {
    if (ns < 0) put("-");
    fmt::format_to(fmt::appender(buffer_), FMT_COMPILE("{}.{:03}"), std::abs(ns / 1000), std::abs(ns % 1000));
  }

  const std::string& quoted(model::Text text) {
    if (quoted_.size() <= text.index()) quoted_.resize(text.index() + 1);
    std::string& known = quoted_[text.index()];
    if (known.empty()) known = dump(text.string());
    return known;
  }

  void put_name(model::Category category, model::Text name) {
    put(R"(,"cat":")", name_of(category), R"(","name":)", quoted(name));
  }

  void put_value(const model::Value& value) {
    const auto put_one = [&]<class T>(T one) {
      if constexpr (std::is_same_v<T, model::Text>) {
        put(quoted(one));
      } else {
        // JSON has no number for an infinity or a NaN.
        const std::string_view quote = std::isfinite(one) ? "" : "\"";
        fmt::format_to(fmt::appender(buffer_), FMT_COMPILE("{}{}{}"), quote, one, quote);
      }
    };
    std::visit(put_one, value);
  }

  void put_args(std::span<const model::Arg> args, bool unfinished) {
    put(R"(,"args":{)", unfinished ? R"("unfinished":true)" : "");
    std::string_view separator = unfinished ? "," : "";
    for (const model::Arg& arg : args) {
      put(std::exchange(separator, ","), quoted(arg.key), ":");
      put_value(arg.value);
    }
    put("}}");
  }

  model::Time base_;
  uint64_t first_tid_;
  std::map<int, std::string> hosts_;
  const std::function<void(std::string_view)>& write_;
  fmt::memory_buffer buffer_;
  std::string_view separator_ = "\n";
  std::vector<Track> tracks_;
  std::set<int> named_ranks_;
  std::vector<std::string> quoted_;
  std::map<std::pair<uint32_t, uint32_t>, std::string> counter_names_;
  uint64_t spare_tids_ = 0;
  uint64_t flows_ = 0;
  uint64_t spans_ = 0;
};

json describe(const model::Summary& summary) {
  json devices = json::array();
  for (const model::DeviceSummary& device : summary.devices) {
    devices.push_back({{"name", device.name},
                       {"uuid", device.uuid},
                       {"pci_address", device.pci_address},
                       {"clock_step_ns", device.clock_step_ns},
                       {"clock_error_ns", device.clock_error_ns}});
  }
  return {{"job", summary.job}, {"attempt", summary.attempt}, {"host", summary.host},
          {"pid", summary.pid}, {"ranks", summary.ranks},     {"devices", devices}};
}

}  // namespace

Written write_chrome_json(const model::Timeline& timeline, const std::function<void(std::string_view)>& write) {
  json sources = json::array();
  uint64_t first_tid = 100;
  std::map<int, std::string> hosts;
  for (const model::Summary& summary : timeline.summaries()) {
    sources.push_back(describe(summary));
    for (const int rank : summary.ranks) {
      hosts.try_emplace(rank, summary.host);
      while (first_tid <= pid_of(rank)) first_tid *= 10;
    }
  }
  ChromeSink sink(timeline.start(), first_tid, std::move(hosts), write);
  sink.put(fmt::format(R"({{"displayTimeUnit":"ns","baseTimeNanoseconds":{},"traceEvents":[)", timeline.start()));
  const model::Problems problems = timeline.emit(sink);
  sink.put("\n],\n\"otherData\":", dump({{"problems", problems}, {"sources", sources}}), "}\n");
  sink.flush();
  return {sink.spans(), problems};
}

}  // namespace warptape::writers
