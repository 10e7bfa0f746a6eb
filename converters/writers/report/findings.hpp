// What stands out in a report, in words.
#pragma once

#include "analysis/report/report.hpp"

namespace warptape::writers {

struct ReportFinding {
  std::string_view kind;  ///< Scripts may rely on it. docs/report.md lists the kinds.
  std::string text;
};

/// Those that limit the figures come first.
std::vector<ReportFinding> findings_of(const analysis::Report& report);

// The parts that the text and the page share with the findings.
std::string percent_text(double share);
std::string sms_text(double mean);
std::string role_text(model::Text role);
/// Such as "1 launch of 216 us" or "20 launches of 1.10 ms (1.05 ms to 1.31 ms)".
std::string spread_text(const analysis::Spread& spread, std::string_view one, std::string_view many);
std::string slowest_block_text(const analysis::KernelReport& kernel, const analysis::SlowestBlock& block);

}  // namespace warptape::writers
