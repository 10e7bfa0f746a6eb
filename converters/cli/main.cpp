// The command line.
#include <climits>
#include <cmath>
#include <csignal>

#include "cli/arguments.hpp"
#include "launcher/doctor.hpp"
#include "launcher/mpi_launch.hpp"
#include "launcher/record.hpp"
#include "launcher/watch/watch.hpp"
#include "writers/console.hpp"

namespace warptape::cli {
namespace {

constexpr int kUsageStatus = 2;

/// The commands, and what their flags are read into.
class CommandLine {
 public:
  explicit CommandLine(readers::DistributedLoader* loader) {
    request_.options.loader = loader;
    app_.set_version_flag("--version", "warptape " WARPTAPE_VERSION);
    app_.require_subcommand(1);
    add_record(*app_.add_subcommand("record", "Run an unchanged program, given after --, with the collectors loaded"));
    add_convert(*app_.add_subcommand("convert", "Merge captures, dumps and traces into one trace for Perfetto"));
    add_view(*app_.add_subcommand("view", "Open them in Perfetto"));
    add_report(*app_.add_subcommand("report", "Say where the time of kernels, collectives and ranks went"));
    add_stats(*app_.add_subcommand("stats", "Say how long the spans of each name took"));
    add_diff(*app_.add_subcommand("diff", "Say what got slower or faster between two runs"));
    add_diagnose(*app_.add_subcommand("diagnose", "Name the ranks that made a job hang or slow down"));
    add_watch(*app_.add_subcommand("watch", "Follow a running job, and give a verdict as soon as it stands still"));
    add_dump(*app_.add_subcommand("dump", "Have running or hung processes write out what they hold"));
    add_spans(*app_.add_subcommand("spans", "Give every span as a row of a table, in JSON by columns"));
    add_scopes(*app_.add_subcommand("scopes", "Say which scopes were still open in a dump or a capture"));
    add_demo(*app_.add_subcommand("demo", "Run an instrumented collective, check it, and write its trace"));
    add_doctor(*app_.add_subcommand("doctor", "Say what can be recorded on this machine"));
  }

  int run(int argc, char** argv) {
    // The parser would take some of the recorded command's words apart.
    if (argc > 1 && std::string_view(argv[1]) == "record") {
      char** const mark = std::find(argv, argv + argc, std::string_view("--"));
      if (mark != argv + argc) record_.command.assign(mark + 1, argv + argc);
      argc = static_cast<int>(mark - argv);
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const std::vector<CLI::App*> chosen = app_.get_subcommands();
      const bool unknown = chosen.empty() && !app_.remaining().empty();
      writers::say((unknown ? "there is no command " + app_.remaining().front() : error.what()) + "; see warptape " +
                   (chosen.empty() ? "" : chosen[0]->get_name() + " ") + "--help");
      return kUsageStatus;
    }
    return status_;
  }

 private:
  void add_record(CLI::App& command) {
    command.footer("For example: warptape record -o run1 -- torchrun --nproc-per-node 4 train.py");
    command
        .add_option("-o,--output", record_.folder, "Gets the captures; by default WARPTAPE_DIR or warptape-captures")
        ->type_name("DIR");
    command.add_flag("--flight", record_.is_flight, "For production: keep only the last moments, and dump on a stall");
    command.add_flag("--waits", record_.times_waits, "Time the barriers and waits of unchanged Triton kernels");
    command
        .add_option_function<std::string>(
            "--timeout",
            [this](const std::string& word) {
              const double ms = std::ceil(parse_duration(word) / 1e6);
              if (ms < 0 || ms > INT_MAX) throw CLI::ValidationError("--timeout", "it must be from 0s to 24 days");
              record_.timeout = std::chrono::milliseconds(std::llround(ms));
            },
            "Dump when collectives stand still this long; by default 300s, and 120s with --flight")
        ->type_name("TIME");
    command.add_flag("--cores", record_.allows_cores,
                     "Allow GPU core dumps. A kernel's fault then leaves one, and aborts. Not with torch.profiler");
    command.add_flag("--core-on-timeout", record_.takes_cores_on_timeout,
                     "As --cores, and take them when a collective times out. This ENDS THE JOB");
    command.allow_extras();
    command.callback([this, &command] {
      if (!command.remaining().empty())
        throw CLI::ValidationError(command.remaining().front() + " is no flag; if it is the command, give it after --");
      status_ = launcher::record(record_);
    });
  }

  void add_doctor(CLI::App& command) {
    command.add_flag_callback("--json", [this] { form_ = Form::json; }, "Give the checks as JSON");
    command.callback([this] { launcher::doctor(form_ == Form::json); });
  }

  void add_convert(CLI::App& command) {
    add_input_flags(command, request_);
    CLI::Option* const output =
        command.add_option("-o,--output", output_, "The trace: .json, .json.gz or .pftrace")->type_name("OUT");
    command.add_option("--npkit_dump_dir", npkit_dump_, "An input, as NPKit's script names it")->type_name("DIR");
    command.add_option("--output_dir", npkit_output_, "Gets npkit_event_trace.json, as from that script")
        ->type_name("DIR")
        ->excludes(output);
    command.callback([this] {
      if (!npkit_dump_.empty()) request_.inputs.push_back(npkit_dump_);
      if (request_.inputs.empty()) throw CLI::RequiredError("INPUT");
      if (!npkit_output_.empty()) {
        std::error_code shown_when_writing;
        std::filesystem::create_directories(npkit_output_, shown_when_writing);
        output_ = npkit_output_ / "npkit_event_trace.json";
      }
      if (output_.empty()) throw CLI::RequiredError("--output");
      convert(request_, output_);
    });
  }

  void add_view(CLI::App& command) {
    add_input_flags(command, request_)->required();
    command.add_option("--ui", view_.ui, "Serve this copy of Perfetto's UI, for a machine with no internet")
        ->type_name("DIR");
    command.add_option("--port", view_.port, "On 127.0.0.1; by default any free one")->check(CLI::Range(0, 65535));
    command.add_flag_callback("--no-browser", [this] { view_.opens_browser = false; }, "Only print the address");
    command.callback([this] { view(request_, view_); });
  }

  void add_report(CLI::App& command) {
    add_run_flags(command, request_)->required();
    command.add_flag_callback("--json", [this] { form_ = Form::json; }, "Print JSON");
    command.add_option("--html", output_, "Also write a page with plots")->type_name("FILE");
    command.callback([this] { report(request_, output_, form_); });
  }

  void add_stats(CLI::App& command) {
    add_input_flags(command, request_)->required();
    add_stats_flags(command, stats_, form_);
    command.callback([this] { stats(request_, stats_, form_); });
  }

  void add_diff(CLI::App& command) {
    using enum analysis::Metric;
    const std::map<std::string, analysis::Metric> metrics = {
        {"mean", mean}, {"p50", p50}, {"p99", p99}, {"total", total}, {"self", self}};
    add_input_flags(command, request_)->required()->expected(2)->description("The run before, and the run after");
    add_stats_flags(command, stats_, form_);
    command
        .add_option_function<std::string>(
            "--metric", [this, metrics](const std::string& word) { diff_.metric = metrics.at(word); },
            "What to compare; by default the mean")
        ->check(CLI::IsMember(metrics));
    command
        .add_option_function<double>(
            "--threshold",
            [this](double percent) {
              if (std::isnan(percent)) throw CLI::ValidationError("--threshold takes a percentage");
              diff_.threshold_percent = percent;
            },
            "Exit with 1 if a row is slower by more")
        ->check(CLI::Range(0.0, 1e9))
        ->transform(
            [](const std::string& word) { return word.ends_with('%') ? word.substr(0, word.size() - 1) : word; })
        ->type_name("PERCENT");
    command
        .add_option_function<std::string>(
            "--min-change",
            [this](const std::string& word) { diff_.min_change_ns = std::llround(parse_duration(word)); },
            "Count a smaller change as none")
        ->type_name("TIME");
    command.callback([this] { status_ = diff(request_, stats_, diff_, form_) ? 0 : 1; });
  }

  void add_diagnose(CLI::App& command) {
    command.footer("It exits with 0 if the job is healthy, and else with 1.");
    command
        .add_option("INPUT", request_.inputs,
                    "A flight dump, a capture or a job's log, or a folder or archive to search")
        ->type_name("")
        ->required();
    command.add_flag_callback("--json", [this] { form_ = Form::json; }, "Print JSON");
    command.add_option("--html", diagnose_.html, "Also write a page with a heat map and the wait-for graph")
        ->type_name("FILE");
    command.add_option_function<int>(
        "--attempt", [this](int attempt) { diagnose_.attempt = attempt; },
        "Which restart of the job; by default the latest");
    command.callback([this] { status_ = diagnose(request_, diagnose_, form_) ? 0 : 1; });
  }

  void add_watch(CLI::App& command) {
    command.footer("It ends when the job has, with 0 if that was healthy, and else with 1.");
    command.add_option("DIR", watch_.folder, "The folder of the job's captures")->required()->type_name("");
    command.add_flag("--json", watch_.as_json, "Print a line of JSON for each change of the verdict");
    command.add_flag("--once", watch_.is_once, "Give one verdict, and end");
    command
        .add_option(
            "--on-verdict", watch_.hook,
            "Run this when a rank has failed or a stall has passed the timeout; it gets the verdict on standard input")
        ->type_name("COMMAND");
    command.add_option("--metrics", watch_.metrics, "Keep this .prom file up to date, for Prometheus's node exporter")
        ->type_name("FILE");
    command.callback([this] { status_ = launcher::watch(watch_) ? 0 : 1; });
  }

  void add_dump(CLI::App& command) {
    command.add_option("TARGET", dump_.targets, "Process ids, or the folder of a job's captures")
        ->required()
        ->type_name("PID|DIR");
    command
        .add_option_function<std::string>(
            "--timeout",
            [this](const std::string& word) {
              dump_.timeout = std::chrono::nanoseconds(std::llround(parse_duration(word)));
            },
            "How long to wait for the answers; by default 15s")
        ->type_name("TIME");
    CLI::Option* const core =
        command.add_flag("--core", dump_.takes_cores,
                         "Then take GPU core dumps of the culprits and one waiting rank. This ENDS THE JOB");
    command.add_option("--core-ranks", dump_.core_ranks, "Take them of these ranks instead, such as 0,5")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::NonNegativeNumber)
        ->type_name("LIST")
        ->needs(core);
    command.add_flag_callback("--no-scopes", [this] { dump_shows_scopes_ = false; }, "Do not read the dumps back");
    command.add_flag("--json", dump_.as_json, "Give each session's answer as JSON");
    command.callback([this] { status_ = dump(dump_, dump_shows_scopes_) ? 0 : 1; });
  }

  void add_spans(CLI::App& command) {
    add_input_flags(command, request_)->required();
    command.add_option("--arg", span_args_, "Add a column for this argument")
        ->allow_extra_args(false)
        ->type_name("NAME");
    command.callback([this] { spans(request_, span_args_); });
  }

  void add_scopes(CLI::App& command) {
    add_input_flags(command, request_)->required();
    command.add_flag_callback("--json", [this] { form_ = Form::json; }, "Give each channel, as JSON");
    command.callback([this] { scopes(request_, form_); });
  }

  void add_demo(CLI::App& command) {
    command.add_option("-o,--output", demo_.folder, "Gets captures/ and trace.json")
        ->default_str(demo_.folder)
        ->type_name("DIR");
    command.add_option("--ranks", demo_.ranks, "Streams of one GPU, or groups of CPU threads")
        ->check(CLI::Range(1, 8))
        ->capture_default_str();
    command.add_option("--op", demo_.op, "The collective")
        ->check(CLI::IsMember({"all_reduce", "all_reduce_coalesced", "reduce", "broadcast", "all_gather",
                               "reduce_scatter", "gather", "scatter", "all_to_all", "barrier", "send_recv"}))
        ->capture_default_str();
    CLI::Option* const fault = command.add_option("--fault", demo_.fault, "What one rank does wrong")
                                   ->check(CLI::IsMember({"hang", "slow", "trap", "kill"}));
    command
        .add_option_function<int>(
            "--fault-rank", [this](int rank) { demo_.fault_rank = rank; }, "By default the last")
        ->check(CLI::Range(0, 7))
        ->needs(fault);
    command.callback([this] { demo(demo_); });
  }

  CLI::App app_{"Shows what happens inside GPU kernels.", "warptape"};
  Request request_;
  std::filesystem::path output_;
  std::filesystem::path npkit_dump_;
  std::filesystem::path npkit_output_;
  analysis::StatsOptions stats_;
  Form form_ = Form::table;
  analysis::DiffOptions diff_;
  DiagnoseOptions diagnose_;
  ViewOptions view_;
  launcher::DumpOptions dump_;
  bool dump_shows_scopes_ = true;
  std::vector<std::string> span_args_;
  launcher::DemoOptions demo_;
  launcher::RecordOptions record_;
  launcher::WatchOptions watch_;
  int status_ = 0;
};

}  // namespace
}  // namespace warptape::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only the handlers could throw, with no memory left.
int main(int argc, char** argv) try {
  // A limit on the size of files then fails a write, as a full disk does.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  return warptape::launcher::run_once_per_launch(
      {argv + 1, argv + std::max(argc, 1)},
      [&](warptape::readers::DistributedLoader* loader) { return warptape::cli::CommandLine(loader).run(argc, argv); });
} catch (const warptape::model::UsageError& error) {
  warptape::writers::say(error.what());
  return warptape::cli::kUsageStatus;
} catch (const std::exception& error) {
  warptape::writers::say(error.what());
  return 1;
}
