#include "readers/held_source.hpp"

#include <atomic>

#include "model/partial_sink.hpp"

namespace warptape::readers {
namespace {

/// Once the sources keep this much, later ones keep nothing.
constexpr uint64_t kMaxKeptBytes = uint64_t{512} << 20;

std::atomic<uint64_t> kept_bytes = 0;

}  // namespace

HeldSource::HeldSource(InputFile file, const Context& context, Read read)
    : file_(std::move(file)), texts_(context.texts), process_(context.process), read_(read) {
  log.tables = context.tables;
  const bool keeps_events = context.detail != Detail::for_diagnosis && kept_bytes < kMaxKeptBytes;
  HeldFile found{texts_, &log, process_, keeps_events && context.detail == Detail::everything, HeldTrace(keeps_events)};
  read_(file_, found);
  if (!found.damage.empty()) {
    if (found.trace.size() == 0) throw std::runtime_error(found.damage + ", before its first event; export it again");
    context.report_damage(found.damage);
  }
  summary = std::move(found.summary);
  log.close();
  if (!keeps_events) return;
  found.trace.close(found.problems);
  kept_ = std::make_unique<HeldFile>(std::move(found));
  kept_bytes += kept_->trace.stored_bytes();
}

HeldSource::~HeldSource() {
  if (kept_) kept_bytes -= kept_->trace.stored_bytes();
}

void HeldSource::emit(model::Sink& sink, model::Problems& problems) {
  model::PartialSink partial(sink, texts_);
  const auto emit_file = [&](const HeldFile& file) {
    problems += file.problems;
    file.trace.emit(file.damage.empty() ? sink : partial);
  };
  if (kept_ && (kept_->keeps_args || !sink.reads_args())) return emit_file(*kept_);
  HeldFile found{texts_, nullptr, process_, sink.reads_args(), HeldTrace(true)};
  read_(file_, found);
  found.trace.close(found.problems);
  emit_file(found);
}

}  // namespace warptape::readers
