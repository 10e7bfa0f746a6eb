#include "cli/commands.hpp"
#include "cli/companion.hpp"

namespace warptape::cli {
namespace {

namespace fs = std::filesystem;

/// The demo's job is named "demo", so other captures in the folder are left alone.
std::vector<fs::path> demo_captures(const fs::path& folder) {
  std::vector<fs::path> captures;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with("demo_attempt") && entry.path().extension() == ".wtape")
      captures.push_back(entry.path());
  }
  return captures;
}

}  // namespace

void demo(const DemoOptions& options) {
  const fs::path captures = options.folder / "captures";
  std::error_code error;
  fs::create_directories(captures, error);
  if (error)
    throw model::UsageError("cannot create " + captures.string() + ": " + error.message() +
                            "; choose another folder with -o");
  for (const fs::path& old : demo_captures(captures)) fs::remove(old);

  if (!run_companion("warptape-demo", {fs::absolute(captures), std::to_string(options.ranks)}))
    throw std::runtime_error("the demo failed");
  const std::vector<fs::path> written = demo_captures(captures);
  if (written.empty()) throw std::runtime_error("the demo left no capture in " + captures.string());
  convert({written, {}}, options.folder / "trace.json");
}

}  // namespace warptape::cli
