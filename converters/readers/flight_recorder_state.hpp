// Works out what a PyTorch flight dump says of its recorder as a whole, which it mostly says between the lines.
#pragma once

#include "model/collective_log.hpp"
#include "readers/flight_entry.hpp"

namespace warptape::readers {

class RecorderStateReader {
 public:
  /// Returns whether the dump left out the entries just before this one.
  bool add(const DumpedEntry& entry);
  /// For the first entry of each call site.
  void add_group(const DumpedEntry& entry, const model::CallSite& site);
  /// `root` has the rest of the dump.
  model::RecorderState finish(Json root, bool is_cut) &&;

 private:
  void note_times(const DumpedEntry& entry);
  void read_statuses(Json statuses);

  model::RecorderState state_;
  /// For each group whose status holds an `op_id`, by local id: whether that has counted only the group's collectives.
  std::map<int, bool> counts_by_op_id_;
  std::optional<int64_t> next_record_;
  model::Time seen_running_ = 0;
  bool has_entries_ = false;
  bool retires_ = false;
  bool discovers_late_ = false;
};

}  // namespace warptape::readers
