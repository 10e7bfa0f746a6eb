#include "writers/report/tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "writers/json_text.hpp"
#include "writers/report/findings.hpp"

namespace warptape::writers {

Table scope_table(const analysis::RoleReport& role) {
  using enum Table::Unit;
  Table table{{{"name", "scope", text},
               {"share", "share", share},
               {"self_ns", "self", nanoseconds},
               {"count", "count", count},
               {"wait", "kind", flag}},
              {}};
  for (const analysis::ScopeTime& scope : role.scopes)
    table.rows.push_back(
        {scope.name.string(), role.share_of(scope.self_ns), whole_ns(scope.self_ns), scope.count, scope.is_wait});
  return table;
}

Table rank_table(const std::vector<analysis::RankReport>& ranks) {
  using enum Table::Unit;
  Table table{{{"rank", "rank", count},
               {"total_ns", "total", nanoseconds},
               {"compute_ns", "compute", nanoseconds},
               {"communication_ns", "communication", nanoseconds},
               {"exposed_communication_ns", "exposed", nanoseconds},
               {"memory_ns", "memory", nanoseconds},
               {"idle_ns", "idle", nanoseconds},
               {"partial", "loss", flag}},
              {}};
  for (const analysis::RankReport& rank : ranks) {
    table.rows.push_back({rank.rank, rank.total_ns, rank.compute_ns, rank.communication_ns,
                          rank.exposed_communication_ns, rank.memory_ns(), rank.idle_ns, rank.is_partial});
  }
  return table;
}

Table size_table(const std::vector<analysis::SizeClass>& sizes) {
  using enum Table::Unit;
  Table table{{{"name", "collective", text},
               {"min_bytes", "", count},
               {"size", "size from", text},
               {"count", "count", count},
               {"mean_ns", "mean", nanoseconds},
               {"algorithm_bandwidth_gb_s", "GB/s", rate},
               {"bus_bandwidth_gb_s", "bus GB/s", rate}},
              {}};
  for (const analysis::SizeClass& each : sizes) {
    const auto rate_of = [&](double bytes) {
      return value_or_null(bytes > 0 && each.ns > 0, bytes / std::max(each.ns, 1.0));
    };
    table.rows.push_back({each.name, each.min_bytes, bytes_text(each.min_bytes), each.count,
                          each.ns / static_cast<double>(each.count), rate_of(each.bytes), rate_of(each.bus_bytes)});
  }
  return table;
}

std::vector<std::string> kernel_facts(const analysis::KernelReport& kernel) {
  if (!kernel.slowest_block) return {"no launch had ended"};
  std::vector<std::string> lines = {spread_text(kernel.launch_lengths, "launch", "launches"),
                                    spread_text(kernel.block_lengths, "block", "blocks")};
  if (kernel.launches_skipped != 0) lines[0] += fmt::format("; {} more skipped", kernel.launches_skipped);
  if (const std::optional<analysis::SmUse>& use = kernel.sm_use) {
    lines.push_back(fmt::format("{}, busy for {} of the time", sms_text(use->sms), percent_text(use->busy_share)));
  } else {
    lines.emplace_back("the use of the SMs is unknown, because a launch may lack blocks, or be several replays");
  }
  if (kernel.block_lengths.count > 1) lines.push_back(slowest_block_text(kernel, *kernel.slowest_block));
  return lines;
}

std::string role_heading(const analysis::RoleReport& role) {
  return fmt::format("{}: {} channel{}, waiting {}, working {} ({} outside any scope)", role_text(role.role),
                     role.channels, role.channels == 1 ? "" : "s", percent_text(role.waiting_share()),
                     percent_text(1 - role.waiting_share()), percent_text(role.unscoped_share()));
}

std::string bytes_text(uint64_t power_of_two) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const auto steps = static_cast<size_t>(std::countr_zero(power_of_two) / 10);
  return fmt::format("{} {}", power_of_two >> 10 * steps, kUnits.at(steps));
}

WaitExcerpt::WaitExcerpt(const analysis::WaitMatrix& matrix, size_t max_ranks) {
  std::map<int, double> weights = matrix.caused_ns();
  for (const auto& [pair, own_ns] : matrix.pairs()) weights[pair.first] += own_ns;
  for (const auto& [rank, weight] : weights) ranks.push_back(rank);
  if (ranks.size() > max_ranks) {
    remark = fmt::format(" (the {} of {} ranks that matter most)", max_ranks, ranks.size());
    std::ranges::stable_sort(ranks, {}, [&](int rank) { return -weights[rank]; });
    ranks.resize(max_ranks);
    std::ranges::sort(ranks);
  }
  if (matrix.is_partial) remark += " (partial)";
  for (const int waiting : ranks) {
    std::vector<double>& row = ns.emplace_back();
    for (const int awaited : ranks) {
      const auto found = matrix.pairs().find({waiting, awaited});
      row.push_back(found != matrix.pairs().end() ? found->second : 0);
    }
  }
}

}  // namespace warptape::writers
