// What is known of the process behind each rank.
#pragma once

#include "timeline/timeline.hpp"

namespace warptape::diagnosis {

/// All times are corrected, and zero if they are not known.
struct RankProcess {
  std::string host;
  std::set<std::string> gpus;
  std::vector<model::GpuHealth> gpu_health;  ///< Of those of its own GPUs that reported anything amiss.
  model::ProcessEnd end;
  std::optional<model::ProcessStacks> stacks;
  bool is_recorded = false;  ///< By `warptape record`.
  bool is_running = false;
  bool has_left_script = false;  ///< As in model::Summary.
  model::Time seen_until = 0;    ///< By a capture or a report.
  model::Time alive_until = 0;   ///< By what the process wrote itself. Its exit watcher outlives it.
  model::Time dumped_at = 0;     ///< The last dump that one of its sessions wrote.
  model::Time timed_out_at = 0;

  [[nodiscard]] bool was_told_to_end_by(model::Time time) const {
    return end.kind == model::ProcessEnd::Kind::terminated && end.time <= time;
  }
};

std::map<int, RankProcess> rank_processes(const timeline::Timeline& timeline, const std::vector<size_t>& sources);

}  // namespace warptape::diagnosis
