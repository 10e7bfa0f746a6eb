#include "launcher/dump.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>

#include "launcher/cores/arming.hpp"
#include "launcher/cores/choice.hpp"
#include "launcher/cores/request.hpp"
#include "model/ranges.hpp"
#include "writers/console.hpp"
#include "writers/json_text.hpp"
#include "writers/table.hpp"

namespace warptape::launcher {
namespace {

struct Targets {
  std::vector<DumpTarget> sessions;
  std::vector<int> other_pids;  ///< Processes with no session, which can still give a GPU core dump.
  bool has_folder = false;
};

std::optional<int> pid_in(std::string_view target) {
  int pid = 0;
  const auto [end, error] = std::from_chars(target.begin(), target.end(), pid);
  // A job's folder is often named by its number.
  const bool is_pid = error == std::errc() && end == target.end() && !std::filesystem::is_directory(target);
  return is_pid ? std::optional(pid) : std::nullopt;
}

std::vector<DumpTarget> sessions_of(const std::string& target, bool takes_cores, std::vector<int>& other_pids) {
  const std::optional<int> pid = pid_in(target);
  try {
    return pid ? sessions_of_process(*pid) : sessions_in_folder(target);
  } catch (const NoSession& error) {
    if (!takes_cores) throw;
    const std::vector<int> pids = pid ? std::vector{*pid} : armed_processes(target);
    if (pids.empty())
      throw model::UsageError(fmt::format("{}; a job with no session needs `record --cores`", error.what()));
    if (pids.size() > 1)
      throw model::UsageError(fmt::format("cannot tell which process of {} hangs; give some of these instead: {}",
                                          target, fmt::join(pids, " ")));
    other_pids.push_back(pids.front());
    return {};
  }
}

Targets find_targets(const DumpOptions& options) {
  Targets found;
  std::set<std::filesystem::path> seen;
  for (const std::string& target : options.targets) {
    found.has_folder = found.has_folder || !pid_in(target);
    for (DumpTarget& session : sessions_of(target, options.takes_cores, found.other_pids)) {
      if (seen.insert(session.live_file.filename()).second) found.sessions.push_back(std::move(session));
    }
  }
  std::ranges::stable_sort(found.sessions, {}, [](const DumpTarget& each) { return each.process.rank; });
  return found;
}

std::vector<CoreResult> cores_of(const Targets& targets, const DumpOptions& options) {
  std::set<int> ranks = options.core_ranks;
  if (ranks.empty() && !targets.has_folder) {
    for (const DumpTarget& each : targets.sessions) ranks.insert(each.process.rank);
  } else if (targets.has_folder && !targets.sessions.empty()) {
    ranks = choose_core_ranks(targets.sessions, options.core_ranks);
  }
  return take_cores(targets.sessions, ranks, targets.other_pids, options.timeout);
}

nlohmann::ordered_json cores_as_json(const std::vector<CoreResult>& cores) {
  auto list = nlohmann::ordered_json::array();
  for (const auto& [rank, process, file, destination, error] : cores) {
    list.push_back({{"rank", rank ? nlohmann::ordered_json(*rank) : nlohmann::ordered_json()},
                    {"host", process.host},
                    {"pid", process.pid},
                    {"core", file.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(file.string())},
                    {"trouble", error}});
  }
  return list;
}

std::string cores_as_text(const std::vector<CoreResult>& cores) {
  std::string text;
  for (const auto& [rank, process, file, destination, error] : cores) {
    const std::string who = rank ? fmt::format("rank {}", *rank) : fmt::format("process {}", process.pid);
    std::string what = file.empty() ? "was asked for a GPU core dump, which goes to " + destination
                                    : "wrote the GPU core dump " + file.string();
    if (!error.empty()) what = "gave no GPU core dump: " + error;
    text += writers::printable(fmt::format("{} {}", who, what)) + ".\n";
  }
  return text;
}

nlohmann::ordered_json sessions_as_json(const std::vector<DumpTarget>& sessions) {
  constexpr std::array kOutcomes = {"silent", "answered", "failed", "dead", "closed"};
  auto list = nlohmann::ordered_json::array();
  for (const DumpTarget& each : sessions) {
    list.push_back({{"rank", each.process.rank},
                    {"host", each.process.host},
                    {"pid", each.process.pid},
                    {"outcome", kOutcomes.at(static_cast<size_t>(each.outcome))},
                    {"dump", each.dump.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(each.dump.string())},
                    {"trouble", each.error}});
  }
  return list;
}

std::string outcome_text(const DumpTarget& session) {
  switch (session.outcome) {
    case DumpTarget::Outcome::answered: return session.error.empty() ? "" : "answered, but " + session.error;
    case DumpTarget::Outcome::failed: return "wrote no dump: " + session.error;
    case DumpTarget::Outcome::closed: return "closed meanwhile";
    case DumpTarget::Outcome::silent: return "did not answer: dead, stopped, or cut off from the folder";
    default:
      if (!session.error.empty()) return "died, and the black box was not saved: " + session.error;
      return session.dump.empty() ? "died, and left no black box" : "died; the black box is saved";
  }
}

std::string sessions_as_text(const std::vector<DumpTarget>& sessions) {
  std::set<int> answered;
  std::map<std::pair<std::string, std::string>, std::set<int>> others;
  for (const DumpTarget& each : sessions) {
    if (each.outcome == DumpTarget::Outcome::answered) answered.insert(each.process.rank);
    if (const std::string outcome = outcome_text(each); !outcome.empty())
      others[{outcome, each.process.host}].insert(each.process.rank);
  }
  std::string text = fmt::format("{} of {} answered{}.\n",
                                 std::ranges::count(sessions, DumpTarget::Outcome::answered, &DumpTarget::outcome),
                                 sessions.size(), answered.empty() ? "" : ": " + model::ranks_text(answered));
  for (const auto& [what, ranks] : others)
    text += writers::printable(fmt::format("{} on {} {}", model::ranks_text(ranks), what.second, what.first)) + ".\n";
  return text;
}

}  // namespace

DumpResult dump(const DumpOptions& options) {
  Targets targets = find_targets(options);
  std::vector<DumpTarget>& sessions = targets.sessions;
  request_dumps(sessions, options.timeout);
  if (!options.as_json && !sessions.empty()) writers::print(sessions_as_text(sessions));
  const std::vector<CoreResult> cores = options.takes_cores ? cores_of(targets, options) : std::vector<CoreResult>();
  writers::print(options.as_json
                     ? writers::dump({{"sessions", sessions_as_json(sessions)}, {"cores", cores_as_json(cores)}}, 1) +
                           '\n'
                     : cores_as_text(cores));
  DumpResult result;
  for (const DumpTarget& each : sessions) {
    if (each.dump.empty()) continue;
    result.files.push_back(each.dump);
    for (const char* extension : {".nccl.pickle", ".nccl-second.pickle", ".nccl-third.pickle", ".gloo.pickle"}) {
      const std::filesystem::path pickle = std::filesystem::path(each.dump).parent_path() /
                                           (std::filesystem::path(each.process.capture).stem().string() + extension);
      if (std::error_code absent; std::filesystem::exists(pickle, absent)) result.files.push_back(pickle);
    }
  }
  result.all_answered = std::ranges::all_of(sessions, [](const DumpTarget& each) {
    return each.outcome == DumpTarget::Outcome::answered || each.outcome == DumpTarget::Outcome::closed;
  });
  if (options.takes_cores && cores.empty()) result.all_answered = false;
  for (const CoreResult& core : cores) {
    if (!core.file.empty()) result.files.push_back(core.file);
    result.all_answered = result.all_answered && core.error.empty();
  }
  return result;
}

}  // namespace warptape::launcher
