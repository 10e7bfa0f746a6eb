// The interface that a collector implements. A collector is a library that `warptape record` has loaded into an
// unchanged program, where it turns another library's callbacks into records of a capture.
//
// A new collector takes three files:
//   host/collectors/NAME/collector.cpp        a Collector, and an entry point that calls start_collector()
//   host/collectors/NAME/CMakeLists.txt       one call of warptape_add_collector()
//   converters/launcher/collector_table.hpp   one line, which says how `record` has the library loaded
// Host scopes and flight entries need no new reader. Structs written with CollectorSession::put() do.
#pragma once

#include <optional>

#include "capture/heartbeat.hpp"
#include "capture/notes.hpp"
#include "collectors/base/collector_session.hpp"

namespace warptape::collectors {

/// An exception from any of these functions costs one message, and does not reach the program.
class Collector {
 public:
  virtual ~Collector() = default;

  /// Called once, before the others. `session` lasts as long as the process. If it is not open, no other call follows.
  virtual void start(CollectorSession& session) = 0;

  /// Called before each dump, on the session's own thread. Records whatever the collector still holds back.
  /// It must not wait without a timeout, because the job may be hung.
  virtual void flush(capture::DumpTrigger /*trigger*/) {}

  /// Called once when the process exits, before the session closes. A forked child does not call it.
  virtual void stop() {}

  /// Called a few times a second, on the session's own thread. If it returns a cause, every session of the job
  /// writes a dump.
  virtual std::optional<capture::DumpCause> find_stall() { return {}; }

  /// Called about once a second, on the same thread. The groups are wanted only while `warptape watch` runs.
  virtual capture::Progress progress(bool /*with_groups*/) { return {}; }
};

/// Opens a session named `name`, and starts the collector with it. Never destroy the collector.
/// A library has one collector in each process. Call this under an ErrorLatch, as it passes on what start() throws.
void start_collector(Collector& collector, std::string_view name, const CollectorOptions& options = {});

/// Exit handlers run from the newest to the oldest. Call this after a vendor's library has started, if
/// Collector::stop() must run before that library's handlers.
void stop_before_older_exit_handlers() noexcept;

}  // namespace warptape::collectors
