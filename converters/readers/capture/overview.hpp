// The spans above the channels: each kernel's execution, each collective, and the flows between them.
#pragma once

#include "readers/capture/survey.hpp"

namespace warptape::readers {

class Overview {
 public:
  /// Declares all of the capture's tracks.
  Overview(Catalog& catalog, Survey& survey, const std::vector<int>& ranks, model::Sink& sink, int64_t wall_offset);

  /// What a channel did for a collective, in steady time.
  struct Work {
    int64_t start;
    int64_t end;
    bool unfinished;
  };
  /// The kernel itself named the collective.
  void add_work(u32 group, u32 sequence, const Execution& execution, Work work);

  /// After the last add_work().
  void emit();

 private:
  struct Key {
    u32 group;
    u64 sequence;
    u64 entry;  ///< Zero if the host made none.
    u32 replay;

    auto operator<=>(const Key&) const = default;
  };
  struct Collective {
    Work whole;
    capture::State state;
    std::vector<std::pair<const Execution*, int64_t>> kernels;  ///< And when each began its part.
  };

  void add(const Key& key, const Execution& execution, Work work);
  void add_entries_without_kernels();
  void emit_kernel(const Execution& execution);
  void emit_collective(const Key& key, const Collective& collective, model::Lanes& lanes);
  void add_arg(std::string_view key, model::Value value);

  Catalog& catalog_;
  const Survey& survey_;
  model::Sink& sink_;
  int64_t wall_offset_;
  std::map<int, u32> collective_tracks_;
  std::map<std::pair<u32, u32>, const capture::FlightEntry*> entries_by_sequence_;
  std::map<Key, Collective> collectives_;
  std::vector<model::Arg> args_;
};

}  // namespace warptape::readers
