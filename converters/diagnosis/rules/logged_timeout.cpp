// The logs show a timeout. The ranks that time out are usually the victims. A rank is at fault if it called something
// else than most did, or if it alone says that it never made the call.
#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {
namespace {

using model::LoggedCall;

/// These are numbered apart from the collectives, or differ between ranks in a correct program.
bool is_p2p(const LoggedCall& call) {
  return call.operation == "SEND" || call.operation.starts_with("RECV") || call.operation == "COALESCED";
}

Subject subject_of(const LoggedCall& call) {
  Subject subject;
  subject.name = call.operation;
  subject.group = call.group.name;
  subject.description = call.group.description;
  subject.sequence = call.sequence;
  return subject;
}

std::string text_of(const LoggedCall& call) {
  return call.group.name.empty() ? fmt::format("{} number {}", call.operation, call.sequence) : subject_of(call).text();
}

/// `calls` have one group and one number.
bool report_mismatch(const std::vector<const LoggedCall*>& calls, Conclusions& conclusions) {
  std::map<std::pair<std::string, uint64_t>, std::set<int>> callers;
  for (const LoggedCall* call : calls) {
    const bool has_one_size = call->operation == "ALLREDUCE" || call->operation == "BROADCAST";
    callers[{call->operation, has_one_size ? call->elements.value_or(0) : 0}].insert(call->rank);
  }
  if (callers.size() < 2) return false;
  const auto most = std::ranges::max_element(callers, {}, [](const auto& each) { return each.second.size(); });
  Subject subject = subject_of(*calls.front());
  subject.name = most->first.first;
  Finding finding{.kind = Finding::Kind::mismatch, .subject = subject, .differs_in = Difference::size};
  for (const auto& [call, ranks] : callers) {
    if (&ranks != &most->second) finding.culprits.insert(ranks.begin(), ranks.end());
    if (call.first != subject.name) finding.differs_in = Difference::operation;
    finding.summary +=
        fmt::format("{}{} called {}{}", finding.summary.empty() ? "" : ", and ", model::ranks_text(ranks), call.first,
                    call.second != 0 ? fmt::format(" of {} elements", call.second) : "");
  }
  if (finding.culprits.size() >= most->second.size()) finding.culprits.insert(most->second.begin(), most->second.end());
  conclusions.add(std::move(finding));
  return true;
}

bool report_mismatch(const model::JobLog& log, Conclusions& conclusions) {
  std::map<std::pair<uint64_t, std::string>, std::vector<const LoggedCall*>> collectives;
  for (const LoggedCall& call : log.calls) {
    if (call.has_timed_out && call.rank >= 0 && !call.group.name.empty() && !call.operation.empty() && !is_p2p(call))
      collectives[{call.sequence, call.group.name}].push_back(&call);
  }
  return std::ranges::any_of(std::views::values(collectives),
                             [&](const auto& calls) { return report_mismatch(calls, conclusions); });
}

/// The ranks that the logs name, and all below them.
std::set<int> known_ranks(const Evidence& evidence) {
  const model::JobLog& log = evidence.logs.joined;
  int last = -1;
  for (const LoggedCall& call : log.calls) last = std::max(last, call.rank);
  for (const model::LoggedProgress& progress : log.progress) last = std::max(last, progress.rank);
  for (const model::LoggedEnd& end : log.ends) last = std::max(last, end.rank);
  std::set<int> ranks = evidence.world;
  for (int rank = 0; rank <= std::min(last, 1 << 20); ++rank) ranks.insert(ranks.end(), rank);
  return ranks;
}

/// A rank that timed out in this run has a dump that has not completed the call, if it has a dump at all. Once PyTorch
/// has aborted the call, its entry may read completed, and only the group's counts show that it was not.
bool is_of_other_run(const Facts& facts, const LoggedCall& call) {
  if (!call.has_timed_out || is_p2p(call) || !facts.evidence().ranks.contains(call.rank)) return false;
  const auto is_in_call = [&](const Wait& wait) { return facts.is_same_call(wait, call); };
  const auto lacks_call = [&](const model::GroupStatus& status) {
    return std::cmp_less(status.completed, call.sequence) && std::cmp_less_equal(call.sequence, status.enqueued);
  };
  return std::ranges::none_of(facts.graph().waits, is_in_call) &&
         std::ranges::none_of(std::views::values(facts.evidence().ranks.at(call.rank).history.statuses), lacks_call);
}

}  // namespace

void logged_timeout(const Facts& facts, Conclusions& conclusions) {
  const model::JobLog& log = facts.evidence().logs.joined;
  const auto first = std::ranges::find(log.calls, true, &LoggedCall::has_timed_out);
  if (first == log.calls.end() || log.went_on ||
      std::ranges::any_of(log.calls, [&](const LoggedCall& each) { return is_of_other_run(facts, each); }) ||
      report_mismatch(log, conclusions))
    return;

  // Ranks report their progress only in the group of all ranks.
  const LoggedCall* call = nullptr;
  std::set<int> timed_out;
  for (const LoggedCall& each : log.calls) {
    if (!each.has_timed_out) continue;
    timed_out.insert(each.rank);
    if (each.group.is_world() && !is_p2p(each) && (call == nullptr || each.sequence < call->sequence)) call = &each;
  }
  const bool knows_ranks = timed_out.erase(-1) == 0;
  std::set<int> waiting = timed_out;
  std::set<int> behind;
  for (const auto& [rank, group, enqueued, completed] : log.progress) {
    if (call == nullptr || !group.is_world()) continue;
    if (std::cmp_greater_equal(enqueued, call->sequence)) {
      waiting.insert(rank);
    } else if (enqueued == completed) {
      behind.insert(rank);
    }
  }
  behind = ranks_not_in(behind, waiting);
  const std::set<int> others = ranks_not_in(known_ranks(facts.evidence()), waiting);

  // Of several ranks that are behind, some may wait for the others in a smaller group.
  if (call != nullptr && behind.size() == 1 && others == behind) {
    conclusions.add({.kind = Finding::Kind::never_arrived,
                     .culprits = behind,
                     .summary = model::ranks_text(behind) + " never arrived at " + text_of(*call),
                     .subject = subject_of(*call),
                     .waiting = waiting,
                     .advice = "to see where it stood, run the job under `warptape record --flight`"});
    return;
  }
  Finding finding{
      .kind = Finding::Kind::unexplained,
      .summary = fmt::format("{} timed out, first in {}, and the log does not show who was late",
                             timed_out.empty() ? "some ranks" : model::ranks_text(timed_out), text_of(*first)),
      .advice = "run the job under `warptape record --flight`, or give every rank's flight dump"};
  // If few ranks timed out in a smaller group, most of the others are not even its members.
  const bool are_others_few = others.size() < waiting.size() + (call != nullptr ? 1 : 0);
  if (knows_ranks) finding.suspects = are_others_few ? others : behind;
  conclusions.add(std::move(finding));
}

}  // namespace warptape::diagnosis::rules
