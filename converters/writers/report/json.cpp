#include "writers/json_text.hpp"
#include "writers/report/findings.hpp"
#include "writers/report/forms.hpp"
#include "writers/report/tables.hpp"

namespace warptape::writers {
namespace {

using nlohmann::ordered_json;

ordered_json spread_json(const analysis::Spread& spread) {
  if (spread.count == 0) return {};
  return {{"count", spread.count},   {"mean_ns", spread.mean_ns}, {"min_ns", spread.min_ns},
          {"p50_ns", spread.p50_ns}, {"p99_ns", spread.p99_ns},   {"max_ns", spread.max_ns}};
}

ordered_json block_json(const analysis::SlowestBlock& block) {
  const auto& [scope, extra_ns, count, mean_count] = block.cause;
  return {{"rank", block.rank},
          {"launch", block.place.launch},
          {"block", block.block},
          {"sm", block.place.sm},
          {"role", block.place.role.string()},
          {"duration_ns", block.ns},
          {"scope", scope ? ordered_json(scope->string()) : ordered_json()},
          {"extra_ns", whole_ns(extra_ns)},
          {"count", count},
          {"mean_count", mean_count}};
}

ordered_json kernel_json(const analysis::KernelReport& kernel) {
  auto roles = ordered_json::array();
  for (const analysis::RoleReport& role : kernel.roles) {
    roles.push_back({{"role", role.role.string()},
                     {"channels", role.channels},
                     {"time_ns", whole_ns(role.time_ns)},
                     {"waiting_share", role.waiting_share()},
                     {"working_share", 1 - role.waiting_share()},
                     {"unscoped_share", role.unscoped_share()},
                     {"scopes", scope_table(role).json()}});
  }
  const analysis::SmUse use = kernel.sm_use.value_or(analysis::SmUse());
  const auto of_sms = [&](double value) { return value_or_null(kernel.sm_use.has_value(), value); };
  return {{"name", kernel.name},
          {"launches", kernel.launches},
          {"launches_skipped", kernel.launches_skipped},
          {"launches_unfinished", kernel.launches_unfinished},
          {"partial", kernel.is_partial},
          {"sms", of_sms(use.sms)},
          {"unused_sms", of_sms(use.unused_sms)},
          {"sm_busy_share", of_sms(use.busy_share)},
          {"tail_idle_sms", of_sms(use.tail_idle_sms + use.unused_sms)},
          {"tail_share", of_sms(use.tail_share)},
          {"launch_lengths", spread_json(kernel.launch_lengths)},
          {"block_lengths", spread_json(kernel.block_lengths)},
          {"slowest_block", kernel.slowest_block ? block_json(*kernel.slowest_block) : ordered_json()},
          {"roles", std::move(roles)}};
}

ordered_json waits_json(const analysis::WaitMatrix& matrix) {
  auto pairs = ordered_json::array();
  for (const auto& [ranks, ns] : matrix.pairs())
    pairs.push_back({{"rank", ranks.first}, {"for_rank", ranks.second}, {"waiting_ns", whole_ns(ns)}});
  return pairs;
}

}  // namespace

ordered_json report_json(const analysis::Report& report) {
  auto findings = ordered_json::array();
  for (const auto& [kind, text] : findings_of(report)) findings.push_back({{"kind", kind}, {"text", text}});
  auto kernels = ordered_json::array();
  for (const analysis::KernelReport& kernel : report.kernels) kernels.push_back(kernel_json(kernel));
  const analysis::CollectiveReport& collectives = report.collectives;
  return {{"findings", std::move(findings)},
          {"kernels", std::move(kernels)},
          {"ranks", rank_table(report.ranks).json()},
          {"collectives",
           {{"matched", collectives.matched},
            {"unmeasured", collectives.unmeasured},
            {"unfinished_ranks", collectives.unfinished_ranks},
            {"partial", collectives.waits.is_partial || collectives.peer_waits.is_partial},
            {"waits", waits_json(collectives.waits)},
            {"peer_waits", waits_json(collectives.peer_waits)},
            {"sizes", size_table(collectives.sizes).json()}}},
          {"problems", report.problems.by_name()}};
}

}  // namespace warptape::writers
