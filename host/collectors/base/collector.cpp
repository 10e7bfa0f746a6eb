#include "collectors/base/collector.hpp"

#include <unistd.h>

#include <cstdlib>

#include "session/session_impl.hpp"

namespace warptape::collectors {
namespace {

std::atomic<Collector*> running_collector = nullptr;
std::atomic<int> collectors_process = 0;

void flush_collector(Collector& collector, capture::DumpTrigger trigger) noexcept try {
  collector.flush(trigger);
} catch (const std::exception& error) {
  runtime::warn("the dump may lack a collector's newest records: ", error.what());
}

void stop_collector() noexcept {
  Collector* const collector = running_collector.exchange(nullptr);
  if (collector != nullptr && collectors_process == getpid()) runtime::ErrorLatch().guard([&] { collector->stop(); });
}

}  // namespace

void start_collector(Collector& collector, std::string_view name, const CollectorOptions& options) {
  auto& session = *new CollectorSession(name, options);
  collector.start(session);
  runtime::SessionImpl* const impl = session.impl();
  if (impl == nullptr) return;
  impl->attempt([&] {
    impl->dumper().set_before_snapshot([&collector, impl](capture::DumpTrigger trigger) {
      flush_collector(collector, trigger);
      // New names usually reach the session log with the next launch, but a collector makes no launches.
      impl->attempt([&] { impl->capture_writer().note_new_sites(); });
    });
    impl->watchdog().follow_collector([&collector] { return collector.find_stall(); },
                                      [&collector](bool with_groups) { return collector.progress(with_groups); });
  });
  collectors_process = getpid();
  running_collector = &collector;
  stop_before_older_exit_handlers();
}

void stop_before_older_exit_handlers() noexcept {
  if (std::atexit(stop_collector) != 0)
    runtime::warn("the last records may be missing, since no exit handler can be registered");
}

}  // namespace warptape::collectors
