// A session in a temporary folder, and its trace as a user's script would read it from the Chrome JSON.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>
#include <warptape/session.hpp>

#include "support/files.hpp"

namespace warptape::test {

struct Event {
  std::string phase;
  std::string name;
  std::string category;
  std::string process;  ///< Without the host's name.
  std::string track;
  int64_t start = 0;  ///< Nanoseconds since 1970.
  int64_t end = 0;
  std::map<std::string, std::string> args;  ///< Strings as they are, and the rest as JSON.

  [[nodiscard]] int64_t number(const std::string& key) const { return std::stoll(args.at(key)); }
  [[nodiscard]] bool unfinished() const { return args.count("unfinished") != 0; }
  [[nodiscard]] bool contains(const Event& other) const { return start <= other.start && other.end <= end; }
};

using Problems = std::map<std::string, uint64_t>;
using Counts = std::map<std::string, int>;

struct Trace {
  std::vector<Event> events;                   ///< Spans, marks and counters, in order of their starts.
  std::vector<std::pair<Event, Event>> flows;  ///< From one span to another.
  Problems problems;
  std::string other_data;
  size_t memory_wanted = 0;  ///< What the commands would advise for a launch that did not fit.

  [[nodiscard]] std::vector<Event> named(const std::string& name) const;
  [[nodiscard]] std::vector<Event> of(const std::string& category) const;
  /// The spans that share an arrow with it.
  [[nodiscard]] std::vector<Event> linked_to(const Event& span) const;
  /// Throws unless there is exactly one.
  [[nodiscard]] Event only(const std::string& name) const;
  /// The argument of each event of that name.
  [[nodiscard]] std::vector<int64_t> numbers(const std::string& name, const std::string& key) const;
  [[nodiscard]] uint64_t problem(const std::string& name) const {
    return problems.count(name) != 0 ? problems.at(name) : 0;
  }
};

/// Throws if the spans of a track do not nest with the outer one first, or if a flow ends outside a span.
Trace parse_trace(const std::string& text);
Trace convert(const std::vector<std::filesystem::path>& inputs);

Settings settings_for(Backend backend, const std::filesystem::path& folder = {});

class TestSession : ScratchFolder, public Session {
 public:
  explicit TestSession(const Settings& settings = settings_for(Backend::cpu));

  /// Each returns the trace so far.
  Trace finish();
  Trace flushed();
  /// Of a new dump alone.
  Trace dumped();

  [[nodiscard]] const std::filesystem::path& folder() const { return path; }
};

}  // namespace warptape::test
