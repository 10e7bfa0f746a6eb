// The command line.
#include <CLI/CLI.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"

namespace warptape::cli {
namespace {

constexpr int kUsageStatus = 2;

int run(int argc, char** argv) {
  CLI::App app("Shows what happens inside GPU kernels.", "warptape");
  app.set_version_flag("--version", "warptape " WARPTAPE_VERSION);
  app.require_subcommand(1);

  std::vector<std::filesystem::path> inputs;
  std::filesystem::path output;
  CLI::App* command = app.add_subcommand("convert", "Merge captures into one trace for Perfetto");
  command->add_option("INPUT", inputs, "A capture, or a folder to search")->required()->type_name("");
  command->add_option("-o,--output", output, "The trace: .json or .json.gz")->required()->type_name("OUT");
  command->callback([&] { convert(inputs, output); });

  DemoOptions options;
  command = app.add_subcommand("demo", "Run an instrumented collective, check it, and write its trace");
  command->add_option("-o,--output", options.folder, "Gets captures/ and trace.json")
      ->default_str(options.folder)
      ->type_name("DIR");
  command->add_option("--ranks", options.ranks, "Streams of one GPU, or groups of CPU threads")
      ->check(CLI::Range(1, 8))
      ->capture_default_str();
  command->add_option("--op", "The collective")->check(CLI::IsMember({"all_reduce"}));
  command->callback([&] { demo(options); });

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const bool unknown = app.get_subcommands().empty() && !app.remaining().empty();
    say((unknown ? "there is no command " + app.remaining().front() : error.what()) + "; see warptape --help");
    return kUsageStatus;
  }
  return 0;
}

}  // namespace
}  // namespace warptape::cli

int main(int argc, char** argv) try {
  return warptape::cli::run(argc, argv);
} catch (const warptape::model::UsageError& error) {
  warptape::cli::say(error.what());
  return warptape::cli::kUsageStatus;
} catch (const std::exception& error) {
  warptape::cli::say(error.what());
  return 1;
}
