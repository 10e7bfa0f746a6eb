#include "cli/job.hpp"

#include "writers/clock_text.hpp"
#include "writers/console.hpp"
#include "writers/output_file.hpp"

namespace warptape::cli {

Job::Job(const Request& request, const char* doing) : timeline_(open(request)) {
  bar_.begin(doing);
  for (std::string& warning : warnings_) warning.insert(0, "warning: ");
  writers::say_some(warnings_);
  if (timeline_.runs_left_out() != 0 && request.timeline.run.kind == timeline::RunChoice::Kind::latest) {
    const std::string runs = std::to_string(timeline_.runs_left_out() + timeline_.runs().size());
    writers::say("the inputs have " + runs + " runs, and this is the latest; choose another with --run 1 to " + runs +
                 ", or --run all");
  }
  writers::say_some(writers::clock_corrections_text(timeline_));
}

timeline::Timeline Job::open(const Request& request) {
  readers::InputOptions options = request.options;
  options.found = [this](uint64_t bytes) { bar_.expect(bytes); };
  options.progress = [this](uint64_t bytes) { bar_.advance(bytes); };
  model::SourceSet sources = readers::open_inputs(request.inputs, texts_, options);
  warnings_ = std::move(sources.warnings);
  return {std::move(sources), texts_, request.timeline};
}

size_t Job::count_sources(model::SourceKind kind) const {
  size_t count = 0;
  for (size_t index = 0; index < timeline_.source_count(); ++index)
    count += timeline_.source(index).summary.kind == kind ? 1 : 0;
  return count;
}

void Job::expect_evidence() const {
  if (timeline_.source_count() != 0 && count_sources(model::SourceKind::own_trace) == timeline_.source_count())
    throw model::UsageError(
        "a converted trace does not tell what was under way; give the captures or dumps that it was made of");
}

void Job::finish(const model::Problems& problems) {
  bar_.erase();
  writers::warn_of(problems);
  std::optional<model::Shortfall> largest;
  for (const model::Summary& summary : timeline().summaries()) {
    if (summary.shortfall && (!largest || summary.shortfall->size() > largest->size())) largest = summary.shortfall;
  }
  if (largest) writers::warn_of(*largest);
}

void expect_page_name(const std::filesystem::path& path) {
  if (!path.empty() && path.extension() != ".html" && path.extension() != ".htm")
    throw model::UsageError("cannot write " + path.string() + ": give --html a name that ends in .html");
}

void write_page(const std::filesystem::path& path, std::string_view html) {
  writers::OutputFile file(path);
  file.write(html);
  file.commit();
}

}  // namespace warptape::cli
