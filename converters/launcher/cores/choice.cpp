#include "launcher/cores/choice.hpp"

#include <algorithm>
#include <ranges>

#include "diagnosis/diagnosis.hpp"
#include "diagnosis/rank_sets.hpp"
#include "launcher/diagnosis_input.hpp"
#include "readers/live_folders.hpp"
#include "writers/console.hpp"

namespace warptape::launcher {
namespace {

// Jobs may have the same name. Then a rank has two live processes, and not just the helpers that make no collective.
bool are_of_one_job(const std::vector<const DumpTarget*>& live, const timeline::Timeline& timeline) {
  std::set<decltype(model::Summary().process())> with_collectives;
  for (const timeline::JobRun& run : timeline.runs()) {
    for (const size_t index : run.sources) {
      if (timeline::tells_of_collectives(timeline.source(index)))
        with_collectives.insert(timeline.source(index).summary.process());
    }
  }
  std::set<std::string> jobs;
  std::map<int, decltype(model::Summary().process())> of_ranks;
  for (const DumpTarget* each : live) {
    const std::tuple<std::string, int, uint64_t> process(each->process.host, each->process.pid,
                                                         each->process.start_ticks);
    jobs.insert(each->process.job);
    if (!with_collectives.empty() && !with_collectives.contains(process)) continue;
    if (of_ranks.try_emplace(each->process.rank, process).first->second != process) return false;
  }
  return jobs.size() <= 1;
}

std::set<int> ranks_to_look_at(const diagnosis::Diagnosis& found, const std::set<int>& alive) {
  constexpr size_t kMaxCulprits = 7;
  if (found.evidence.world.size() <= 1 && alive.size() == 1) return alive;
  if (found.verdict == diagnosis::Verdict::healthy || found.verdict == diagnosis::Verdict::straggler) return {};
  const std::set<int> at_fault = diagnosis::ranks_in(found.culprits.empty() ? found.suspects : found.culprits, alive);
  std::set<int> chosen;
  for (const int rank : at_fault | std::views::take(kMaxCulprits)) chosen.insert(rank);
  for (const std::set<int>* waiting : {&found.findings.front().waiting, &found.victims}) {
    const std::set<int> peers = diagnosis::ranks_not_in(diagnosis::ranks_in(*waiting, alive), at_fault);
    if (peers.empty()) continue;
    chosen.insert(*peers.begin());
    break;
  }
  return chosen;
}

}  // namespace

std::set<int> choose_core_ranks(const std::vector<DumpTarget>& sessions, const std::set<int>& wanted) {
  std::vector<const DumpTarget*> live;
  std::set<int> alive;
  std::set<std::filesystem::path> folders;
  for (const DumpTarget& each : sessions) {
    folders.insert(each.live_file.parent_path());
    if (each.outcome != DumpTarget::Outcome::answered) continue;
    live.push_back(&each);
    alive.insert(each.process.rank);
  }
  const std::vector<std::filesystem::path> inputs(folders.begin(), folders.end());
  bool is_one_job = false;
  std::set<int> chosen = wanted;
  readers::read_live_folders(inputs, [&] {
    model::Texts texts;
    const timeline::Timeline timeline = open_for_diagnosis(inputs, texts);
    is_one_job = are_of_one_job(live, timeline);
    if (is_one_job && wanted.empty())
      chosen = ranks_to_look_at(diagnosis::diagnose(timeline, {.finds_path = false}), alive);
  });
  if (!is_one_job) {
    writers::say("no GPU core dump is taken, since several jobs are running there; give `dump --core` process ids");
    return {};
  }
  if (chosen.empty())
    writers::say("no GPU core dump is taken, since no live rank is seen to hang; --core-ranks takes one anyway");
  return chosen;
}

}  // namespace warptape::launcher
