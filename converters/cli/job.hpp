// Opens a command's inputs, prints their warnings, and shows the progress of each pass over them.
#pragma once

#include "cli/commands.hpp"
#include "writers/progress_bar.hpp"

namespace warptape::cli {

class Job {
 public:
  /// `doing` labels the pass that follows.
  Job(const Request& request, const char* doing);

  [[nodiscard]] timeline::Timeline& timeline() { return timeline_; }
  void begin_pass(const char* doing) { bar_.begin(doing); }
  [[nodiscard]] size_t count_sources(model::SourceKind kind) const;
  /// Throws UsageError if the inputs are only traces that `convert` wrote, which have no rings and no entries.
  void expect_evidence() const;
  /// After the last pass.
  void finish(const model::Problems& problems);

 private:
  timeline::Timeline open(const Request& request);

  model::Texts texts_;
  writers::ProgressBar bar_;
  std::vector<std::string> warnings_;
  timeline::Timeline timeline_;
};

/// Throws UsageError unless the path is empty or names a page, so that `--html dump_0 dump_1` cannot cost the first
/// dump.
void expect_page_name(const std::filesystem::path& path);
void write_page(const std::filesystem::path& path, std::string_view html);

}  // namespace warptape::cli
