// Many sources as one trace.
#pragma once

#include "model/relay.hpp"
#include "model/source.hpp"

namespace warptape::model {

class Timeline {
 public:
  struct Options {
    bool aligns = true;
    Filter filter;
  };

  /// `sources` is not empty. A second copy of a source is left out and counted.
  Timeline(std::vector<std::unique_ptr<Source>> sources, Texts& texts, Problems problems, Options options);

  [[nodiscard]] std::vector<Summary> summaries() const;
  [[nodiscard]] const std::vector<HostClock>& clocks() const { return clocks_; }
  /// Empty if it is not known.
  [[nodiscard]] const std::string& host_of(int rank) const { return hosts_.at(rank); }
  /// When the earliest source began.
  [[nodiscard]] Time start() const { return start_; }

  /// Gives the sink all that the filter wants, then a mark for each kind of problem. Returns those problems.
  Problems emit(Sink& sink) const;

 private:
  struct Entry {
    std::unique_ptr<Source> source;
    Placement placement;
  };

  void admit(std::vector<std::unique_ptr<Source>> sources);
  void give_ranks();
  void shift_sources();
  void gather_collectives();
  [[nodiscard]] bool repeats_a_collective() const;
  void find_clocks();
  void apply_corrections();

  Texts& texts_;
  Problems problems_;
  Filter filter_;
  std::vector<Entry> entries_;
  std::vector<Collective> collectives_;
  std::map<int, std::string> hosts_;
  std::vector<HostClock> clocks_;
  Time start_ = kEndOfTime;
};

}  // namespace warptape::model
