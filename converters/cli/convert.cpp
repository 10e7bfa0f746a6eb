#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "readers/inputs.hpp"
#include "writers/chrome_json.hpp"
#include "writers/output_file.hpp"

namespace warptape::cli {

void convert(const std::vector<std::filesystem::path>& inputs, const std::filesystem::path& output) {
  if (!output.string().ends_with(".json") && !output.string().ends_with(".json.gz")) {
    throw model::UsageError("cannot write " + output.string() +
                            ": its ending names no format; end it in .json or .json.gz");
  }
  model::Texts texts;
  const readers::Inputs opened = readers::open_inputs(inputs, texts);
  for (const std::string& warning : opened.warnings) say("warning: " + warning);

  writers::OutputFile file(output);
  const writers::Written written =
      writers::write_chrome_json(opened.timeline, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
  warn_of(written.problems);
  if (written.spans == 0)
    say("warning: the trace has no span; check that recording was on, and that the kernels ended before the session "
        "did");
  fmt::print("Wrote {}: {} spans, {}. Open it at https://ui.perfetto.dev\n", printable(output.string()), written.spans,
             written.problems.empty() ? "no problems" : fmt::format("problems of {} kinds", written.problems.size()));
}

}  // namespace warptape::cli
