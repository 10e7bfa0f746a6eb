#include "launcher/record.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/wait.h>
#include <unistd.h>

#include <charconv>

#include "capture/gpu_core.hpp"
#include "launcher/cores/alarm.hpp"
#include "launcher/cores/arming.hpp"
#include "launcher/environment.hpp"
#include "launcher/helper_program.hpp"
#include "launcher/mpi_launch.hpp"
#include "launcher/record_setup.hpp"
#include "launcher/supervisor.hpp"
#include "model/ranges.hpp"
#include "model/shell_word.hpp"
#include "model/trace.hpp"
#include "writers/console.hpp"

namespace warptape::launcher {
namespace {

using FileNames = std::set<std::string>;

std::filesystem::path make_record_folder(std::filesystem::path folder) {
  if (folder.empty()) folder = get_env("WARPTAPE_DIR");
  if (folder.empty()) folder = "warptape-captures";
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error)
    throw model::UsageError("cannot write to " + folder.string() + ": " + error.message() + "; give -o another");
  return folder;
}

std::string reason_to_omit_activity(const RecordOptions& options) {
  if (options.is_flight) return "--flight leaves it out";
  return options.arms_driver() ? "the driver writes no core dump beside it" : "";
}

/// The user's own settings win over all but the flags.
void add_record_settings(RecordSetup& setup, const RecordOptions& options, bool is_first_rank) {
  const auto suggest = [&](const std::string& name, const std::string& value) {
    if (get_env(name).empty()) setup.variables[name] = value;
  };
  // PyTorch aborts after ten minutes.
  suggest("WARPTAPE_TIMEOUT_MS", options.is_flight ? "120000" : "300000");
  if (options.timeout) setup.variables["WARPTAPE_TIMEOUT_MS"] = std::to_string(options.timeout->count());
  if (get_env("TORCH_NCCL_TRACE_BUFFER_SIZE").empty()) {
    const std::string given = get_env("TORCH_FR_BUFFER_SIZE");
    const std::string entries = given.empty() ? "8192" : given;
    // PyTorch 2.7 records nothing without the older name. The last tells the preloaded library that it is our doing.
    for (const char* name : {"TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE", "WARPTAPE_TORCH_BUFFER_SIZE"})
      setup.variables[name] = entries;
  }
  if (!options.is_flight) return;
  suggest("WARPTAPE_KEEP", "last");
  suggest("WARPTAPE_NCCL", "proxy");
  if (const std::string why_not = why_no_black_boxes(); why_not.empty()) {
    suggest("WARPTAPE_BLACK_BOX", "on");
  } else if (is_first_rank && get_env("WARPTAPE_BLACK_BOX").empty()) {
    writers::say("no black boxes: " + why_not + "; WARPTAPE_BLACK_BOX=on asks for them anyway");
  }
}

// The pip package has the code that instruments Triton's kernels, two folders above the command.
void add_triton_waits(RecordSetup& setup, const RecordOptions& options) {
  if (options.is_flight)
    throw model::UsageError("--waits needs every launch, and --flight keeps only the last; give one of them");
  const std::filesystem::path startup = beside_command("../../startup").lexically_normal();
  if (!std::filesystem::exists(startup / "sitecustomize.py"))
    throw model::UsageError("--waits needs Warptape's pip package; install it beside Triton, and run its `warptape`");
  if (startup.native().find(':') != std::string::npos)
    throw model::UsageError("PYTHONPATH cannot hold a path with a colon; move " + startup.parent_path().string());
  const std::string users = get_env("PYTHONPATH");
  setup.variables["PYTHONPATH"] = startup.string() + (users.empty() ? "" : ':' + users);
  setup.variables["WARPTAPE_TRITON_WAITS"] = "on";
  // That launcher loads torch.compile's kernels itself, so they would get no probe.
  setup.variables["TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER"] = "0";
}

struct CaptureListing {
  FileNames names;
  /// Of the folder. Each session has a file in it while it runs, so one that keeps nothing still moves this.
  std::filesystem::file_time_type changed;
};

CaptureListing list_captures(const std::filesystem::path& folder) {
  FileNames names;
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator(folder, gone)) {
    const std::filesystem::path extension = entry.path().extension();
    if (extension == ".wtape" || extension == ".pickle") names.insert(entry.path().filename());
  }
  for (const auto& entry : std::filesystem::directory_iterator(folder / capture::kCoreFolder, gone))
    names.insert(capture::kCoreFolder / entry.path().filename());
  return {std::move(names), std::filesystem::last_write_time(folder, gone)};
}

/// Such as "4 captures, 1 dump". The kind and the rank are in a file's name.
std::string describe_captures(const std::filesystem::path& folder, const FileNames& names) {
  struct Kind {
    const char* mark;
    const char* one;
    const char* many;
  };
  constexpr std::array kKinds = {
      Kind{".nvcudmp", "GPU core dump", "GPU core dumps"},
      Kind{".black-box.", "rescued black box", "rescued black boxes"}, Kind{".dump", "dump", "dumps"},
      Kind{".pickle", "PyTorch flight dump", "PyTorch flight dumps"}, Kind{"", "capture", "captures"}};
  std::map<const Kind*, size_t, std::greater<>> counts;
  std::set<int> ranks;
  uintmax_t bytes = 0;
  for (const std::string& name : names) {
    ++counts[std::ranges::find_if(kKinds, [&](const Kind& kind) { return name.find(kind.mark) != std::string::npos; })];
    const size_t place = name.rfind("_rank");
    int rank = 0;
    if (place != std::string::npos && std::from_chars(&name[place + 5], &name[name.size()], rank).ec == std::errc())
      ranks.insert(rank);
    std::error_code gone;
    if (const uintmax_t size = std::filesystem::file_size(folder / name, gone); !gone) bytes += size;
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [kind, count] : counts)
    parts.push_back(fmt::format("{} {}", count, count == 1 ? kind->one : kind->many));
  return fmt::format("{}{} ({:.1f} MB)", fmt::join(parts, ", "), ranks.empty() ? "" : " of " + model::ranks_text(ranks),
                     static_cast<double>(bytes) / 1e6);
}

void say_what_was_captured(const std::filesystem::path& folder, const CaptureListing& earlier, const RecordSetup& setup,
                           bool has_failed) {
  auto [names, changed] = list_captures(folder);
  const size_t older = std::erase_if(names, [&](const std::string& name) { return earlier.names.contains(name); });
  const std::string shown = model::shell_word(folder);
  if (names.empty()) {
    const bool keeps_last = setup.variables.contains("WARPTAPE_KEEP") || get_env("WARPTAPE_KEEP") == "last";
    if (keeps_last && changed != earlier.changed) return writers::say("nothing was dumped, so nothing is kept");
    return writers::say(
        "nothing was captured: no process used a collector or a session; `warptape doctor` says what works here");
  }
  writers::say(fmt::format("{} has {}", folder.string(), describe_captures(folder, names)));
  if (older != 0) writers::say(fmt::format("it also has {} older files; the commands take the latest run", older));
  writers::say(
      fmt::format("next: warptape {} {}, or warptape view {}", has_failed ? "diagnose" : "stats", shown, shown));
}

}  // namespace

int record(const RecordOptions& options) {
  if (options.command.empty()) throw model::UsageError("there is no command to record; give it after --");
  const std::filesystem::path folder = make_record_folder(options.folder);
  // mpirun and srun start one of us for each rank.
  const bool is_first_rank = is_first_of_launch();
  RecordSetup setup = choose_collectors(reason_to_omit_activity(options));
  setup.variables["WARPTAPE_DIR"] = std::filesystem::absolute(folder);
  add_record_settings(setup, options, is_first_rank);
  if (options.times_waits) add_triton_waits(setup, options);
  std::optional<CoreArming> arming;
  if (options.arms_driver()) arming.emplace(setup, std::filesystem::absolute(folder));
  std::optional<CoreAlarm> alarm;
  if (options.takes_cores_on_timeout) alarm.emplace(setup, std::filesystem::absolute(folder));
  for (const CollectorChoice& each : setup.collectors) {
    if (each.is_notable && is_first_rank)
      writers::say(fmt::format("the {} collector is skipped: {}", each.entry.name, each.why_not));
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  for (const auto& [name, value] : setup.variables) setenv(name.c_str(), value.c_str(), 1);

  const CaptureListing earlier = is_first_rank ? list_captures(folder) : CaptureListing();
  const int status = supervise(options.command, [&] {
    if (alarm) alarm->poll();
  });
  alarm.reset();
  const bool has_started = status != W_EXITCODE(kNotFound, 0) && status != W_EXITCODE(kNotExecutable, 0);
  try {
    if (has_started && (is_first_rank || status != 0)) say_what_was_captured(folder, earlier, setup, status != 0);
  } catch (const std::runtime_error& error) {
    writers::say(error.what());
  }
  arming.reset();
  return end_like(status);
}

}  // namespace warptape::launcher
