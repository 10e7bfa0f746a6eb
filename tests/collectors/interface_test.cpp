// The collector interface, with a collector that records a mark in each of its functions.
#include <thread>

#include "collectors/activity_host.hpp"
#include "collectors/base/collector.hpp"

namespace warptape::test {
namespace {

class MarkingCollector final : public collectors::Collector {
 public:
  void start(collectors::CollectorSession& given) override {
    session = &given.session();
    auto channel = session->host_probe().open();
    WARPTAPE_MARK(channel, "start");
  }
  void flush(capture::DumpTrigger /*trigger*/) override {
    auto channel = session->host_probe().open();
    WARPTAPE_MARK(channel, "flush");
    if (flush_throws) throw std::runtime_error("planted");
  }
  void stop() override {
    auto channel = session->host_probe().open();
    WARPTAPE_MARK(channel, "stop");
    runtime::warn("stopped");
  }
  std::optional<capture::DumpCause> find_stall() override {
    if (!is_stalled.exchange(false)) return std::nullopt;
    return capture::DumpCause{capture::DumpTrigger::timeout, "planted stall"};
  }

  Session* session = nullptr;
  std::atomic<bool> flush_throws = false;
  std::atomic<bool> is_stalled = false;
};

MarkingCollector& start_marking_collector() {
  static auto& collector = *new MarkingCollector;
  collectors::start_collector(collector, "marks");
  return collector;
}

using CollectorInterface = ActivityTest;

TEST_F(CollectorInterface, FlushesBeforeADumpAndStopsOnceBeforeItsSessionCloses) {
  run_host(
      [] {
        MarkingCollector& collector = start_marking_collector();
        collectors::stop_before_older_exit_handlers();
        collector.is_stalled = true;
        while (collector.session->last_dump_path().empty()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
        EXPECT_EQ(convert({collector.session->last_dump_path()}).named("flush").size(), 1);
      },
      "^warptape: planted stall; wrote [^\n]*\nwarptape: stopped\n$");
  const Trace trace = convert({path()});
  EXPECT_LT(trace.only("start").start, trace.only("flush").start);
  EXPECT_LT(trace.only("flush").start, trace.only("stop").start);
}

TEST_F(CollectorInterface, AFlushThatThrowsCostsAMessageAndNotTheDump) {
  run_host(
      [] {
        MarkingCollector& collector = start_marking_collector();
        collector.flush_throws = true;
        EXPECT_NE(collector.session->dump(), "");
      },
      "newest records: planted");
}

}  // namespace
}  // namespace warptape::test
