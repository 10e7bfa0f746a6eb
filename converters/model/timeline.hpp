// Many sources as one trace.
#pragma once

#include <memory>

#include "model/trace.hpp"

namespace warptape::model {

class Timeline {
 public:
  /// `sources` is not empty. A second copy of a source is left out and counted.
  Timeline(std::vector<std::unique_ptr<Source>> sources, Texts& texts, Problems problems);

  [[nodiscard]] std::vector<Summary> summaries() const;
  /// When the earliest source began.
  [[nodiscard]] Time start() const { return start_; }

  /// Gives every span to the sink, then a mark for each kind of problem. Returns those problems.
  Problems emit(Sink& sink) const;

 private:
  struct Entry {
    std::unique_ptr<Source> source;
    int64_t wall_offset;
  };

  std::vector<Entry> entries_;
  Texts& texts_;
  Problems problems_;
  Time start_ = 0;
};

}  // namespace warptape::model
