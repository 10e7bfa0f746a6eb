// Operations are unfinished, but nothing shows that the job has stopped. It may still be a hang, so the note names the
// wait that is nearest to a cause: the oldest that lacks an idle rank, or else the oldest.
#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {
namespace {

// A GPU may finish a collective after the last dump. Gloo has none, and leaves a call that has failed unfinished.
void note_unfinished_exit(const Facts& facts, Conclusions& conclusions) {
  for (const Wait& wait : facts.graph().waits) {
    const model::Call& call = wait.rank->history.call_of(*wait.entry);
    if (call.library != model::Library::gloo || call.is_p2p() || !wait.rank->process.end.is_normal()) continue;
    return conclusions.add_note(
        fmt::format("{} exited with {} unfinished", model::ranks_text(wait.waiting), facts.subject_of(wait).text()),
        "look in the job's output for an error that the script caught");
  }
}

}  // namespace

void under_way(const Facts& facts, Conclusions& conclusions) {
  const WaitGraph& graph = facts.graph();
  if (conclusions.has_stopped() || conclusions.has(Finding::Kind::unexplained) || graph.waits.empty()) return;
  const auto has_ended = [&](int rank) {
    return facts.evidence().ranks.at(rank).process.end.kind != model::ProcessEnd::Kind::unknown;
  };
  if (std::ranges::all_of(std::views::keys(graph.waits_of), has_ended)) return note_unfinished_exit(facts, conclusions);
  const Wait& wait = *std::ranges::max_element(graph.waits, {}, [&](const Wait& each) {
    return std::pair(!all_ranks_in(each.missing, graph.waits_of), each.age_ns);
  });
  const std::set<int> idle = ranks_not_in(wait.missing, graph.waits_of);
  constexpr int64_t kSecond = 1'000'000'000;
  std::string summary = facts.subject_of(wait).text() + " was under way";
  if (wait.age_ns >= kSecond) summary += fmt::format(" for {} s", wait.age_ns / kSecond);
  if (!idle.empty()) summary += ", and " + model::ranks_text(idle) + " had yet to make it";
  std::string advice = "if the job does stand still, dump it again";
  if (wait.would_timing_help()) advice += "; with TORCH_NCCL_ENABLE_TIMING=1 a dump says how long it has waited";
  conclusions.add_note(summary + "; a job that runs can look the same", std::move(advice));
}

}  // namespace warptape::diagnosis::rules
