// The events of a source that gives them in no order. They are sorted in bounded memory, and spread over lanes until
// they nest.
#pragma once

#include "model/external_sorter.hpp"
#include "model/paged_bytes.hpp"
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
    std::vector<model::Arg> args;  ///< A counter has one. Their texts must be interned.
    std::vector<model::Flow> flows;
    bool is_transfer = false;  ///< A GPU's copy or fill.
    bool is_partial = false;
  };

  /// An end of a flow that names a moment, and belongs to the innermost span there.
  struct LooseFlow {
    uint32_t track;
    model::Time time;
    model::Flow flow;

    [[nodiscard]] model::Time key() const { return time; }
  };

  struct Track : model::Track {
    bool is_stream = false;  ///< Its kernels run one after another.
    bool is_device = false;  ///< What was added to it as the host's work is a device's.
  };

  /// Without the events, it still knows their number and their times.
  explicit HeldTrace(bool keeps_events) : keeps_events_(keeps_events) {}

  void add(const Event& event);
  void add(const LooseFlow& flow) {
    if (keeps_events_) loose_flows_.add(flow);
  }

  [[nodiscard]] bool keeps_events() const { return keeps_events_; }
  [[nodiscard]] uint64_t size() const { return size_; }
  /// When the first event starts. Zero if there is none.
  [[nodiscard]] model::Time start() const { return size_ == 0 ? 0 : absolute(first_start_); }
  [[nodiscard]] model::Time absolute(model::Time time) const {
    return std::clamp<model::Time>(time + time_base, 0, model::kEndOfTime);
  }

  /// When the last event ends.
  [[nodiscard]] model::Time end() const { return size_ == 0 ? 0 : absolute(last_end_); }
  /// The same two, without the base.
  [[nodiscard]] model::Time first_start() const { return first_start_; }
  [[nodiscard]] model::Time last_end() const { return last_end_; }
  /// What it takes of the temporary file.
  [[nodiscard]] uint64_t stored_bytes() const { return keeps_events_ ? size_ * sizeof(Stored) + extras_.size() : 0; }

  /// Follows the last `add`.
  void close(model::Problems& problems);
  /// Tracks are shown in the order of their paths, with numbers in those compared as numbers.
  void emit(model::Sink& sink) const;

  std::vector<Track> tracks;
  model::Time time_base = 0;  ///< Is added to all times. It may be set last.

 private:
  struct Stored {
    model::Time start;
    model::Time end;
    model::Text name;
    uint64_t bytes;
    uint64_t extras;  ///< The offset of its arguments and then its flows.
    uint32_t arg_count;
    uint32_t flow_count;
    uint32_t track;
    Kind kind;
    model::Category category;
    bool is_transfer;
    bool is_partial;
    int64_t children_ns = 0;
    uint32_t lane = 0;

    [[nodiscard]] bool is_span() const { return kind <= Kind::unfinished_span; }
    /// Of spans that start together, the longer is the outer.
    [[nodiscard]] std::pair<model::Time, model::Time> key() const { return {start, -end}; }
  };
  struct AttachedFlow {
    uint64_t event;
    model::Flow flow;

    [[nodiscard]] uint64_t key() const { return event; }
  };
  class Nester;

  /// Sets the events' lanes, and finds the spans of the loose flows.
  void nest(model::Problems& problems);
  void release() const;

  bool keeps_events_;
  uint64_t size_ = 0;
  model::Time first_start_ = model::kEndOfTime;
  model::Time last_end_ = -model::kEndOfTime;
  model::ExternalSorter<Stored> unsorted_;
  model::ExternalSorter<LooseFlow> loose_flows_;
  model::PagedBytes extras_;
  model::PagedVector<Stored> events_;
  model::PagedVector<AttachedFlow> attached_;
};

}  // namespace warptape::readers
