#include "writers/report/findings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "model/ranges.hpp"
#include "writers/table.hpp"

namespace warptape::writers {
namespace {

using analysis::KernelReport;
using analysis::RankReport;
using analysis::RoleReport;
using ReportFindings = std::vector<ReportFinding>;

/// A smaller share of some time is not worth a finding.
constexpr double kMinShare = 0.1;
/// Findings name no more kernels or ranks than this. The tables have all.
constexpr size_t kMaxNamed = 5;

void add_limits(const analysis::Report& report, ReportFindings& findings) {
  const analysis::CollectiveReport& collectives = report.collectives;
  if (!collectives.unfinished_ranks.empty()) {
    findings.push_back(
        {"unfinished", fmt::format("collectives had not ended on {}, and are left out; if the job hung or "
                                   "died, `warptape diagnose` names the rank at fault",
                                   model::ranks_text(collectives.unfinished_ranks))});
  }
  for (const KernelReport& kernel : report.kernels) {
    if (kernel.is_partial) {
      findings.push_back(
          {"partial", fmt::format("{}: events were lost, so its figures are partial and may be biased", kernel.name)});
    }
    if (kernel.launches_unfinished != 0) {
      findings.push_back(
          {"unfinished",
           fmt::format("{}: launches that had not ended are left out: {}; `warptape scopes` shows where they stand",
                       kernel.name, kernel.launches_unfinished)});
    }
  }
  if (std::ranges::any_of(report.ranks, &RankReport::is_partial))
    findings.push_back(
        {"partial", "some kernels or copies are missing or had not ended, so the ranks' figures are partial"});
  if (collectives.unmeasured != 0) {
    findings.push_back({"partial", fmt::format("{} of {} collectives do not show who waited, because a length is "
                                               "unknown or the ranks' parts cannot be matched",
                                               collectives.unmeasured, collectives.unmeasured + collectives.matched)});
  } else if (collectives.waits.is_partial && collectives.unfinished_ranks.empty()) {
    findings.push_back(
        {"partial", "the waits in collectives do not cover all ranks, so a missing rank may have been the last"});
  }
}

void add_sm_findings(const KernelReport& kernel, const analysis::SmUse& use, ReportFindings& findings) {
  const char* const launch = use.launches == 1 ? "the launch" : "a launch, on average";
  if (use.unused_sms >= kMinShare * use.sms) {
    findings.push_back({"unused_sms", fmt::format("{}: {:.3g} of {} have no channel during {}", kernel.name,
                                                  use.unused_sms, sms_text(use.sms), launch)});
  }
  if (use.tail_share * use.tail_idle_sms >= kMinShare / 2 * use.sms) {
    findings.push_back({"tail", fmt::format("{}: {:.3g} of {} are idle for the last {} of {}", kernel.name,
                                            use.tail_idle_sms + use.unused_sms, sms_text(use.sms),
                                            percent_text(use.tail_share), launch)});
  }
}

// A role that the others wait for has little to wait for itself. A role with no wait scope shows nothing either way.
void add_role_findings(const KernelReport& kernel, ReportFindings& findings) {
  std::vector<std::pair<double, const RoleReport*>> waiting;
  for (const RoleReport& role : kernel.roles) {
    const auto longest = std::ranges::find(role.scopes, true, &analysis::ScopeTime::is_wait);
    if (longest == role.scopes.end()) continue;
    waiting.emplace_back(role.waiting_share(), &role);
    if (role.waiting_share() < kMinShare) continue;
    findings.push_back({"waiting", fmt::format("{}: {} waits for {} of its time, most of all in '{}' ({})", kernel.name,
                                               role.role.string().empty() ? "a channel" : role.role.string(),
                                               percent_text(role.waiting_share()), longest->name.string(),
                                               percent_text(role.share_of(longest->self_ns)))});
  }
  std::ranges::sort(waiting);
  if (waiting.size() < 2 || waiting[1].first - waiting[0].first < 2 * kMinShare) return;
  findings.push_back(
      {"bottleneck",
       fmt::format("{}: {} is the likely bottleneck; it waits for {} of its time, and the others for {} or more",
                   kernel.name, role_text(waiting[0].second->role), percent_text(waiting[0].first),
                   percent_text(waiting[1].first))});
}

void add_kernel_findings(const KernelReport& kernel, ReportFindings& findings) {
  constexpr double kMinRatio = 1.25;
  const auto stands_out = [](int64_t ns, const analysis::Spread& spread) {
    return static_cast<double>(ns) > kMinRatio * static_cast<double>(spread.p50_ns);
  };
  if (kernel.sm_use) add_sm_findings(kernel, *kernel.sm_use, findings);
  add_role_findings(kernel, findings);
  const analysis::Spread& launches = kernel.launch_lengths;
  if (stands_out(launches.p99_ns, launches))
    findings.push_back({"uneven_launches", kernel.name + ": its launches differ in length: " +
                                               spread_text(launches, "launch", "launches")});
  // Among thousands of short blocks some are always slow, and that delays nothing.
  if (const std::optional<analysis::SlowestBlock>& block = kernel.slowest_block;
      block && stands_out(block->ns, kernel.block_lengths) &&
      static_cast<double>(block->ns - kernel.block_lengths.p50_ns) > kMinShare * launches.mean_ns)
    findings.push_back({"slow_block", kernel.name + ": " + slowest_block_text(kernel, *block)});
}

void add_rank_finding(const std::vector<RankReport>& ranks, const std::function<int64_t(const RankReport&)>& part,
                      const ReportFinding& wording, ReportFindings& findings) {
  const auto share_of = [&](const RankReport& rank) {
    return static_cast<double>(part(rank)) / static_cast<double>(std::max<int64_t>(rank.total_ns, 1));
  };
  if (ranks.empty()) return;
  const auto [least, most] = std::ranges::minmax(ranks, {}, share_of);
  if (share_of(most) < kMinShare) return;
  const std::string largest = percent_text(share_of(most));
  const std::string smallest = percent_text(share_of(least));
  const bool is_even = ranks.size() > 1 && largest == smallest;
  std::string text = fmt::format("{} for {} of the time on {}", wording.text, largest,
                                 is_even ? "each rank" : fmt::format("rank {}", most.rank));
  if (largest != smallest) text += fmt::format(", and least on rank {}, for {}", least.rank, smallest);
  findings.push_back({wording.kind, std::move(text)});
}

// Some rank is always last. It is named only if it is waited for far more than the next.
void add_wait_finding(const analysis::CollectiveReport& collectives, ReportFindings& findings) {
  std::vector<std::pair<double, int>> causes;
  double total_ns = 0;
  for (const auto& [rank, ns] : collectives.waits.caused_ns()) {
    causes.emplace_back(ns, rank);
    total_ns += ns;
  }
  if (total_ns <= kMinShare * collectives.matched_ns) return;
  std::ranges::sort(causes, std::greater());
  const bool stands_out = causes.size() == 1 || causes[0].first > 2 * causes[1].first;
  findings.push_back(
      {"collective_waits",
       fmt::format("{} of the time in {} is spent waiting for the last rank; {}",
                   percent_text(total_ns / collectives.matched_ns),
                   collectives.unfinished_ranks.empty() ? "collectives" : "the collectives that had ended",
                   stands_out ? fmt::format("rank {} causes {} of that", causes[0].second,
                                            percent_text(causes[0].first / total_ns))
                              : "no single rank stands out")});
}

// Waits pass from rank to rank. They begin at one that is waited for, and hardly waits itself.
void add_peer_finding(const analysis::WaitMatrix& waits, ReportFindings& findings) {
  std::map<int, double> own_ns;
  for (const auto& [ranks, ns] : waits.pairs()) own_ns[ranks.first] += ns;
  double longest_ns = 0;
  for (const auto& [rank, ns] : waits.caused_ns()) longest_ns = std::max(longest_ns, ns);
  size_t named = 0;
  for (const auto& [rank, ns] : waits.caused_ns()) {
    const auto own = own_ns.find(rank);
    if (ns <= longest_ns / 2 || own == own_ns.end() || own->second > ns / 4 || ++named > kMaxNamed) continue;
    findings.push_back({"peer_waits", fmt::format("kernels wait {} for rank {}, which itself waits only {}",
                                                  duration_text(ns), rank, duration_text(own->second))});
  }
}

}  // namespace

std::string percent_text(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string sms_text(double mean) {
  const std::string count = fmt::format("{:.3g}", mean);
  return count + (count == "1" ? " SM" : " SMs");
}

std::string role_text(model::Text role) { return role.string().empty() ? "(no role)" : role.string(); }

std::string spread_text(const analysis::Spread& spread, std::string_view one, std::string_view many) {
  const auto text = [](int64_t ns) { return duration_text(static_cast<double>(ns)); };
  if (spread.count == 1) return fmt::format("1 {} of {}", one, text(spread.p50_ns));
  return fmt::format("{} {} of {} to {}, median {}", spread.count, many, text(spread.min_ns), text(spread.max_ns),
                     text(spread.p50_ns));
}

std::string slowest_block_text(const KernelReport& kernel, const analysis::SlowestBlock& block) {
  const auto [x, y, z] = block.block;
  std::string text = fmt::format("the slowest block, {} (rank {}, launch {}, SM {}), takes {} against a median of {}",
                                 y + z == 0 ? std::to_string(x) : fmt::format("{},{},{}", x, y, z), block.rank,
                                 block.place.launch, block.place.sm, duration_text(static_cast<double>(block.ns)),
                                 duration_text(static_cast<double>(kernel.block_lengths.p50_ns)));
  const auto& [scope, extra_ns, count, mean_count] = block.cause;
  if (extra_ns < 1) return text;
  text += fmt::format("; its {} spends {} more than the mean {}",
                      block.place.role.string().empty() ? "longest channel" : block.place.role.string(),
                      duration_text(extra_ns), scope ? "in '" + scope->string() + "'" : "outside any scope");
  if (static_cast<double>(count) > 1.2 * mean_count)
    text += fmt::format(", which it enters {} against a mean of {:.1f}",
                        count == 1 ? "once" : fmt::format("{} times", count), mean_count);
  return text;
}

std::vector<ReportFinding> findings_of(const analysis::Report& report) {
  ReportFindings findings;
  add_limits(report, findings);
  add_wait_finding(report.collectives, findings);
  add_peer_finding(report.collectives.peer_waits, findings);
  add_rank_finding(report.ranks, &RankReport::exposed_communication_ns,
                   {"exposed_communication", "communication runs with no compute beside it"}, findings);
  add_rank_finding(report.ranks, &RankReport::memory_ns, {"memory", "only copies and fills run"}, findings);
  add_rank_finding(report.ranks, &RankReport::idle_ns, {"idle", "the GPU is idle"}, findings);
  for (const KernelReport& kernel : report.kernels | std::views::take(kMaxNamed)) add_kernel_findings(kernel, findings);
  return findings;
}

}  // namespace warptape::writers
