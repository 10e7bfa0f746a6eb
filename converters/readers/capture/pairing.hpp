// Pairs one channel's begins with their ends.
#pragma once

#include "readers/capture/event_output.hpp"

namespace warptape::readers {

class Pairing {
 public:
  Pairing(EventContext& context, const Execution& execution, const capture::Channel& channel);

  [[nodiscard]] const capture::Channel& channel() const { return channel_; }

  /// If the run has a close, the pairing is over.
  void add(const capture::Run& run, std::span<const capture::Event> events);
  /// The ring has passed to another channel, and this one's close was not seen.
  void end_unseen();
  /// The capture is over, and the channel is still open.
  void end_open();

 private:
  using SpanEnd = EventOutput::SpanEnd;

  struct OpenScope {
    WholeEvent begin;
    model::Inside inside;
  };
  struct OpenPair {
    WholeEvent begin;
    std::optional<model::Value> key;
    u32 lane;
  };

  void take(const capture::Event& event, int64_t time);
  LeanTimes::Use lean_user();
  void finish_lean();
  void settle_pending(bool whole);
  void add_total(const WholeEvent& event);
  void handle(const WholeEvent& event);
  void end_scope();
  void pop_scope(SpanEnd how);
  void begin_pair(const WholeEvent& event);
  void end_pair(const WholeEvent& event);
  void end_all(SpanEnd how);
  void end_lost();
  void lose(u64 records);
  void end_loss();
  void end_channel(bool is_whole);

  EventContext* context_;
  const Catalog::Device* device_;
  capture::Channel channel_;
  EventOutput output_;

  u64 next_record_ = 0;
  bool has_lost_ = false;
  std::optional<int64_t> lost_since_;  ///< No record has come since the last loss.
  int64_t lost_ns_ = 0;
  model::ClockFit::Piece clock_;
  int64_t now_;
  bool is_summed_;  ///< Its sums are in the running totals too.
  std::optional<LeanTimes> lean_;
  std::optional<WholeEvent> pending_;  ///< It may yet get continuations.
  u32 pending_words_ = 0;              ///< How many it may have.
  u64 total_ticks_ = 0;                ///< When it was written, if it is a total.
  std::vector<OpenScope> scopes_;
  u64 scopes_left_out_ = 0;
  std::vector<OpenPair> pairs_;  ///< Oldest first.
  model::Lanes pair_lanes_;
};

}  // namespace warptape::readers
