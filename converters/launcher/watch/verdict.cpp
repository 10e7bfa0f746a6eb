#include "launcher/watch/verdict.hpp"

#include <fmt/format.h>

#include <ranges>

#include "launcher/diagnosis_input.hpp"
#include "model/ranges.hpp"
#include "readers/live_folders.hpp"
#include "writers/diagnosis_report.hpp"
#include "writers/json_text.hpp"

namespace warptape::launcher {
namespace {

using diagnosis::Diagnosis;
using diagnosis::Finding;
using diagnosis::Verdict;

constexpr std::string_view kOwnRule = "heartbeats";

WatchVerdict watch_verdict_of(const Diagnosis& diagnosis, const JobStatus& status, bool is_confirmed) {
  // A job may have ended before `watch` started.
  const bool has_ended =
      status.run != 0 ? status.has_ended() : !status.has_open_session && !diagnosis.evidence.ranks.empty();
  WatchVerdict result{.verdict = diagnosis.verdict,
                      .suspects = diagnosis.suspects,
                      .is_confirmed = is_confirmed,
                      .has_ended = has_ended,
                      .text = writers::diagnosis_text(diagnosis),
                      .json = writers::diagnosis_json(diagnosis)};
  result.awaits_exits = std::ranges::any_of(std::views::values(diagnosis.evidence.ranks), [](const auto& rank) {
    return rank.process.has_left_script && rank.process.end.kind <= model::ProcessEnd::Kind::closed;
  });
  for (const int rank : diagnosis.culprits) {
    const auto found = diagnosis.evidence.ranks.find(rank);
    result.culprits[rank] = found != diagnosis.evidence.ranks.end() ? found->second.process.host : "";
  }
  if (diagnosis.verdict <= Verdict::hang && !is_confirmed && status.run != 0 && !status.has_ended())
    result.text += "This is not confirmed: the job may only have paused, as for a checkpoint.\n";
  result.json["confirmed"] = is_confirmed;
  result.json["ended"] = has_ended;
  result.json["still_ns"] = writers::whole_ns(status.still.count() * 1e9);
  result.json["time_ns"] = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  return result;
}

Diagnosis from_heartbeats(const JobStatus& status, Finding finding) {
  Diagnosis diagnosis;
  diagnosis.evidence.job = status.job;
  diagnosis.evidence.attempt = status.attempt;
  for (const std::set<int>* ranks : {&status.beating, &status.unheard, &status.silent, &status.dead, &status.closed})
    diagnosis.evidence.world.insert(ranks->begin(), ranks->end());
  finding.rule = kOwnRule;
  diagnosis.verdict = finding.verdict();
  diagnosis.suspects = finding.suspects;
  diagnosis.findings.push_back(std::move(finding));
  return diagnosis;
}

Finding unexplained_stop(const JobStatus& status, const std::string& why) {
  Finding finding{.kind = Finding::Kind::unexplained, .suspects = status.silent};
  finding.suspects.insert(status.dead.begin(), status.dead.end());
  finding.summary =
      finding.suspects.empty()
          ? fmt::format("no collective has begun or ended for {:.0f} s, and {}", status.still.count(), why)
          : fmt::format("there is no heartbeat from {}, and {}", model::ranks_text(finding.suspects), why);
  return finding;
}

/// A rank that fails after another was told to end has only lost its peer.
bool has_failed_by_itself(const diagnosis::Evidence& evidence) {
  model::Time failed = model::kEndOfTime;
  model::Time cancelled = model::kEndOfTime;
  for (const diagnosis::RankEvidence& rank : std::views::values(evidence.ranks)) {
    const model::ProcessEnd& end = rank.process.end;
    if (end.is_failure()) failed = std::min(failed, end.time);
    if (end.kind == model::ProcessEnd::Kind::terminated) cancelled = std::min(cancelled, end.time);
  }
  return failed < cancelled;
}

bool confirms(const Diagnosis& diagnosis, const JobStatus& status) {
  if (diagnosis.verdict == Verdict::straggler || diagnosis.verdict == Verdict::healthy) return false;
  if (diagnosis.verdict == Verdict::crash || has_failed_by_itself(diagnosis.evidence)) return true;
  const auto was_cancelled = [](const auto& rank) { return rank.second.process.was_told_to_end_by(model::kEndOfTime); };
  if (!diagnosis.evidence.ranks.empty() && std::ranges::all_of(diagnosis.evidence.ranks, was_cancelled)) return false;
  // With no heartbeat at all, we may only be cut off. A job in which nobody waits may be doing other work.
  const bool has_waiters = !diagnosis.waits.empty() || std::ranges::any_of(diagnosis.findings, [](const Finding& each) {
    return !each.waiting.empty();
  });
  return !status.beating.empty() && status.is_past_timeout() && has_waiters;
}

// What stopped a job is among its ranks' newest collectives, and the older ones would take minutes in a large job.
uint64_t collectives_to_read(const JobStatus& status) {
  constexpr uint64_t kOfAllRanks = 1 << 18;
  constexpr uint64_t kMinOfEach = 64;
  return status.ranks() == 0 ? UINT64_MAX : std::max(kOfAllRanks / status.ranks(), kMinOfEach);
}

bool has_shortened_log(const timeline::Timeline& timeline) {
  return std::ranges::any_of(std::views::iota(size_t{0}, timeline.source_count()),
                             [&](size_t index) { return timeline.source(index).log.is_shortened(); });
}

Finding note_on_unread_history(uint64_t newest) {
  return {.kind = Finding::Kind::note,
          .summary = fmt::format("only each rank's newest {} collectives were read", newest),
          .advice = "`warptape diagnose` reads them all, and may find a straggler or an earlier mismatch",
          .rule = kOwnRule};
}

WatchVerdict verdict_of_folder(const std::filesystem::path& folder, const JobStatus& status) {
  model::Texts texts;
  const uint64_t newest = collectives_to_read(status);
  const timeline::Timeline timeline = open_for_diagnosis({folder}, texts, newest);
  Diagnosis diagnosis = diagnosis::diagnose(timeline, {.finds_path = false});
  if (diagnosis.verdict > Verdict::hang && has_shortened_log(timeline))
    diagnosis.findings.push_back(note_on_unread_history(newest));
  if (diagnosis.verdict == Verdict::healthy && status.run != 0 && !status.has_ended())
    return watch_verdict_of(from_heartbeats(status, unexplained_stop(status, "the dumps show no fault")), status,
                            false);
  return watch_verdict_of(diagnosis, status, confirms(diagnosis, status));
}

}  // namespace

WatchVerdict verdict_of_progress(const JobStatus& status) {
  const Finding note{.kind = Finding::Kind::note, .summary = "the job is making progress"};
  WatchVerdict verdict = watch_verdict_of(from_heartbeats(status, note), status, false);
  verdict.text = "healthy: " + note.summary + '\n';
  return verdict;
}

WatchVerdict verdict_of_dumps(const std::filesystem::path& folder, std::vector<DumpTarget> sessions,
                              const JobStatus& status) try {
  // A rank that has died on another host is only silent.
  const bool may_have_failed = status.is_past_timeout() || !status.dead.empty() || !status.silent.empty();
  // A session looks for requests at least every 2 s, and its dump may wait almost as long for PyTorch and the stacks.
  request_dumps(sessions, std::chrono::seconds(5) + std::chrono::milliseconds(sessions.size()),
                may_have_failed ? capture::DumpTrigger::request : capture::DumpTrigger::pause);
  sessions = {};
  WatchVerdict verdict;
  readers::read_live_folders({folder}, [&] { verdict = verdict_of_folder(folder, status); });
  return verdict;
} catch (const std::runtime_error& error) {
  const std::string why = fmt::format("there is nothing to diagnose: {}", error.what());
  Finding finding = unexplained_stop(status, why);
  if (finding.suspects.empty() && (status.run == 0 || status.has_ended()))
    finding.summary = "no rank is running, and " + why;
  return watch_verdict_of(from_heartbeats(status, std::move(finding)), status, false);
}

}  // namespace warptape::launcher
