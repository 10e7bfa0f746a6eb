#include "diagnosis/diagnosis.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "diagnosis/device_waits.hpp"
#include "diagnosis/rule_table.hpp"

namespace warptape::diagnosis {
namespace {

bool should_run(const Rule& rule, const Facts& facts, const Conclusions& conclusions) {
  switch (rule.runs) {
    case Runs::if_evidence_suffices: return !conclusions.has(Finding::Kind::too_little_evidence);
    case Runs::if_no_crash:
      return !conclusions.has(Finding::Kind::too_little_evidence) && !conclusions.has(Finding::Kind::crashed);
    case Runs::if_no_fault: return !conclusions.has_fault();
    case Runs::if_nothing_found: return conclusions.has_only_notes();
    case Runs::if_job_ran_on: return conclusions.has_only_notes() && !facts.stop().is_certain;
    case Runs::always: break;
  }
  return true;
}

/// Shows where the culprits stand, or else the waiting ranks. Kernels come before host threads, and work before waits.
/// If the culprits have no open proxy operation, those of the waiting ranks show what they lack.
void attach_open_scopes(Finding& finding, const analysis::OpenScopes& open) {
  const std::set<int>& ranks = finding.culprits.empty() ? finding.waiting : finding.culprits;
  const bool wants_all = ranks.empty();
  std::ranges::copy_if(open.channels, std::back_inserter(finding.channels), [&](const analysis::OpenChannel& channel) {
    return (wants_all || ranks.contains(channel.rank)) && !channel.scopes.empty();
  });
  std::ranges::stable_sort(finding.channels, {}, [](const analysis::OpenChannel& channel) {
    return std::pair(channel.kernel.empty(), channel.scopes.back().is_wait);
  });
  std::ranges::copy_if(open.kernels, std::back_inserter(finding.kernels),
                       [&](const analysis::RunningKernel& kernel) { return finding.culprits.contains(kernel.rank); });
  for (const std::set<int>* some : {&ranks, &std::as_const(finding.waiting)}) {
    if (!finding.proxy_operations.empty()) break;
    std::ranges::copy_if(open.proxy_operations, std::back_inserter(finding.proxy_operations),
                         [&](const analysis::OpenProxyOperation& operation) { return some->contains(operation.rank); });
  }
}

std::vector<WaitEdge> edges_of(const Facts& facts) {
  std::vector<WaitEdge> edges;
  for (const Wait& wait : facts.graph().waits) {
    WaitEdge& edge = edges.emplace_back(WaitEdge{wait.waiting, wait.missing, facts.subject_of(wait)});
    edge.awaited.insert(wait.absent.begin(), wait.absent.end());
  }
  return edges;
}

EventQueries queries_for(const timeline::Timeline& timeline, Evidence& evidence) {
  return {.find_open_scopes = [&] { return analysis::find_open_scopes(timeline, evidence.captures); },
          .measure_device_waits = [&] { return measure_device_waits(timeline, evidence); }};
}

}  // namespace

Judgement apply_rules(const Facts& facts) {
  Conclusions conclusions(facts);
  for (const Rule& rule : kRules) {
    if (!should_run(rule, facts, conclusions)) continue;
    conclusions.begin_rule(rule.name);
    rule.apply(facts, conclusions);
  }
  Judgement judgement{.culprits = conclusions.culprits(), .victims = conclusions.victims()};
  if (conclusions.has_stopped()) judgement.waits = edges_of(facts);
  judgement.findings = std::move(conclusions).take_findings();
  std::ranges::stable_sort(judgement.findings, {}, &Finding::verdict);
  if (!judgement.findings.empty()) judgement.verdict = judgement.findings.front().verdict();
  if (judgement.verdict != Verdict::healthy && judgement.verdict != Verdict::straggler) {
    judgement.stacks = group_stacks(facts.evidence());
    std::ranges::stable_partition(
        judgement.stacks, [&](const StackGroup& group) { return any_rank_in(group.ranks, judgement.culprits); });
  }
  for (Finding& finding : judgement.findings) {
    if (judgement.verdict == Verdict::inconclusive)
      judgement.suspects.insert(finding.suspects.begin(), finding.suspects.end());
    if (finding.verdict() <= Verdict::hang || finding.kind == Finding::Kind::unexplained)
      attach_open_scopes(finding, facts.open_scopes());
  }
  return judgement;
}

Diagnosis diagnose(const timeline::Timeline& timeline, const DiagnosisOptions& options) {
  Evidence evidence = gather_evidence(timeline, options.attempt);
  EventQueries queries = queries_for(timeline, evidence);
  queries.judge_attempt = [&](int attempt) {
    Evidence earlier = gather_evidence(timeline, attempt);
    std::vector<Finding> findings = apply_rules(Facts(earlier, queries_for(timeline, earlier))).findings;
    return findings.empty() ? std::nullopt : std::optional(std::move(findings.front()));
  };
  const Facts facts(evidence, std::move(queries));
  Diagnosis diagnosis{apply_rules(facts)};
  const Finding* const first = diagnosis.findings.empty() ? nullptr : &diagnosis.findings.front();
  if (first == nullptr || first->kind != Finding::Kind::too_little_evidence) {
    const Lateness& lateness = facts.lateness_at_hand();
    diagnosis.lateness_ns = lateness.by_rank();
    if (lateness.has_device_waits && options.finds_path)
      diagnosis.critical_path =
          find_critical_path(timeline, evidence, first != nullptr ? first->subject : std::nullopt);
  }
  diagnosis.evidence = std::move(evidence);
  diagnosis.problems = timeline.problems();
  return diagnosis;
}

}  // namespace warptape::diagnosis
