#include "support/npkit.hpp"

#include <nlohmann/json.hpp>

#include "support/program.hpp"

WARPTAPE_DEFINE_NPKIT("npkit/npkit_event.h");

namespace warptape::bench {
namespace {

const std::filesystem::path& npkit_folder() {
  static const test::ScratchFolder kFolder;
  return kFolder.path;
}

}  // namespace

NpKitEventCollectContext* npkit_contexts() {
  setenv("NPKIT_DUMP_DIR", npkit_folder().c_str(), 1);  // NOLINT(concurrency-mt-unsafe): no other thread reads it.
  static const bool kHasStarted = NpKit::Init(0) == ncclSuccess;
  if (!kHasStarted) throw std::runtime_error("NPKit did not start");
  return NpKit::GetGpuEventCollectContexts();
}

std::vector<double> newest_npkit_lengths(size_t count) {
  NpKit::Dump(npkit_folder());
  const nlohmann::json columns =
      nlohmann::json::parse(test::run_warptape({"spans", npkit_folder(), "--name", "WAIT_PEER"}).output).at("columns");
  std::map<int64_t, double> by_start;
  for (size_t row = 0; row < columns.at("start_ns").size(); ++row) {
    by_start[columns.at("start_ns").at(row)] = columns.at("duration_ns").at(row);
    if (by_start.size() > count) by_start.erase(by_start.begin());
  }
  std::vector<double> lengths;
  lengths.reserve(by_start.size());
  for (const auto& [start, length] : by_start) lengths.push_back(length);
  return lengths;
}

}  // namespace warptape::bench
