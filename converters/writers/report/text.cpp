#include <fmt/format.h>

#include <algorithm>

#include "writers/json_text.hpp"
#include "writers/report/findings.hpp"
#include "writers/report/forms.hpp"
#include "writers/report/tables.hpp"

namespace warptape::writers {
namespace {

std::string indented_table(const Table& table, size_t spaces) {
  std::string text;
  bool begins_line = true;
  for (const char letter : table.text()) {
    text.append(begins_line ? spaces : 0, ' ') += letter;
    begins_line = letter == '\n';
  }
  return text;
}

std::string waits_text(std::string_view heading, const analysis::WaitMatrix& matrix) {
  constexpr size_t kMaxRanks = 8;
  if (matrix.pairs().empty()) return "";
  const WaitExcerpt excerpt(matrix, kMaxRanks);
  Table table{{{"", "rank", Table::Unit::count}}, {}};
  for (size_t row = 0; row < excerpt.ranks.size(); ++row) {
    table.columns.push_back({"", fmt::format("for {}", excerpt.ranks[row]), Table::Unit::nanoseconds});
    // A filter may have left out this rank's waits.
    if (std::ranges::max(excerpt.ns[row]) <= 0) continue;
    table.rows.push_back({excerpt.ranks[row]});
    for (const double ns : excerpt.ns[row]) table.rows.back().push_back(value_or_null(ns > 0, ns));
  }
  return fmt::format("\n{}{}\n{}", heading, excerpt.remark, indented_table(table, 2));
}

std::string kernel_text(const analysis::KernelReport& kernel) {
  std::string text = fmt::format("\nKernel {}{}\n", printable(kernel.name), kernel.is_partial ? " (partial)" : "");
  for (const std::string& fact : kernel_facts(kernel)) text += "  " + printable(fact) + '\n';
  for (const analysis::RoleReport& role : kernel.roles)
    text += "\n  " + printable(role_heading(role)) + '\n' + indented_table(scope_table(role), 4);
  return text;
}

}  // namespace

std::string report_text(const analysis::Report& report) {
  std::string text = "Findings\n";
  const std::vector<ReportFinding> findings = findings_of(report);
  for (const ReportFinding& finding : findings) text += "  - " + printable(finding.text) + '\n';
  if (findings.empty()) text += fmt::format("  {}\n", kNoFinding);
  for (const analysis::KernelReport& kernel : report.kernels) text += kernel_text(kernel);
  if (!report.ranks.empty()) text += "\nTime on the GPU\n" + indented_table(rank_table(report.ranks), 2);
  text += waits_text(kWaitsHeading, report.collectives.waits);
  text += waits_text(kPeerWaitsHeading, report.collectives.peer_waits);
  if (!report.collectives.sizes.empty())
    text += "\nBandwidth by size\n" + indented_table(size_table(report.collectives.sizes), 2);
  return text;
}

}  // namespace warptape::writers
