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
  void end(u64 bytes, model::Time time);

  /// If not, its beginning was lost.
  [[nodiscard]] bool is_known() const { return state_.begin.id != 0; }
  [[nodiscard]] bool has_ended() const { return state_.has_ended != 0; }
  [[nodiscard]] u32 task() const { return state_.begin.task; }
  [[nodiscard]] model::Time start() const { return start_; }

  /// Steps overlap, so each takes a row of its track that is free. Call it in order of the starts.
  using FreeFrom = std::map<u32, std::vector<model::Time>>;
  void emit(CollectedOutput& output, std::vector<model::Flow> flows, FreeFrom& rows) const;

 private:
  static constexpr size_t kStages = capture::kProxyStageNames.size();
  struct Step {
    std::array<model::Time, kStages> times{};
    u32 bytes = 0;
  };

  [[nodiscard]] std::vector<model::Arg> args(CollectedOutput& output, model::Time end) const;
  void emit_step(CollectedOutput& output, u32 number, const Step& step, u32 track) const;

  capture::NcclProxyState state_{};
  bool has_counts_ = false;
  bool has_state_ = false;
  model::Time start_ = 0;
  model::Time end_ = 0;
  std::array<model::Time, kStages> times_{};
  u32 last_step_ = 0;
  std::map<u32, Step> steps_;
};

}  // namespace warptape::readers
