// Counts a capture's marks without holding them, for tests that record millions.
#pragma once

#include "support/trace.hpp"

namespace warptape::test {

struct Tally {
  uint64_t marks = 0;
  /// Marks whose `step` did not rise within their channel, or whose `value` is not `step` times kEcho.
  uint64_t wrong = 0;
  Problems problems;

  static constexpr unsigned kEcho = 2654435761U;

  [[nodiscard]] uint64_t lost() const { return problems.count("events_lost") != 0 ? problems.at("events_lost") : 0; }
};

/// Closes the session first.
Tally tally_marks(Session& session, const std::string& name);

}  // namespace warptape::test
