// The events of one file that gives them in no order. They are held, sorted, and spread over lanes until they nest.
#pragma once

#include "model/trace.hpp"

namespace warptape::readers {

class HeldTrace {
 public:
  enum class Kind : uint8_t { span, unfinished_span, mark, counter };

  struct Event {
    Kind kind;
    model::Category category;
    uint32_t track;
    model::Text name;
    model::Time start;
    model::Time end;
    uint64_t bytes = 0;
    std::vector<model::Arg> args;  ///< A counter has one.
    std::vector<model::Flow> flows;
  };

  /// An end of a flow that names a moment, and belongs to the innermost span there.
  struct LooseFlow {
    uint32_t track;
    model::Time time;
    model::Flow flow;
  };

  std::vector<model::Track> tracks;
  std::vector<Event> events;
  std::vector<LooseFlow> loose_flows;

  /// Tracks are shown in the order of their paths, with numbers in those compared as numbers.
  void emit(model::Sink& sink) &&;
};

}  // namespace warptape::readers
