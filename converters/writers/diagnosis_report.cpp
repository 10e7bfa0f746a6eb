#include "writers/diagnosis_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "diagnosis/rank_sets.hpp"
#include "model/ranges.hpp"
#include "writers/open_scopes_text.hpp"
#include "writers/stacks_report.hpp"
#include "writers/table.hpp"
#include "writers/warps_report.hpp"

namespace warptape::writers {
namespace {

using diagnosis::Diagnosis;
using diagnosis::Finding;
using model::ranks_text;
using nlohmann::ordered_json;

constexpr size_t kMaxFindings = 8;
constexpr size_t kMaxDetails = 4;

std::map<std::string, std::set<int>> culprits_by_host(const Diagnosis& diagnosis) {
  std::map<std::string, std::set<int>> hosts;
  for (const int rank : diagnosis.culprits) {
    const auto own = diagnosis.evidence.ranks.find(rank);
    if (own != diagnosis.evidence.ranks.end() && !own->second.process.host.empty())
      hosts[own->second.process.host].insert(rank);
  }
  return hosts;
}

// A bug in the script would fail on any node, so a node is listed only if a finding points at it.
// Users paste the list into a shell, so names with special characters are left out. Slurm's node names have no domain.
std::string exclude_list(const Diagnosis& diagnosis) {
  std::set<int> on_bad_nodes;
  for (const Finding& finding : diagnosis.findings) {
    if (finding.blames_node) on_bad_nodes.insert(finding.culprits.begin(), finding.culprits.end());
  }
  std::set<std::string> nodes;
  for (const auto& [host, ranks] : culprits_by_host(diagnosis)) {
    if (!diagnosis::any_rank_in(ranks, on_bad_nodes)) continue;
    const auto is_plain = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
    };
    const std::string node = host.substr(0, host.find('.'));
    if (!node.empty() && std::ranges::all_of(node, is_plain)) nodes.insert(node);
  }
  return fmt::format("{}", fmt::join(nodes, ","));
}

std::string time_text(int64_t ns) { return duration_text(static_cast<double>(ns)); }

class Lines {
 public:
  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    text += printable(fmt::vformat(format, fmt::make_format_args(args...))) + '\n';
  }
  void indent(std::string_view lines) {
    for (size_t end = 0; (end = lines.find('\n')) != std::string_view::npos; lines.remove_prefix(end + 1))
      text.append("    ").append(lines.substr(0, end + 1));
  }

  std::string text;
};

void add_finding(Lines& lines, const Finding& finding, RuleNames rule_names) {
  const auto figure = [&](const char* key) { return finding.figures.contains(key) ? finding.figures.at(key) : 0; };
  lines.add("{}", finding.summary);
  if (finding.kind == Finding::Kind::mismatch && finding.subject && finding.cycle.empty())
    lines.add("    in {}{}", finding.subject->text(),
              figure("times") > 1 ? fmt::format(", and {} later", figure("times") - 1) : "");
  if (finding.kind == Finding::Kind::straggler)
    lines.add("    by {} on average and {} at worst, which cost the others {}", time_text(figure("late_ns")),
              time_text(figure("worst_ns")), time_text(figure("cost_ns")));
  for (const diagnosis::WaitEdge& edge : finding.cycle | std::views::take(2 * kMaxDetails))
    lines.add("    {} -> {}: {}", ranks_text(edge.waiting), ranks_text(edge.awaited), edge.subject.text());
  if (finding.cycle.size() > 2 * kMaxDetails)
    lines.add("    and {} more steps", finding.cycle.size() - 2 * kMaxDetails);
  if (finding.cycle.empty() && !finding.waiting.empty())
    lines.add("    waiting there: {}{}", ranks_text(finding.waiting),
              figure("waited_ns") != 0 ? ", for " + time_text(figure("waited_ns")) : "");
  if (finding.subject && finding.end) {
    // A killed rank may have made more calls than it could save.
    const bool was_killed = finding.end->kind == model::ProcessEnd::Kind::killed;
    lines.add("    last {}call: {}", was_killed ? "saved " : "", finding.subject->text());
  }
  if (finding.subject && !finding.subject->stack.empty()) lines.add("    called from {}", finding.subject->line());
  if (finding.last_call)
    lines.add("    last call: {}{}", finding.last_call->text(),
              finding.last_call->stack.empty() ? "" : ", from " + finding.last_call->line());
  for (const auto& [rank, name, open_ns] : finding.kernels | std::views::take(kMaxDetails))
    lines.add("    rank {}'s GPU is still in {}, for at least {}", rank, name, time_text(open_ns));
  lines.indent(channels_text(finding.channels, kMaxDetails));
  lines.indent(proxy_operations_text(finding.proxy_operations, kMaxDetails));
  if (!finding.advice.empty()) lines.add("    next: {}", finding.advice);
  if (rule_names == RuleNames::shown) lines.add("    rule: {}", finding.rule);
}

void add_path(Lines& lines, const diagnosis::CriticalPath& path) {
  lines.add("critical path of {}: {} of late arrival, {} of waiting, {} of work", path.subject.text(),
            time_text(path.late_arrival_ns), time_text(path.waiting_ns), time_text(path.working_ns));
  std::map<std::tuple<int, std::string, std::string>, int64_t> totals;
  for (const auto& [rank, name, source, ns] : path.steps) totals[{rank, name, source}] += ns;
  std::multimap<int64_t, std::string, std::greater<>> longest;
  for (const auto& [key, ns] : totals) {
    const auto& [rank, name, source] = key;
    longest.emplace(ns, fmt::format("rank {}: {}{}", rank, name, source.empty() ? "" : "  at " + source));
  }
  for (const auto& [ns, text] : longest | std::views::take(kMaxDetails))
    lines.add("    {:>8}  {}", time_text(ns), text);
}

void add_hosts(Lines& lines, const Diagnosis& diagnosis) {
  const auto hosts = culprits_by_host(diagnosis);
  for (const auto& [host, ranks] : hosts | std::views::take(kMaxFindings)) {
    std::set<std::string> gpus;
    for (const int rank : ranks) gpus.merge(std::set(diagnosis.evidence.ranks.at(rank).process.gpus));
    lines.add("{} ran on {}{}{}", ranks_text(ranks), host, gpus.empty() ? "" : ", ", fmt::join(gpus, ", "));
  }
  if (const std::string nodes = exclude_list(diagnosis); !nodes.empty())
    lines.add("to leave out in Slurm: --exclude={}", nodes);
}

ordered_json subject_json(const diagnosis::Subject& subject) {
  return {{"name", subject.name},
          {"group", subject.group},
          {"group_description", subject.description},
          {"sequence", subject.sequence ? ordered_json(*subject.sequence) : ordered_json()},
          {"line", subject.line()},
          {"stack", frames_json(subject.stack)}};
}

ordered_json finding_json(const Finding& finding) {
  ordered_json item = {{"kind", diagnosis::kFindingNames.at(static_cast<size_t>(finding.kind))},
                       {"rule", finding.rule},
                       {"culprits", finding.culprits},
                       {"summary", finding.summary},
                       {"waiting", finding.waiting}};
  if (finding.subject) item["collective"] = subject_json(*finding.subject);
  if (finding.end) item["end"] = json_of(*finding.end);
  if (finding.last_call) item["last_call"] = subject_json(*finding.last_call);
  if (finding.differs_in) item["differs_in"] = diagnosis::kDifferenceNames.at(static_cast<size_t>(*finding.differs_in));
  for (const auto& [key, figure] : finding.figures) item[key] = figure;
  for (const auto& [waiting, awaited, subject] : finding.cycle)
    item["cycle"].push_back({{"waiting", waiting}, {"awaited", awaited}, {"collective", subject_json(subject)}});
  for (const auto& [rank, name, open_ns] : finding.kernels)
    item["kernels"].push_back({{"rank", rank}, {"name", name}, {"open_ns", open_ns}});
  for (const auto& channel : finding.channels) item["channels"].push_back(json_of(channel));
  for (const auto& operation : finding.proxy_operations) item["proxy_operations"].push_back(json_of(operation));
  if (!finding.advice.empty()) item["advice"] = finding.advice;
  return item;
}

}  // namespace

std::string diagnosis_text(const Diagnosis& diagnosis, RuleNames rule_names) {
  Lines lines;
  const std::string_view verdict = diagnosis::kVerdictNames.at(static_cast<size_t>(diagnosis.verdict));
  const size_t ranks = diagnosis.evidence.world.size();
  if (diagnosis.verdict == diagnosis::Verdict::healthy) {
    lines.add("{}: no sign of a hang, a mismatch or a straggler in {} rank{}", verdict, ranks, ranks == 1 ? "" : "s");
  } else if (diagnosis.culprits.empty()) {
    lines.add("{}: no rank can be named", verdict);
  } else {
    // A log does not say how many ranks there are.
    const bool knows_size = diagnosis::all_ranks_in(diagnosis.culprits, diagnosis.evidence.world);
    lines.add("{}: {}{}", verdict, ranks_text(diagnosis.culprits), knows_size ? fmt::format(" of {}", ranks) : "");
  }
  const auto notes = std::ranges::find(diagnosis.findings, Finding::Kind::note, &Finding::kind);
  const std::span<const Finding> faults(diagnosis.findings.begin(), notes);
  for (const Finding& finding : faults | std::views::take(kMaxFindings)) {
    lines.add("");
    add_finding(lines, finding, rule_names);
  }
  const size_t end_of_faults = (lines.text += '\n').size();
  if (faults.size() > kMaxFindings) lines.add("and {} more findings; --json lists all", faults.size() - kMaxFindings);
  lines.text += warps_text(diagnosis.evidence.warps, kMaxDetails);
  for (const diagnosis::StackGroup& group : diagnosis.stacks | std::views::take(kMaxDetails)) {
    lines.add("{}", stack_group_text(group));
    if (const std::string native = native_stack_text(group); !native.empty()) lines.add("    native: {}", native);
  }
  if (diagnosis.stacks.size() > kMaxDetails)
    lines.add("and {} more stacks; --json lists all", diagnosis.stacks.size() - kMaxDetails);
  if (!diagnosis.suspects.empty()) lines.add("look here first: {}", ranks_text(diagnosis.suspects));
  if (diagnosis.critical_path) add_path(lines, *diagnosis.critical_path);
  if (!diagnosis.culprits.empty() && !diagnosis.victims.empty())
    lines.add("only waiting, and not at fault: {}", ranks_text(diagnosis.victims));
  add_hosts(lines, diagnosis);
  for (const Finding& note : std::span(notes, diagnosis.findings.end())) add_finding(lines, note, rule_names);
  if (lines.text.size() == end_of_faults) lines.text.pop_back();
  return lines.text;
}

ordered_json diagnosis_json(const Diagnosis& diagnosis) {
  const diagnosis::Evidence& evidence = diagnosis.evidence;
  ordered_json whole = {{"verdict", diagnosis::kVerdictNames.at(static_cast<size_t>(diagnosis.verdict))},
                        {"culprits", diagnosis.culprits},
                        {"findings", ordered_json::array()},
                        {"victims", diagnosis.victims},
                        {"suspects", diagnosis.suspects},
                        {"stacks", ordered_json::array()},
                        {"warp_groups", json_of(evidence.warps)},
                        {"job", evidence.job},
                        {"attempt", evidence.attempt},
                        {"ranks", evidence.world.size()},
                        {"ranks_with_evidence", evidence.ranks.size()},
                        {"hosts", ordered_json::array()},
                        {"slurm_exclude", exclude_list(diagnosis)},
                        {"problems", diagnosis.problems.by_name()}};
  for (const Finding& finding : diagnosis.findings) whole["findings"].push_back(finding_json(finding));
  for (const diagnosis::StackGroup& group : diagnosis.stacks) whole["stacks"].push_back(json_of(group));
  for (const auto& [host, ranks] : culprits_by_host(diagnosis)) {
    for (const int rank : ranks)
      whole["hosts"].push_back({{"rank", rank}, {"host", host}, {"gpus", evidence.ranks.at(rank).process.gpus}});
  }
  if (const auto& path = diagnosis.critical_path) {
    ordered_json& item = whole["critical_path"] = {{"collective", subject_json(path->subject)},
                                                   {"late_arrival_ns", path->late_arrival_ns},
                                                   {"waiting_ns", path->waiting_ns},
                                                   {"working_ns", path->working_ns},
                                                   {"steps", ordered_json::array()}};
    for (const auto& [rank, name, source, ns] : path->steps)
      item["steps"].push_back({{"rank", rank}, {"name", name}, {"source", source}, {"ns", ns}});
  }
  return whole;
}

}  // namespace warptape::writers
