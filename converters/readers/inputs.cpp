#include "readers/inputs.hpp"

#include <algorithm>

#include "capture/npkit.hpp"
#include "readers/input_finder.hpp"
#include "readers/log/job_log.hpp"

namespace warptape::readers {
namespace {

namespace fs = std::filesystem;

/// Opens the inputs that have been found. One that cannot be read stops nothing, unless it is the only one.
class InputOpener {
 public:
  InputOpener(FoundInputs& found, InputWarnings& warnings, model::Texts& texts, const InputOptions& options)
      : found_(found), warnings_(warnings), texts_(texts), options_(options) {}

  std::vector<std::unique_ptr<model::Source>> open_sources() {
    pack_files();
    for (const auto& [folder, dump] : found_.npkit)
      warnings_.attempt(folder, [&, &place = folder] { pack_npkit(place); });
    std::vector<Opened> opened =
        options_.loader != nullptr
            ? options_.loader->open(groups_, texts_, options_.detail, options_.progress)
            : open_groups(groups_, texts_, options_.detail, options_.progress, options_.newest_collectives);
    std::vector<std::unique_ptr<model::Source>> sources;
    for (size_t index = 0; index < opened.size(); ++index) {
      const fs::path& path = groups_[index].path;
      Opened& each = opened[index];
      for (const std::string& damage : each.damage) warnings_.warn_of_damage(path, damage);
      if (each.source) {
        each.source->summary.argument = argument_of(path);
        sources.push_back(std::move(each.source));
      } else if (each.failure_names_file) {
        warnings_.leave_out(path, each.failure);
      } else {
        warnings_.refuse(path, each.failure);
      }
    }
    return sources;
  }

  std::vector<model::JobLog> read_logs() {
    std::vector<model::JobLog> logs;
    for (const fs::path& path : found_.logs) {
      warnings_.attempt(path, [&] {
        const model::JobLog& log = logs.emplace_back(read_job_log(file_on_disk(path, options_.progress)));
        if (log.failures_left_out != 0)
          warnings_.warn_of_damage(
              path, "its last " + std::to_string(log.failures_left_out) + " lines about failures are too many to keep");
      });
    }
    return logs;
  }

 private:
  [[nodiscard]] uint32_t argument_of(const fs::path& path) const {
    if (const auto file = found_.files.find(path); file != found_.files.end()) return file->second.argument;
    const auto dump = found_.npkit.find(path);
    return dump != found_.npkit.end() ? dump->second.argument : 0;
  }

  void pack_file(const fs::path& path, const Format& format, Sessions& sessions) {
    const InputFile file = file_on_disk(path, options_.progress);
    if (format.add != nullptr) return (sessions.*format.add)(file);
    for (const int process : format.processes != nullptr ? format.processes(file) : std::vector{0}) {
      groups_.push_back({.path = path,
                         .files = {path},
                         .format = static_cast<size_t>(&format - kFormats.data()),
                         .process = process});
    }
  }

  void pack_files() {
    Sessions sessions;
    for (const auto& each : found_.files)
      warnings_.attempt(each.first, [&] { pack_file(each.first, *each.second.format, sessions); });
    for (SessionFiles& session : std::move(sessions).take()) pack_session(std::move(session));
  }

  void pack_session(SessionFiles session) {
    InputGroup group{.kind = InputGroup::Kind::session, .path = session.path()};
    if (session.capture) group.files.push_back(session.capture->path);
    for (const auto& [time, dump] : session.dumps) group.files.push_back(dump.path);
    group.is_in_memory = std::ranges::any_of(group.files, [&](const fs::path& path) {
      const auto file = found_.files.find(path);
      return file == found_.files.end() || file->second.format->add == &Sessions::add_black_box;
    });
    group.session = std::move(session);
    groups_.push_back(std::move(group));
  }

  void pack_npkit(const fs::path& folder) {
    const auto is_capture_here = [&](const auto& file) {
      return file.second.format->add != nullptr && fs::canonical(file.first).parent_path() == folder;
    };
    if (fs::exists(folder / capture::kNpkitCopyMarker) && std::ranges::any_of(found_.files, is_capture_here)) return;
    std::optional<fs::path> header = options_.npkit_header;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      if (!header && is_npkit_header(entry)) header = entry;
    }
    if (!header)
      throw std::runtime_error(
          "it is an NPKit dump with no npkit_event.h to name its events; give that of the traced library with "
          "--npkit-header");
    found_.all.push_back(*header);
    std::shared_ptr<const std::string> text;
    warnings_.attempt(*header, [&] {
      std::string whole = read_whole(open_file(*header), 1 << 24);
      // One that names no event is refused here once, and not for each rank.
      parse_npkit_header(whole, texts_);
      text = std::make_shared<const std::string>(std::move(whole));
    });
    if (!text) return;
    for (const auto& [rank, files] : found_.npkit.at(folder).ranks) {
      groups_.push_back({.kind = InputGroup::Kind::npkit_rank, .path = folder, .npkit_header = text});
      for (const auto& [name, path] : files) groups_.back().files.push_back(path);
    }
  }

  FoundInputs& found_;
  InputWarnings& warnings_;
  model::Texts& texts_;
  const InputOptions& options_;
  std::vector<InputGroup> groups_;
};

void protect_inputs(const std::vector<fs::path>& inputs, const fs::path& output) {
  std::error_code absent;
  if (output.empty() || !fs::exists(output, absent)) return;
  if (std::ranges::any_of(inputs, [&](const fs::path& input) { return fs::equivalent(input, output, absent); }))
    throw model::UsageError("cannot write " + output.string() + ": it is an input; choose another name");
}

}  // namespace

model::SourceSet open_inputs(const std::vector<fs::path>& paths, model::Texts& texts, const InputOptions& options) {
  InputWarnings warnings;
  FoundInputs found = find_inputs(paths, options.detail, warnings);
  protect_inputs(found.all, options.output);
  if (options.found) options.found(found.bytes);
  InputOpener opener(found, warnings, texts, options);
  model::SourceSet set{.sources = opener.open_sources(), .logs = opener.read_logs()};
  protect_inputs(found.all, options.output);
  if (set.sources.empty() && set.logs.empty())
    throw model::UsageError(warnings.lines.empty() ? "npkit_event.h only names events; give the folder of the dump"
                                                   : warnings.lines.back());
  set.files = std::make_shared<std::list<capture::ScratchFolder>>(std::move(found.unpacked));
  set.problems = std::move(warnings.problems);
  set.warnings = std::move(warnings.lines);
  set.unread_ranks = std::move(warnings.unread_ranks);
  return set;
}

}  // namespace warptape::readers
