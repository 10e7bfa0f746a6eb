// The one model that every reader produces and every writer consumes. Spans stream through it; nothing holds them all.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <variant>
#include <vector>

#include "model/problems.hpp"
#include "model/text.hpp"

namespace warptape::model {

/// Nanoseconds since 1970.
using Time = int64_t;

/// Times are kept within [0, kEndOfTime], in the year 2116, so that their differences cannot overflow.
constexpr Time kEndOfTime = (int64_t{1} << 62) - 1;

enum class Category : uint8_t { device, host, collective, kernel, proxy };

constexpr std::array<std::string_view, 5> kCategoryNames = {"device", "host", "collective", "kernel", "proxy"};

inline std::string_view name_of(Category category) { return kCategoryNames.at(static_cast<size_t>(category)); }

/// A string_view is for text that differs from one event to the next, such as tensor sizes. It is never interned, and
/// is valid only during the sink's call: a sink that keeps such a value must copy the text.
using Value = std::variant<int64_t, uint64_t, double, Text, std::string_view>;

/// The value's text, of either kind. Nothing for a number.
inline std::optional<std::string_view> text_in(const Value& value) {
  if (const auto* const interned = std::get_if<Text>(&value)) return interned->string();
  if (const auto* const view = std::get_if<std::string_view>(&value)) return *view;
  return std::nullopt;
}

struct Arg {
  Text key;
  Value value;
};

struct Track {
  int rank = 0;
  std::vector<std::string> path;  ///< From the outside in, such as device, kernel and channel.
  std::string kernel;             ///< Whose events it holds, if that is one kernel.
  double event_cost_ns = 0;       ///< What recording one of them took, if that was measured.
};

/// A row of the timeline. Spans on one row nest, so those of a track that overlap go on further lanes.
struct Row {
  uint32_t track = 0;
  uint32_t lane = 0;

  auto operator<=>(const Row&) const = default;
};

/// One end of a flow. The other has the same id, and may have been filtered out. Unless it is a signal's, the flow
/// is drawn from the span that starts first.
struct Flow {
  uint64_t id;
  bool arrives;
  bool is_signal = false;  ///< It arrives as its span ends, and its id means the same in every source.
};

/// What lies within a span.
struct Inside {
  int64_t children_ns = 0;
  uint64_t events = 0;            ///< At any depth.
  uint64_t childrens_events = 0;  ///< Those whose cost falls within a child, which is one more than it contains.

  void add_child(int64_t ns, const Inside& child) {
    children_ns += ns;
    events += child.events + 2;
    childrens_events += child.events + 1;
  }
};

/// In GB/s, to four digits. More would say nothing, and would take most of a compressed trace.
inline double bandwidth(uint64_t bytes, int64_t ns) {
  if (ns <= 0 || bytes == 0) return 0;
  const double exact = static_cast<double>(bytes) / static_cast<double>(ns);
  // The usual range takes no branch, since the processor cannot predict the next span's bandwidth.
  static constexpr std::array<double, 5> kScales = {1, 10, 100, 1000, 10'000};
  size_t steps = 0;
  for (size_t step = 0; step + 1 < kScales.size(); ++step) steps += exact * kScales[step] < 1000 ? 1 : 0;
  double scale = kScales[steps];
  while (exact * scale < 1000) scale *= 10;
  return __builtin_floor(exact * scale + 0.5) / scale;
}

/// Where in an instrumented kernel a span was recorded.
struct KernelPlace {
  static constexpr uint32_t kWholeLaunch = UINT32_MAX;
  static constexpr uint32_t kSkippedLaunches = UINT32_MAX;  ///< A value of `launch`, for the totals of all of those.

  Text role;        ///< Empty if its channel has none.
  uint32_t launch;  ///< Counts the kernel's launches in its source, without those that were skipped.
  uint32_t sm = kWholeLaunch;
  /// A small number that no other open channel has, so that a sink can keep a channel's state in an array.
  uint32_t slot = kWholeLaunch;
};

/// What a GPU does during a span that a profiler saw on one of its streams.
enum class GpuWork : uint8_t { none, compute, communication, memory };

struct Span {
  Row row;
  Category category;
  Text name;
  Time start;
  Time end;
  bool unfinished = false;
  std::span<const Arg> args;
  std::span<const Flow> flows;
  bool parent_follows = false;  ///< The span around it starts at the same time, and has yet to be given.
  Inside inside;
  uint64_t bytes = 0;
  double bus_bytes = 0;              ///< Of a collective: what each link carries.
  bool is_measured = true;           ///< If not, its length is an upper bound, or zero for none.
  bool is_partial = false;           ///< Spans like it were lost, so figures that count it may be biased.
  bool is_wait = false;              ///< It waits for another warp, rank or device, and does no work.
  const Text* collective = nullptr;  ///< The name of the one that a kernel's span worked for.
  double share_of_collective = 0;    ///< Its channels work side by side, so each stands for this much of it.
  const KernelPlace* place = nullptr;
  int awaited_rank = -1;  ///< Of a wait that names its peer.
  /// A source gives the spans that have any in order of their starts.
  GpuWork work = GpuWork::none;
};

/// The spans of one call site in one channel, or in skipped launches, which the kernel has added up itself.
struct Total {
  Span span;  ///< It starts and ends when the sums were written. Its bytes and its children's time are sums.
  uint64_t count;
  int64_t ns;
  bool hides_peers = false;  ///< They were waits for peers, and it is not known which.
};

/// A kernel's channel, from its open to its close.
struct Channel {
  KernelPlace place;
  uint32_t track;
  Time start;
  Time end;
  Time launch_start;
  Time launch_end;
  uint64_t launch_id;  ///< Unique in its source, and below 2^32. The timeline makes it unique among all.
  std::array<uint32_t, 3> block;
  uint32_t sms;     ///< How many its GPU has. Zero if that is not known.
  int64_t lost_ns;  ///< The part of its time whose records were lost.
  bool is_partial;
  bool may_lack_others;   ///< Its launch may have other channels than those that are shown with it.
  bool is_unfinished;     ///< Some channel of its launch had not closed.
  bool is_wanted = true;  ///< If not, a filter may have left out some spans of its launch.
};

struct Mark {
  Row row;
  Category category;
  Text name;
  Time time;
  std::span<const Arg> args;
};

/// The name of the mark that ends a channel which has not closed. It comes right after the spans that are open in it,
/// and its argument "open_spans" counts them.
constexpr std::string_view kStillOpen = "still open";
/// The name of the mark that stands for a gap in a channel. Its argument "records" says how long that is.
constexpr std::string_view kRecordsLost = "records lost";
/// The name of the mark that stands for a launch which was not recorded.
constexpr std::string_view kLaunchSkipped = "launch skipped";
/// The same for a launch in totals mode, whose sums were kept.
constexpr std::string_view kLaunchSummed = "launch summed";
/// The names of the spans of NCCL's proxy operations.
constexpr std::string_view kProxySend = "proxy send";
constexpr std::string_view kProxyReceive = "proxy receive";

class Sink {
 public:
  virtual ~Sink() = default;

  /// Tracks are numbered from zero, and shown, in the order added. One that gets nothing is not shown.
  virtual uint32_t add_track(Track track) = 0;
  /// The spans of a row come in order of time, either each before those within it or each after them.
  virtual void span(const Span& span) = 0;
  virtual void mark(const Mark& mark) = 0;
  virtual void counter(uint32_t track, Text name, Time time, Value value) = 0;

  /// By default it becomes a mark.
  virtual void total(const Total& total) {
    mark({total.span.row, total.span.category, total.span.name, total.span.end, total.span.args});
  }
  /// Follows the channel's spans.
  virtual void channel(const Channel& /*channel*/) {}
  virtual void end_source() {}

  /// If not, a source may spare itself the arguments.
  [[nodiscard]] virtual bool reads_args() const { return true; }
};

/// An input or an argument that cannot be used. The message names it, the cause and the remedy.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace warptape::model
