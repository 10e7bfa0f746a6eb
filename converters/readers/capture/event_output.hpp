// Gives one channel's spans, marks and counters to the sink, with their arguments.
#pragma once

#include "model/lanes.hpp"
#include "readers/capture/executions.hpp"
#include "readers/capture/lean_times.hpp"
#include "readers/capture/total.hpp"

namespace warptape::readers {

/// An event with its continuations.
struct WholeEvent {
  const SiteInfo* site;
  detail::Kind kind;
  int64_t time;  ///< On the host's steady clock.
  Payload payload;
  const model::Text* collective;  ///< The name of the one that its channel was on, or null.

  [[nodiscard]] std::optional<model::Value> field(detail::Meaning wanted) const;
  [[nodiscard]] uint64_t bytes() const;
};

/// What the channels of one capture share.
struct EventContext {
  EventContext(Catalog& notes, model::Sink& output, model::Problems& counts);

  Catalog& catalog;
  model::Sink& sink;
  int64_t wall_offset;
  bool reads_args;
  model::Problems& problems;
  std::vector<model::Text> field_keys;  ///< By detail::Meaning.
  model::Text source_key;
  model::Text bandwidth_key;
  model::Arg blank_arg;
  std::vector<model::Arg> args;
  std::vector<model::Flow> flows;
  u64 run_hash;  ///< Keeps the flows of one run of a job from meeting those of another.
  LeanContext lean;
  model::Text no_role;
  model::Lanes slots;  ///< For model::KernelPlace::slot.
};

class EventOutput {
 public:
  enum class SpanEnd : uint8_t {
    recorded,
    doubtful,  ///< The end may be that of an earlier begin, which was lost.
    never,     ///< The channel closed, or the capture ended, with the span open.
    lost,      ///< It may have been among records that were lost.
  };

  EventOutput(EventContext& context, const Execution& execution, const capture::Channel& channel);

  struct Surroundings {
    model::Inside inside;
    bool parent_follows;
    const WholeEvent* end_event;  ///< Its fields replace those of the begin.
  };
  void span(u32 lane, const WholeEvent& begin, int64_t end, SpanEnd how, const Surroundings& around = {});
  void total(const WholeEvent& event, const Sums& sums, bool is_doubtful);
  void on_collective(u32 group, u32 sequence);
  [[nodiscard]] const model::Text* collective() const { return collective_; }
  void mark(const WholeEvent& event);
  void counter(const WholeEvent& event);
  /// Follows the channel's open spans.
  void still_open(int64_t time, size_t spans, bool has_lost);
  void loss(int64_t time, u64 records);
  /// The last call. `is_whole` says that the channel's close was seen.
  void end_channel(int64_t time, int64_t lost_ns, bool is_whole);

 private:
  template <class T>
  void add_arg(model::Text key, T value);
  void add_fields(const WholeEvent& event);
  void add_span_args(const WholeEvent& begin, int64_t ns, uint64_t bytes, SpanEnd how, const WholeEvent* end_event);
  [[nodiscard]] const model::KernelPlace* kernel_place() const {
    return category_ == model::Category::device ? &channel_.place : nullptr;
  }
  void add_origin(const WholeEvent& event);
  std::span<const model::Flow> flows_of(const WholeEvent& begin, SpanEnd how);

  EventContext* context_;
  model::Channel channel_;
  model::Category category_;
  std::vector<model::Arg> place_;
  const model::Text* collective_ = nullptr;
  double share_of_kernel_;
  bool is_partial_;
};

}  // namespace warptape::readers
