// For a source that has lost events and cannot tell which: every span that passes through is marked as partial.
#pragma once

#include "model/trace.hpp"

namespace warptape::model {

class PartialSink final : public Sink {
 public:
  explicit PartialSink(Sink& sink) : sink_(sink) {}

  uint32_t add_track(Track track) override { return sink_.add_track(std::move(track)); }
  void span(const Span& span) override {
    Span marked = span;
    marked.is_partial = true;
    sink_.span(marked);
  }
  void mark(const Mark& mark) override { sink_.mark(mark); }
  void counter(uint32_t track, Text name, Time time, Value value) override { sink_.counter(track, name, time, value); }
  [[nodiscard]] bool reads_args() const override { return sink_.reads_args(); }

 private:
  Sink& sink_;
};

}  // namespace warptape::model
