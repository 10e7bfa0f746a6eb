#include "support/scratch.hpp"

#include <filesystem>
#include <fstream>

#include "capture/black_box.hpp"
#include "readers/capture/reader.hpp"

namespace warptape::bench {
namespace {

class Collector final : public model::Sink {
 public:
  explicit Collector(model::Category category) : category_(category) {}

  uint32_t add_track(model::Track /*track*/) override { return tracks_++; }
  void span(const model::Span& span) override {
    if (span.category != category_) return;
    readings.push_back(
        {span.name.string(), span.start, span.end, number(span.args, "value"), number(span.args, "clock_error_ns")});
  }
  void mark(const model::Mark& mark) override {
    span({mark.row, mark.category, mark.name, mark.time, mark.time, false, mark.args});
  }
  void counter(uint32_t /*track*/, model::Text /*name*/, model::Time /*time*/, model::Value /*value*/) override {}

  std::vector<Reading> readings;

 private:
  static double number(std::span<const model::Arg> args, std::string_view key) {
    const auto arg =
        std::ranges::find(args, key, [](const model::Arg& each) { return std::string_view(each.key.string()); });
    if (arg == args.end()) return 0;
    return std::holds_alternative<double>(arg->value) ? std::get<double>(arg->value)
                                                      : static_cast<double>(std::get<int64_t>(arg->value));
  }

  model::Category category_;
  uint32_t tracks_ = 0;
};

std::unique_ptr<model::Source> open_capture(Session& session, model::Texts& texts) {
  session.close();
  const std::string path = session.capture_path();
  return readers::open_session({readers::InputFile{path, [path] { return readers::open_file(path); }}}, {texts, {}});
}

}  // namespace

Settings scratch_settings(Backend backend, size_t memory_bytes) {
  Settings settings;
  settings.backend = backend;
  settings.memory_bytes = memory_bytes;
  settings.capture_bytes = 0;
  settings.directory = std::filesystem::temp_directory_path();
  return settings;
}

ScratchSession::ScratchSession(const Settings& settings) : Session(settings) {
  if (!is_recording()) throw std::runtime_error("the session did not start");
  if (settings.black_box && !exists(capture::black_box_path(settings.black_box_directory, capture_path())))
    throw std::runtime_error("the session got no black box; run fewer benchmarks in one process");
}

ScratchSession::~ScratchSession() {
  close();
  std::error_code ignored;
  std::filesystem::remove(capture_path(), ignored);
}

model::Problems emit_capture(Session& session, model::Texts& texts, model::Sink& sink) {
  model::Problems problems;
  open_capture(session, texts)->emit(sink, problems);
  return problems;
}

std::vector<Reading> read_back(Session& session, model::Category category) {
  model::Texts texts;
  model::Problems problems;
  Collector collector(category);
  const auto source = open_capture(session, texts);
  source->emit(collector, problems);
  for (Reading& reading : collector.readings) {
    reading.start -= source->summary.wall_offset;
    reading.end -= source->summary.wall_offset;
  }
  std::ranges::stable_sort(collector.readings, {}, &Reading::start);
  return std::move(collector.readings);
}

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

double resident_mib() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return static_cast<double>(pages) * static_cast<double>(sysconf(_SC_PAGESIZE)) / (1 << 20);
}

}  // namespace warptape::bench
