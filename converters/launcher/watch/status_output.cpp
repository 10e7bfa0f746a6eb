#include "launcher/watch/status_output.hpp"

#include <fmt/format.h>

#include <ranges>

#include "model/ranges.hpp"
#include "writers/json_text.hpp"
#include "writers/table.hpp"

namespace warptape::launcher {
namespace {

/// Each culprit and each group is a time series of its own.
constexpr size_t kMaxSeries = 64;

std::array<std::pair<std::string_view, const std::set<int>*>, 5> ranks_by_state(const JobStatus& status) {
  return {{{"beating", &status.beating},
           {"starting", &status.unheard},
           {"silent", &status.silent},
           {"dead", &status.dead},
           {"closed", &status.closed}}};
}

// With its control characters gone, a string is quoted as in JSON.
std::string metric_label(std::string_view name, std::string_view value) {
  return fmt::format(",{}={}", name, writers::dump(writers::printable(value)));
}

class MetricsText {
 public:
  explicit MetricsText(const std::string& job) : job_(metric_label("job_id", job).substr(1)) {}

  MetricsText& gauge(std::string_view name, std::string_view help) {
    name_ = name;
    text += fmt::format("# HELP warptape_{0} {1}\n# TYPE warptape_{0} gauge\n", name, help);
    return *this;
  }
  template <class Number>
  void sample(Number value, const std::string& labels = {}) {
    text += fmt::format("warptape_{}{{{}{}}} {}\n", name_, job_, labels, value);
  }

  std::string text;

 private:
  std::string job_;
  std::string_view name_;
};

}  // namespace

std::string status_text(const JobStatus& status) {
  constexpr size_t kMaxShown = 5;
  std::string text = fmt::format("{} rank{}, last progress {:.0f} s ago", status.ranks(),
                                 status.ranks() == 1 ? "" : "s", status.still.count());
  for (const auto& [state, ranks] : ranks_by_state(status)) {
    if (!ranks->empty() && ranks != &status.beating) text += fmt::format("; {}: {}", state, model::ranks_text(*ranks));
  }
  for (const GroupRate& each : status.groups | std::views::take(kMaxShown)) {
    text += fmt::format("\n  group {}: {} calls", writers::printable(each.group), each.calls);
    if (each.calls_per_second) text += fmt::format(", {:.1f} a second", *each.calls_per_second);
    if (!each.laggards.empty()) text += "; behind: " + model::ranks_text(each.laggards);
  }
  if (status.groups.size() > kMaxShown) text += fmt::format("\n  and {} more groups", status.groups.size() - kMaxShown);
  return text + '\n';
}

nlohmann::ordered_json groups_json(const JobStatus& status) {
  auto groups = nlohmann::ordered_json::array();
  for (const GroupRate& each : status.groups) {
    groups.push_back({{"group", each.group},
                      {"calls", each.calls},
                      {"calls_per_second",
                       writers::value_or_null(each.calls_per_second.has_value(), each.calls_per_second.value_or(0))},
                      {"laggards", each.laggards}});
  }
  return groups;
}

std::string metrics_text(const JobStatus& status, const std::optional<WatchVerdict>& verdict) {
  MetricsText metrics(status.job);
  metrics.gauge("updated_timestamp_seconds", "When this file was written.").sample(std::time(nullptr));
  const bool has_ended = status.run == 0 && verdict ? verdict->has_ended : status.has_ended();
  metrics.gauge("ended", "1 if every rank has ended.").sample(has_ended ? 1 : 0);
  metrics.gauge("ranks", "The job's ranks, by their state.");
  for (const auto& [state, ranks] : ranks_by_state(status)) metrics.sample(ranks->size(), metric_label("state", state));
  metrics.gauge("still_seconds", "Since a collective last began or ended.").sample(status.still.count());
  metrics.gauge("group_calls", "The calls of the rank that has made most in a group.");
  for (const GroupRate& each : status.groups | std::views::take(kMaxSeries))
    metrics.sample(each.calls, metric_label("group", each.group));
  metrics.gauge("group_laggards", "The ranks that are behind in a group.");
  for (const GroupRate& each : status.groups | std::views::take(kMaxSeries))
    metrics.sample(each.laggards.size(), metric_label("group", each.group));
  if (!verdict) return metrics.text;

  metrics.gauge("verdict", "1 for the present verdict.");
  const std::string_view present = diagnosis::kVerdictNames.at(static_cast<size_t>(verdict->verdict));
  for (const std::string_view name : diagnosis::kVerdictNames)
    metrics.sample(name == present ? 1 : 0, metric_label("verdict", name));
  metrics.gauge("verdict_confirmed", "1 if a rank has failed, or ranks have waited past the timeout.")
      .sample(verdict->is_confirmed ? 1 : 0);
  metrics.gauge("culprit", "1 for each rank at fault.");
  for (const auto& [rank, host] : verdict->culprits | std::views::take(kMaxSeries))
    metrics.sample(1, metric_label("rank", std::to_string(rank)) + metric_label("host", host));
  return metrics.text;
}

}  // namespace warptape::launcher
