// A rank queued an operation that its peers have started, but its GPU never reached it, although no other operation is
// running there. Only dumps with timing show this.
#include <fmt/format.h>

#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {

void stalled_gpu(const Facts& facts, Conclusions& conclusions) {
  for (const Wait& wait : facts.graph().waits) {
    const std::set<int> stalled = ranks_not_in(wait.unstarted, conclusions.roots());
    if (stalled.empty() || !facts.is_hung(wait)) continue;
    const std::string summary = fmt::format("{} queued {}, but its GPU never reached it", model::ranks_text(stalled),
                                            facts.subject_of(wait).text());
    if (conclusions.needs_cause(wait)) {
      conclusions.add_hang(Finding::Kind::never_arrived, stalled, wait, summary);
      continue;
    }
    // A culprit that broke its connections can leave a peer's GPU in the operation before, which may read as finished.
    conclusions.add_roots(stalled);
    conclusions.add_note(summary + "; the culprit may have held it up");
  }
}

}  // namespace warptape::diagnosis::rules
