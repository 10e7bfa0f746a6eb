#include "readers/inputs.hpp"

#include <algorithm>
#include <set>

#include "readers/capture/reader.hpp"

namespace warptape::readers {
namespace {

namespace fs = std::filesystem;
using model::UsageError;

struct Format {
  bool (*recognises)(std::string_view start);
  /// Throws std::runtime_error with the cause.
  std::unique_ptr<model::Source> (*open)(Open open, model::Texts& texts);
};

constexpr std::array kFormats = {Format{looks_like_capture, open_capture}};

/// Null if the file is of no known format.
std::unique_ptr<model::Source> open_source(const fs::path& path, model::Texts& texts) {
  std::string start(64, '\0');
  start.resize(open_file(path)(start.data(), start.size()));
  for (const Format& format : kFormats) {
    if (!format.recognises(start)) continue;
    try {
      return format.open([path] { return open_file(path); }, texts);
    } catch (const std::runtime_error& error) {
      throw UsageError("cannot use " + path.string() + ": " + error.what());
    }
  }
  return nullptr;
}

std::set<fs::path> files_under(const fs::path& folder) {
  std::set<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    std::error_code ignored;
    if (entry.is_regular_file(ignored)) files.insert(entry.path());
  }
  return files;
}

class Gatherer {
 public:
  explicit Gatherer(model::Texts& texts) : texts_(texts) {}

  void add(const fs::path& path) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) throw UsageError("cannot read " + path.string() + ": " + error.message() + "; check the path");
    if (fs::is_directory(status)) {
      add_folder(path);
    } else if (!fs::is_regular_file(status)) {
      throw UsageError("cannot use " + path.string() +
                       ": it is a pipe or a device, and is read more than once; save it to a file");
    } else if (!add_file(path)) {
      throw UsageError("cannot use " + path.string() + ": " +
                       (fs::is_empty(path) ? "it is empty" : "it is not a Warptape capture") +
                       "; give a .wtape file or a folder that holds some");
    }
  }

  Inputs finish() && {
    return {model::Timeline(std::move(sources_), texts_, {{"unreadable_inputs", warnings_.size()}}),
            std::move(warnings_)};
  }

 private:
  bool add_file(const fs::path& path) {
    const fs::path real = fs::canonical(path);
    if (opened_.contains(real)) return true;
    std::unique_ptr<model::Source> source = open_source(path, texts_);
    if (!source) return false;
    opened_.insert(real);
    sources_.push_back(std::move(source));
    return true;
  }

  void add_folder(const fs::path& folder) {
    const size_t warned = warnings_.size();
    bool found = false;
    for (const fs::path& file : files_under(folder)) {
      try {
        found = add_file(file) || found;
      } catch (const UsageError& error) {
        warnings_.emplace_back(error.what());
      }
    }
    if (found) return;
    if (warnings_.size() > warned) throw UsageError(warnings_[warned]);
    throw UsageError("cannot use " + folder.string() +
                     ": it holds no Warptape capture; give the folder that WARPTAPE_DIR named");
  }

  model::Texts& texts_;
  std::set<fs::path> opened_;
  std::vector<std::unique_ptr<model::Source>> sources_;
  std::vector<std::string> warnings_;
};

}  // namespace

Inputs open_inputs(const std::vector<fs::path>& paths, model::Texts& texts) {
  Gatherer gatherer(texts);
  for (const fs::path& path : paths) gatherer.add(path);
  return std::move(gatherer).finish();
}

}  // namespace warptape::readers
