#include "converters/rules/staged_job.hpp"

#include <algorithm>
#include <numeric>

#include "diagnosis/diagnosis.hpp"
#include "diagnosis/false_ends.hpp"

namespace warptape::test {
namespace {

constexpr int64_t kNsInMs = 1'000'000;

}  // namespace

StagedRanks& StagedRanks::finish(const StagedCall& call) { return add(call, model::Progress::finished); }
StagedRanks& StagedRanks::start(const StagedCall& call) { return add(call, model::Progress::started); }
StagedRanks& StagedRanks::queue(const StagedCall& call) { return add(call, model::Progress::scheduled); }
StagedRanks& StagedRanks::work_in(const std::string& scope) { return open(scope, false); }
StagedRanks& StagedRanks::spin_in(const std::string& scope) { return open(scope, true); }

StagedRanks& StagedRanks::pause(int ms) {
  for (const int rank : ranks_) job_.ranks_.at(rank).now += ms * kNsInMs;
  return *this;
}

StagedRanks& StagedRanks::die() {
  for (const int rank : ranks_)
    job_.ranks_.at(rank).end = {model::ProcessEnd::Kind::vanished, job_.ranks_.at(rank).now};
  return *this;
}

StagedRanks& StagedRanks::end(model::ProcessEnd how) {
  for (const int rank : ranks_) {
    how.time = job_.ranks_.at(rank).now;
    job_.ranks_.at(rank).end = how;
  }
  return *this;
}

StagedRanks& StagedRanks::stand_in(const std::string& frame, model::Activity activity, const std::string& system_call) {
  const int64_t still_ns = job_.settings_.dump_after_ms.value_or(0) * kNsInMs;
  for (const int rank : ranks_) {
    job_.ranks_.at(rank).stacks = {.time = job_.ranks_.at(rank).now + still_ns,
                                   .still_ns = still_ns,
                                   .has_timed_out = still_ns >= 60'000 * kNsInMs,
                                   .activity = activity,
                                   .threads = {{1, 1, system_call, std::make_shared<const std::string>(frame)}}};
  }
  return *this;
}

StagedRanks& StagedRanks::report(const model::GpuHealth& health) {
  for (const int rank : ranks_) job_.ranks_.at(rank).gpu_health.push_back(health);
  return *this;
}

StagedRanks& StagedRanks::freeze() {
  for (const int rank : ranks_) job_.ranks_.at(rank).is_frozen = true;
  return *this;
}

StagedRanks& StagedRanks::time_out() {
  for (const int rank : ranks_) job_.ranks_.at(rank).has_timed_out = true;
  return *this;
}

StagedRanks& StagedRanks::dump_for_the_last_time() {
  for (const int rank : ranks_) job_.ranks_.at(rank).last_dump = job_.ranks_.at(rank).now;
  return *this;
}

StagedRanks& StagedRanks::count_completed(int count) {
  for (const int rank : ranks_) job_.ranks_.at(rank).completed = count;
  return *this;
}

StagedRanks& StagedRanks::lose_dump() {
  for (const int rank : ranks_) job_.ranks_.at(rank).has_dump = false;
  return *this;
}

StagedRanks& StagedRanks::destroy_group() {
  for (const int rank : ranks_) job_.ranks_.at(rank).left_group_at = job_.ranks_.at(rank).now;
  return *this;
}

StagedRanks& StagedRanks::add(const StagedCall& call, model::Progress progress) {
  pause(10);
  for (const int rank : ranks_) job_.ranks_.at(rank).entries.push_back({call, progress, job_.ranks_.at(rank).now});
  return pause(progress == model::Progress::finished ? call.duration_ms : 0);
}

StagedRanks& StagedRanks::leave_core(model::WarpFault fault) {
  analysis::WarpGroup& group = job_.warps_.groups.emplace_back();
  group.state = {.kernel = "exchange", .fault = fault, .lane_groups = {{~0U, {{"wait_for", "exchange.cu", 7}}}}};
  for (const int rank : ranks_) group.warps.push_back({{rank}, {.block = {77}, .warp = 3}});
  return *this;
}

StagedRanks& StagedRanks::run_kernel_for(int ms) {
  for (const int rank : ranks_) job_.kernels_.push_back({rank, "exchange", ms * kNsInMs});
  return *this;
}

StagedRanks& StagedRanks::open(const std::string& scope, bool is_wait) {
  const int64_t open_ns = job_.settings_.dump_after_ms.value_or(0) * kNsInMs;
  for (const int rank : ranks_)
    job_.channels_.push_back(
        {.rank = rank, .kernel = "kernel", .scopes = {{.name = scope, .open_ns = open_ns, .is_wait = is_wait}}});
  return *this;
}

struct StagedJob::Judged : diagnosis::Judgement {};

StagedJob::StagedJob(int ranks, Settings settings) : settings_(std::move(settings)), ranks_(ranks) {
  for (int count = 0; count < settings_.warm_up; ++count) all().finish();
}

StagedRanks StagedJob::all() {
  std::vector<int> every(ranks_.size());
  std::iota(every.begin(), every.end(), 0);
  return ranks(std::move(every));
}

diagnosis::RankEvidence StagedJob::evidence_of(int rank) const {
  const Rank& own = ranks_.at(rank);
  diagnosis::RankEvidence evidence{
      .rank = rank,
      .process = {
          .gpu_health = own.gpu_health, .end = own.end, .stacks = own.stacks, .is_recorded = settings_.is_recorded}};
  diagnosis::RankHistory& history = evidence.history;
  std::map<std::pair<std::string, bool>, uint32_t> counts;
  for (const auto& [call, progress, time] : own.entries) {
    const model::Call::Tensors tensors{"[[" + std::to_string(call.elements) + "]]", "[" + call.dtype + "]"};
    const auto made = std::make_shared<const model::Call>(settings_.back_end + ":" + call.name, tensors, tensors, "");
    const auto series =
        std::ranges::find(history.all_series, call.group, &diagnosis::Series::group) - history.all_series.begin();
    if (series == std::ssize(history.all_series))
      history.all_series.push_back({.group = call.group, .is_timed = settings_.has_timing, .library = made->library});
    diagnosis::HistoryEntry entry{.arrived = time,
                                  .sequence = ++counts[{call.group, made->is_p2p()}],
                                  .call = static_cast<uint32_t>(history.calls.size()),
                                  .series = static_cast<uint16_t>(series),
                                  .progress = progress};
    entry.is_p2p = made->is_p2p();
    entry.hides_start = settings_.is_from_hook;
    if (entry.is_finished() && settings_.has_timing) entry.duration_ns = static_cast<float>(call.duration_ms * kNsInMs);
    if (call.surplus != 0)
      history.surpluses.push_back({{entry.series, entry.sequence}, static_cast<uint64_t>(call.surplus)});
    history.calls.push_back(made);
    history.entries.push_back(entry);
  }
  if (own.completed) history.statuses[diagnosis::Series().local_id].completed = *own.completed;
  history.is_whole = true;
  history.left_group_at = own.left_group_at;
  history.timeout_ns = 600'000 * kNsInMs;
  history.last_time = own.now;
  if (own.last_dump != 0) {
    history.dumped_at = own.last_dump;
  } else if (own.end.kind != model::ProcessEnd::Kind::unknown || own.is_frozen) {
    history.dumped_at = own.now;
  } else if (settings_.dump_after_ms) {
    history.dumped_at = std::ranges::max(ranks_, {}, &Rank::now).now + *settings_.dump_after_ms * kNsInMs;
  }
  if (own.has_timed_out) evidence.process.timed_out_at = std::max(history.dumped_at, own.now);
  evidence.process.seen_until = evidence.process.alive_until = history.dumped_at;
  if (own.end.kind == model::ProcessEnd::Kind::unknown && !own.is_frozen)
    evidence.process.dumped_at = history.dumped_at;
  history.has_own_numbers = has_own_numbers;
  if (settings_.ranks_per_host != 0) evidence.process.host = "host" + std::to_string(rank / settings_.ranks_per_host);
  evidence.process.is_running = settings_.is_alive_on_gpus;
  if (settings_.is_alive_on_gpus) evidence.process.gpus = {"GPU"};
  evidence.group_of_series.resize(history.all_series.size());
  return evidence;
}

void StagedJob::add_groups(diagnosis::Evidence& evidence) const {
  for (const Rank& rank : ranks_) {
    for (const Entry& entry : rank.entries) evidence.notes[entry.call.group];
  }
  for (auto& [name, note] : evidence.notes) {
    diagnosis::GroupEvidence group{.name = name, .key = name, .knows_order = true};
    std::vector<int> listed;
    for (const int rank : evidence.world) {
      if (name != "world" && name.find(std::to_string(rank)) == std::string::npos) continue;
      listed.push_back(rank);
      diagnosis::Member& member = group.members.emplace_back(diagnosis::Member{rank});
      if (!evidence.ranks.contains(rank)) continue;
      member.evidence = &evidence.ranks.at(rank);
      const auto& all_series = member.evidence->history.all_series;
      const auto series = std::ranges::find(all_series, name, &diagnosis::Series::group);
      if (series == all_series.end()) continue;
      member.series = static_cast<int>(series - all_series.begin());
      member.evidence->group_of_series.at(member.series) = static_cast<uint32_t>(evidence.groups.size());
    }
    note.members = std::make_shared<const std::vector<int>>(std::move(listed));
    evidence.groups.push_back(std::move(group));
  }
}

StagedJob::Judged StagedJob::judge() const {
  diagnosis::Evidence evidence;
  evidence.other_attempts = other_attempts;
  evidence.other_runs = other_runs;
  evidence.strangers = strangers;
  evidence.warps = warps_;
  evidence.has_nameless_dumps = has_nameless_dumps;
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
    evidence.world.insert(rank);
    if (ranks_[rank].has_dump) evidence.ranks.emplace(rank, evidence_of(rank));
  }
  add_groups(evidence);
  diagnosis::reopen_false_ends(evidence);
  const diagnosis::Facts facts(
      evidence, {.find_open_scopes = [&] { return analysis::OpenScopes{.channels = channels_, .kernels = kernels_}; },
                 .measure_device_waits = [] { return false; },
                 .judge_attempt = [&](int) { return finding_of_other_attempts; }});
  return {diagnosis::apply_rules(facts)};
}

std::string StagedJob::outline() const {
  const Judged judged = judge();
  std::string text(diagnosis::kVerdictNames.at(static_cast<size_t>(judged.verdict)));
  for (const diagnosis::Finding& each : judged.findings) {
    text.append(&each == judged.findings.data() ? ": " : ", ").append(each.rule);
    for (const int rank : each.culprits)
      text.append(rank == *each.culprits.begin() ? "[" : ",").append(std::to_string(rank));
    if (!each.culprits.empty()) text += ']';
  }
  return text;
}

diagnosis::Finding StagedJob::finding(std::string_view rule) const {
  const Judged judged = judge();
  const auto found = std::ranges::find(judged.findings, rule, &diagnosis::Finding::rule);
  if (found == judged.findings.end()) throw std::runtime_error(std::string(rule) + " found nothing: " + outline());
  return *found;
}

std::set<int> StagedJob::suspects() const { return judge().suspects; }

std::set<int> StagedJob::victims() const { return judge().victims; }

std::set<int> StagedJob::ranks_with_stacks() const {
  std::set<int> ranks;
  Judged judged = judge();
  for (diagnosis::StackGroup& group : judged.stacks) ranks.merge(group.ranks);
  return ranks;
}

}  // namespace warptape::test
