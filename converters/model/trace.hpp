// The one model that every reader produces and every writer consumes. Spans stream through it; nothing holds them all.
#pragma once

#include <array>
#include <map>
#include <span>
#include <stdexcept>
#include <variant>
#include <vector>

#include "model/text.hpp"

namespace warptape::model {

/// Nanoseconds since 1970.
using Time = int64_t;

enum class Category : uint8_t { device, host, collective, kernel, proxy };

inline std::string_view name_of(Category category) {
  constexpr std::array<std::string_view, 5> kNames = {"device", "host", "collective", "kernel", "proxy"};
  return kNames.at(static_cast<size_t>(category));
}

using Value = std::variant<int64_t, uint64_t, double, Text>;

struct Arg {
  Text key;
  Value value;
};

struct Track {
  int rank = 0;
  std::vector<std::string> path;  ///< From the outside in, such as device, kernel and channel.
};

/// A row of the timeline. Spans on one row nest, so those of a track that overlap go on further lanes.
struct Row {
  uint32_t track = 0;
  uint32_t lane = 0;

  auto operator<=>(const Row&) const = default;
};

struct Span {
  Row row;
  Category category;
  Text name;
  Time start;
  Time end;
  bool unfinished;
  std::span<const Arg> args;
};

struct Mark {
  Row row;
  Category category;
  Text name;
  Time time;
  std::span<const Arg> args;
};

/// A moment inside a span that has been given.
struct FlowEnd {
  Row row;
  Time time;
};

class Sink {
 public:
  virtual ~Sink() = default;

  /// Tracks are numbered from zero, and shown, in the order added. One that gets nothing is not shown.
  virtual uint32_t add_track(Track track) = 0;
  /// Of two spans on a row that start together, the outer one comes first.
  virtual void span(const Span& span) = 0;
  virtual void mark(const Mark& mark) = 0;
  virtual void counter(uint32_t track, Text name, Time time, Value value) = 0;
  virtual void flow(FlowEnd from, FlowEnd to) = 0;
};

/// How often each kind of damage was worked around. docs/traces.md explains the names.
using Problems = std::map<std::string, uint64_t>;

struct DeviceSummary {
  std::string name;
  std::string uuid;
  std::string pci_address;
  uint64_t clock_step_ns = 0;
  uint64_t clock_error_ns = 0;  ///< The widest bound on any of its kernels' times.
};

/// What a source knows of itself before it gives its spans.
struct Summary {
  std::string job;
  int attempt = 0;
  std::string host;
  int pid = 0;
  std::vector<int> ranks;  ///< Ascending, and not empty.
  Time start = 0;
  std::vector<DeviceSummary> devices;
};

/// Ties a source's steady clock to the wall clock.
struct Anchor {
  std::string clock;  ///< Sources with the same non-empty name share that clock.
  int64_t steady = 0;
  Time wall = 0;
};

/// One input. It can be read more than once.
class Source {
 public:
  virtual ~Source() = default;

  /// Times in the summary are by its own anchor.
  [[nodiscard]] virtual const Summary& summary() const = 0;
  [[nodiscard]] virtual Anchor anchor() const = 0;
  /// `wall_offset` turns the steady clock into a Time.
  virtual void emit(Sink& sink, int64_t wall_offset, Problems& problems) = 0;
};

/// An input or an argument that cannot be used. The message names it, the cause and the remedy.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace warptape::model
