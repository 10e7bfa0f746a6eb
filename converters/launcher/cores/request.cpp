#include "launcher/cores/request.hpp"

#include <algorithm>
#include <fstream>
#include <map>
#include <thread>
#include <utility>

#include "capture/host_name.hpp"
#include "readers/gpu_core/reader.hpp"

namespace warptape::launcher {
namespace {

using CoreClock = std::chrono::steady_clock;

/// A core that has been asked for, and goes to a folder that we know.
class AwaitedCore {
 public:
  AwaitedCore(std::filesystem::path folder, capture::CoreOwner process)
      : folder_(std::move(folder)), process_(std::move(process)), earlier_(files()) {}

  /// Empty until the file is there and whole.
  std::filesystem::path look() {
    for (const std::filesystem::path& file : files()) {
      std::error_code gone;
      if (earlier_.contains(file)) continue;
      const uintmax_t size = std::filesystem::file_size(file, gone);
      if (size == std::exchange(size_, size) && readers::is_whole_gpu_core(file)) return file;
    }
    return {};
  }

 private:
  [[nodiscard]] std::set<std::filesystem::path> files() const {
    std::set<std::filesystem::path> found;
    std::error_code absent;
    for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder_, absent)) {
      const std::optional<capture::CoreName> name = capture::parse_core_name(entry.path().filename().native());
      if (name && name->owner == process_) found.insert(entry);
    }
    return found;
  }

  std::filesystem::path folder_;
  capture::CoreOwner process_;
  std::set<std::filesystem::path> earlier_;
  uintmax_t size_ = 0;
};

struct CoreRequest {
  CoreResult result;
  std::optional<AwaitedCore> awaited;
  std::optional<DumpTarget> session;  ///< Once that has asked its driver.

  void look() {
    if (!awaited) return;
    const bool is_dead = session && is_known_dead(*session);
    result.file = awaited->look();
    // The first look only notes the size.
    if (is_dead && result.file.empty()) result.file = awaited->look();
    if (is_dead && result.file.empty()) result.error = "it died before its driver had written one";
    if (is_dead || !result.file.empty()) awaited.reset();
  }

  void note_destination(const std::string& pattern) {
    if (pattern.ends_with(capture::kCoreFilePattern)) return;
    result.destination = pattern.empty() ? "its working directory" : pattern;
    awaited.reset();
  }
};

std::vector<CoreRequest> ask_sessions(const std::vector<DumpTarget>& sessions, const std::set<int>& ranks,
                                      std::chrono::nanoseconds timeout) {
  // A process may have several sessions.
  std::map<std::tuple<int, std::string, int>, const DumpTarget*> by_process;
  for (const DumpTarget& each : sessions) {
    if (ranks.contains(each.process.rank) && each.outcome == DumpTarget::Outcome::answered)
      by_process.try_emplace({each.process.rank, each.process.host, each.process.pid}, &each);
  }
  std::vector<DumpTarget> asked;
  std::vector<CoreRequest> requests;
  for (const auto& [key, session] : by_process) {
    const capture::CoreOwner process{session->process.host, session->process.pid};
    asked.push_back({session->live_file, session->process});
    requests.push_back({{session->process.rank, process},
                        AwaitedCore(session->live_file.parent_path() / capture::kCoreFolder, process)});
  }
  request_dumps(asked, timeout, capture::DumpTrigger::gpu_core);

  std::set<int> triggered;
  for (size_t index = 0; index < asked.size(); ++index) {
    const DumpTarget& session = asked[index];
    if (session.core) {
      requests[index].note_destination(*session.core);
      requests[index].session = session;
      triggered.insert(session.process.rank);
    } else {
      requests[index].result.error = session.error.empty() ? "it did not answer" : session.error;
      requests[index].awaited.reset();
    }
  }
  // A rank's helpers, such as its data loaders, use no GPU.
  std::erase_if(requests, [&](const CoreRequest& each) {
    return !each.result.error.empty() && triggered.contains(each.result.rank.value_or(-1));
  });
  for (const int rank : ranks) {
    if (std::ranges::none_of(requests, [&](const CoreRequest& each) { return each.result.rank == rank; }))
      requests.push_back({{.rank = rank, .error = "it has no session that answers"}});
  }
  return requests;
}

CoreRequest ask_process(int pid) {
  CoreRequest request{{.process = {capture::host_name(), pid}}};
  const std::filesystem::path process = "/proc/" + std::to_string(pid);
  const auto variable = [&](const std::string& name) {
    std::ifstream environment(process / "environ");
    for (std::string entry; std::getline(environment, entry, '\0');) {
      if (entry.starts_with(name + '=')) return entry.substr(name.size() + 1);
    }
    return std::string();
  };
  try {
    const capture::CorePipe pipe(process, variable);
    request.awaited.emplace(std::filesystem::path(pipe.destination()).parent_path(), request.result.process);
    request.note_destination(pipe.destination());
    pipe.trigger();
  } catch (const std::runtime_error& error) {
    request = {{.process = request.result.process, .error = error.what()}};
  }
  return request;
}

// A core that goes to the user's own place is not seen to be done, so the others' aborts then stay held.
void release_aborts(const std::vector<CoreRequest>& requests) {
  if (requests.size() > 1 &&
      std::ranges::any_of(requests, [](const CoreRequest& each) { return !each.result.destination.empty(); }))
    return;
  for (const CoreRequest& each : requests) {
    try {
      if (each.session) capture::release_abort(each.session->live_file);
    } catch (const std::system_error&) {
      // It has ended.
      continue;
    }
  }
}

}  // namespace

std::vector<CoreResult> take_cores(const std::vector<DumpTarget>& sessions, const std::set<int>& ranks,
                                   const std::vector<int>& pids, std::chrono::nanoseconds timeout) {
  std::vector<CoreRequest> requests = ask_sessions(sessions, ranks, timeout);
  for (const int pid : pids) requests.push_back(ask_process(pid));
  const auto is_awaited = [](const CoreRequest& each) { return each.awaited.has_value(); };
  // The driver takes seconds, and a network file system may hide a new file for longer.
  for (const auto deadline = CoreClock::now() + 4 * timeout;
       std::ranges::any_of(requests, is_awaited) && CoreClock::now() < deadline;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    for (CoreRequest& each : requests) each.look();
  }
  release_aborts(requests);
  std::vector<CoreResult> results;
  for (CoreRequest& each : requests) {
    if (is_awaited(each))
      each.result.error = "its driver was asked, and has written none; it may refuse beside a profiler";
    results.push_back(std::move(each.result));
  }
  return results;
}

}  // namespace warptape::launcher
