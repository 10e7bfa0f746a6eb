#include "writers/stats_report.hpp"

#include <algorithm>

#include "writers/json_text.hpp"
#include "writers/table.hpp"

namespace warptape::writers {
namespace {

using nlohmann::ordered_json;

Table keyed_table(const analysis::StatsOptions& options, std::initializer_list<Table::Column> more) {
  using enum Table::Unit;
  Table table{{{"name", "name", text}, {"category", "category", text}}, {}};
  if (options.by_rank || options.by_channel) table.columns.push_back({"rank", "rank", count});
  if (options.by_kernel) table.columns.push_back({"kernel", "kernel", text});
  if (options.by_channel) table.columns.push_back({"channel", "channel", text});
  if (options.by_launch) table.columns.push_back({"launch", "launch", count});
  if (options.by_role) table.columns.push_back({"role", "role", text});
  if (options.by_sm) table.columns.push_back({"sm", "SM", count});
  table.columns.insert(table.columns.end(), more);
  return table;
}

void add_keyed_row(Table& table, const analysis::StatsOptions& options, const analysis::StatsKey& key,
                   const std::vector<ordered_json>& more) {
  std::vector<ordered_json>& row = table.rows.emplace_back();
  row.emplace_back(key.name);
  row.emplace_back(name_of(key.category));
  if (options.by_rank || options.by_channel) row.emplace_back(key.rank);
  if (options.by_kernel) row.emplace_back(key.kernel);
  if (options.by_channel) row.emplace_back(key.channel);
  if (options.by_launch) row.push_back(value_or_null(key.launch >= 0, key.launch));
  if (options.by_role) row.emplace_back(key.role);
  if (options.by_sm) row.push_back(value_or_null(key.sm >= 0, key.sm));
  row.insert(row.end(), more.begin(), more.end());
}

/// Only the JSON form shows `more_keys`.
std::string table_in_form(const Table& table, Form form, const ordered_json& more_keys) {
  if (form != Form::json) return form == Form::csv ? table.csv() : table.text();
  ordered_json whole = {{"rows", table.json()}};
  whole.update(more_keys);
  return dump(whole, 1) + '\n';
}

const char* change_verdict_text(analysis::ChangeVerdict verdict) {
  using enum analysis::ChangeVerdict;
  switch (verdict) {
    case same: return "same";
    case slower: return "slower";
    case faster: return "faster";
    case hangs: return "hangs";
    case only_before: return "only in A";
    case only_after: return "only in B";
    case unmeasured: break;
  }
  return "unmeasured";
}

}  // namespace

std::string stats_report(const analysis::Stats& stats, const analysis::StatsOptions& options,
                         const timeline::Timeline& timeline, Form form) {
  using enum Table::Unit;
  Table table = keyed_table(options, {{"count", "count", count},
                                      {"unfinished", "unfinished", count},
                                      {"unmeasured", "unmeasured", count},
                                      {"total_ns", "total", nanoseconds},
                                      {"self_ns", "self", nanoseconds},
                                      {"share", "share", share},
                                      {"mean_ns", "mean", nanoseconds},
                                      {"p50_ns", "p50", nanoseconds},
                                      {"p99_ns", "p99", nanoseconds},
                                      {"max_ns", "max", nanoseconds},
                                      {"bytes", "", count},
                                      {"bandwidth_gb_s", "GB/s", rate},
                                      {"algorithm_bandwidth_gb_s", "", rate},
                                      {"bus_bandwidth_gb_s", "bus GB/s", rate},
                                      {"waiting_ns", "waiting", nanoseconds},
                                      {"copying_ns", "copying", nanoseconds},
                                      {"reducing_ns", "reducing", nanoseconds},
                                      {"partial", "loss", flag}});
  for (const analysis::StatsRow& row : stats.rows) {
    const bool moves = row.moving_ns > 0;
    const bool is_collective = moves && row.key.category == model::Category::collective;
    const auto length = [&](auto ns) { return value_or_null(row.timed != 0, ns); };
    const auto single = [&](int64_t ns) { return value_or_null(row.timed != 0 && !row.has_totals, ns); };
    // In the table, a zero would read as a measurement.
    const auto sum = [&](auto value) {
      return value_or_null(form != Form::table || row.total_ns != 0 || row.timed != 0, value);
    };
    const auto phase = [&](size_t index) {
      return row.phases_ns ? ordered_json(whole_ns(row.phases_ns->at(index))) : ordered_json();
    };
    add_keyed_row(
        table, options, row.key,
        {row.count, value_or_null(form != Form::table || row.unfinished != 0, row.unfinished),
         value_or_null(form != Form::table || row.unmeasured != 0, row.unmeasured), sum(row.total_ns), sum(row.self_ns),
         sum(row.share), length(row.mean_ns()), single(row.p50_ns), single(row.p99_ns), single(row.max_ns),
         static_cast<uint64_t>(std::min(row.bytes, 1.8e19)), value_or_null(moves, row.bytes / row.moving_ns),
         value_or_null(is_collective, row.bytes / row.moving_ns),
         value_or_null(is_collective && row.bus_bytes > 0, row.bus_bytes / row.moving_ns), phase(0), phase(1), phase(2),
         row.is_partial});
  }
  return table_in_form(table, form, {{"problems", stats.problems.by_name()}, {"clocks", describe_clocks(timeline)}});
}

std::string diff_report(const analysis::JudgedDiff& diff, const analysis::StatsOptions& options, Form form) {
  using enum Table::Unit;
  Table table = keyed_table(options, {{"count_before", "count A", count},
                                      {"count_after", "count B", count},
                                      {"unfinished_before", "unfinished A", count},
                                      {"unfinished_after", "unfinished B", count},
                                      {"before_ns", "A", nanoseconds},
                                      {"after_ns", "B", nanoseconds},
                                      {"change_percent", "change", percent},
                                      {"verdict", "verdict", text}});
  for (const auto& [change, verdict] : diff.rows) {
    const auto number = [](std::optional<double> value) { return value_or_null(value.has_value(), value.value_or(0)); };
    const bool shows_unfinished = form != Form::table || change.unfinished_before + change.unfinished_after != 0;
    add_keyed_row(table, options, change.key,
                  {change.count_before, change.count_after, value_or_null(shows_unfinished, change.unfinished_before),
                   value_or_null(shows_unfinished, change.unfinished_after), number(change.before_ns),
                   number(change.after_ns), number(change.percent()), change_verdict_text(verdict)});
  }
  return table_in_form(table, form,
                       {{"slower", diff.slower},
                        {"problems_before", diff.problems_before.by_name()},
                        {"problems_after", diff.problems_after.by_name()}});
}

}  // namespace warptape::writers
