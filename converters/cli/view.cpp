#include "cli/commands.hpp"
#include "cli/companion.hpp"
#include "cli/console.hpp"

namespace warptape::cli {

void view(const Request& request, const ViewOptions& options) {
  if (!options.ui.empty() && !std::filesystem::is_regular_file(options.ui / "index.html")) {
    throw model::UsageError("cannot serve " + options.ui.string() + ": it has no index.html; give --ui the folder of a built Perfetto UI");
  }
  const readers::ScratchFolder folder;
  std::filesystem::path trace = folder.path / "trace.pftrace";
  if (request.inputs.size() == 1 && request.inputs[0].extension() == ".pftrace" && std::filesystem::is_regular_file(request.inputs[0])) {
    trace = request.inputs[0];
  } else {
    say(write_trace(request, trace));
  }
  if (!run_companion("warptape-view", {trace, request.inputs.at(0), options.ui, std::to_string(options.port), options.opens_browser ? "open" : ""})) {
    throw std::runtime_error("the trace could not be served");
  }
}

}  // namespace warptape::cli
