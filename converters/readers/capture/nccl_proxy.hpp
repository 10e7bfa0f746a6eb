// One proxy operation of NCCL, from its structs to its spans.
#pragma once

#include "capture/collected_nccl.hpp"
#include "readers/capture/collected.hpp"

namespace warptape::readers {

/// Its name, if it has one, and its hash.
std::string communicator_label(const capture::NcclCommunicator& communicator, CollectedOutput& output);

class ProxyOperation {
 public:
  void begin(const capture::NcclProxyBegin& begin, model::Time time);
  void add(const capture::NcclProxyStep& step, model::Time time);
  void add(const capture::NcclProxyState& state, const Catalog& catalog);
  void end(const capture::NcclProxyEnd& end, model::Time time, const Catalog& catalog);

  /// If not, its beginning was lost.
  [[nodiscard]] bool is_known() const { return state_.begin.id != 0; }
  [[nodiscard]] bool has_ended() const { return state_.has_ended != 0; }
  [[nodiscard]] u32 task() const { return state_.begin.task; }
  [[nodiscard]] model::Time start() const { return start_; }
  [[nodiscard]] model::Time end(const CollectedOutput& output) const {
    return std::max({start_, end_, has_ended() ? 0 : std::max(output.end(), std::ranges::max(times_))});
  }
  [[nodiscard]] bool is_send() const { return state_.begin.is_send != 0; }
  /// Of a send that has ended: when the GPU first gave it data. Zero if that is not known.
  [[nodiscard]] model::Time first_ready() const { return first_ready_; }
  /// Whether its counters show that the GPU has neither given it data nor taken any.
  [[nodiscard]] bool is_untouched_by_gpu() const;
  /// When it last gave the GPU data, or zero.
  [[nodiscard]] model::Time last_arrival() const {
    return times_.at(static_cast<size_t>(capture::ProxyStage::flushed));
  }

  struct Connection {
    model::Time free_from = 0;
    std::vector<model::Time> rows_free_from;  ///< Steps overlap, so each takes a row that is free.
  };
  /// By track.
  using Connections = std::map<u32, Connection>;
  /// Moves its start past the operations that it waited behind. Call both in the order in which they began.
  void queue(CollectedOutput& output, int rank, Connections& connections);
  void emit(CollectedOutput& output, std::vector<model::Flow> flows, Connections& connections) const;

 private:
  static constexpr size_t kStages = capture::kProxyStageNames.size();
  struct Step {
    std::array<model::Time, kStages> times{};
    u32 bytes = 0;

    [[nodiscard]] model::Time start() const {
      return *std::ranges::find_if(times.begin(), times.end() - 1, [](model::Time time) { return time != 0; });
    }
  };

  [[nodiscard]] std::vector<std::string> path(CollectedOutput& output) const;
  [[nodiscard]] std::vector<model::Arg> args(CollectedOutput& output, model::Time end) const;
  void emit_step(CollectedOutput& output, u32 number, const Step& step, u32 track) const;

  capture::NcclProxyState state_{};
  bool has_counts_ = false;
  bool has_state_ = false;
  int rank_ = 0;
  model::Time start_ = 0;
  model::Time end_ = 0;
  model::Time first_ready_ = 0;
  model::Time queued_ = 0;
  std::array<model::Time, kStages> times_{};
  u32 last_step_ = 0;
  std::map<u32, Step> steps_;
};

}  // namespace warptape::readers
