// A recorded rank is needed in an operation that has timed out, and its own sessions fell silent long before. They
// neither answered the request to dump nor ended. The process was stopped, or its host has died.
#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {

void frozen_rank(const Facts& facts, Conclusions& conclusions) {
  for (const Wait& wait : facts.graph().waits) {
    if (!wait.has_timed_out || !facts.is_overdue(wait) || !conclusions.needs_cause(wait)) continue;
    const auto is_frozen = [&](int rank) {
      const RankEvidence& own = facts.evidence().ranks.at(rank);
      const model::Time alive_until = own.last_wrote();
      // A rank whose last evidence is an old dump may merely not have answered yet.
      const bool has_heartbeat = own.process.alive_until > own.process.dumped_at;
      return own.process.is_recorded && has_heartbeat && !conclusions.roots().contains(rank) &&
             alive_until - wait.entry->arrived < wait.age_ns / 4 &&
             wait.entry->arrived + wait.age_ns - alive_until >= facts.hang_threshold_ns();
    };
    std::set<int> frozen = ranks_where(wait.missing, is_frozen);
    frozen.merge(ranks_where(wait.waiting, is_frozen));
    if (frozen.empty()) continue;
    conclusions
        .add_hang(Finding::Kind::never_arrived, frozen, wait,
                  model::ranks_text(frozen) + " stopped showing any sign of life, and held up " +
                      facts.subject_of(wait).text())
        .blames_node = true;
  }
}

}  // namespace warptape::diagnosis::rules
