#include "model/timeline.hpp"

#include <algorithm>
#include <tuple>

namespace warptape::model {

Timeline::Timeline(std::vector<std::unique_ptr<Source>> sources, Texts& texts, Problems problems)
    : texts_(texts), problems_(std::move(problems)) {
  // The order does not depend on the files' names.
  const auto identity = [](const std::unique_ptr<Source>& source) {
    const Summary& summary = source->summary();
    return std::tie(summary.start, summary.host, summary.pid);
  };
  std::ranges::stable_sort(sources, {}, identity);
  start_ = sources.front()->summary().start;

  // Sources on one clock share one anchor, so that a step of the wall clock between their starts does not part them.
  std::map<std::string, int64_t> offsets;
  for (std::unique_ptr<Source>& source : sources) {
    const Anchor anchor = source->anchor();
    if (anchor.wall != 0 && !entries_.empty() && identity(entries_.back().source) == identity(source)) {
      ++problems_["duplicate_inputs"];
      continue;
    }
    const int64_t own = anchor.wall - anchor.steady;
    entries_.push_back(
        {std::move(source), anchor.clock.empty() ? own : offsets.try_emplace(anchor.clock, own).first->second});
  }
}

std::vector<Summary> Timeline::summaries() const {
  std::vector<Summary> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_) all.push_back(entry.source->summary());
  return all;
}

Problems Timeline::emit(Sink& sink) const {
  int first_rank = entries_.front().source->summary().ranks.front();
  for (const Entry& entry : entries_) first_rank = std::min(first_rank, entry.source->summary().ranks.front());
  const Row row{sink.add_track({first_rank, {"problems"}})};

  Problems problems = problems_;
  for (const Entry& entry : entries_) entry.source->emit(sink, entry.wall_offset, problems);
  std::erase_if(problems, [](const auto& problem) { return problem.second == 0; });
  for (const auto& [name, count] : problems) {
    const std::array args = {Arg{texts_.intern("count"), count}};
    sink.mark({row, Category::host, texts_.intern(name), start_, args});
  }
  return problems;
}

}  // namespace warptape::model
