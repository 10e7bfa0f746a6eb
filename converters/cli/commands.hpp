// The subcommands. One that fails throws: model::UsageError if an input or an argument is at fault.
#pragma once

#include <filesystem>
#include <vector>

#include "analysis/diff.hpp"
#include "readers/inputs.hpp"

namespace warptape::cli {

struct Request {
  std::vector<std::filesystem::path> inputs;
  readers::InputOptions options;
};

/// Returns how many spans and problems it has, in words.
std::string write_trace(const Request& request, const std::filesystem::path& output);
void convert(const Request& request, const std::filesystem::path& output);

enum class Form : uint8_t { table, json, csv };
void stats(const Request& request, const analysis::StatsOptions& options, Form form);

/// `args` are the arguments that get a column.
void spans(const Request& request, const std::vector<std::string>& args);

struct DiffOptions {
  analysis::Metric metric = analysis::Metric::mean;
  std::optional<double> threshold_percent;
  int64_t least_change_ns = 0;
};
/// `request` has two inputs. Returns whether no row is slower by more than the threshold.
bool diff(const Request& request, const analysis::StatsOptions& stats_options, const DiffOptions& options, Form form);

struct DiagnoseOptions {
  std::optional<int> attempt;
  std::filesystem::path html;
};
/// Returns whether the job is healthy.
bool diagnose(Request request, const DiagnoseOptions& options, Form form);

struct ViewOptions {
  std::filesystem::path ui;
  int port = 0;
  bool opens_browser = true;
};
void view(const Request& request, const ViewOptions& options);

/// Lists the channels that are still open, with their scopes. Like ones are shown together, but for JSON.
void scopes(const Request& request, Form form, bool warns = true);

struct DumpOptions {
  std::vector<std::string> targets;  ///< Process ids and folders.
  std::chrono::nanoseconds patience = std::chrono::seconds(15);
  bool shows_scopes = true;
  bool as_json = false;
};
/// Returns whether every session answered.
bool dump(const DumpOptions& options);

struct RecordOptions {
  std::filesystem::path folder;  ///< Empty for WARPTAPE_DIR, or its default.
  bool is_flight = false;
  std::optional<std::chrono::milliseconds> timeout;
  std::vector<std::string> command;
};
/// Returns the command's exit status. If a signal ended the command, it ends this process too.
int record(const RecordOptions& options);

/// Says what `record` can use on this machine.
void doctor(Form form);

struct DemoOptions {
  std::filesystem::path folder = "warptape-demo";
  std::string op = "all_reduce";
  int ranks = 4;
  std::string fault = "none";
  std::optional<int> fault_rank;
};
void demo(const DemoOptions& options);

}  // namespace warptape::cli
