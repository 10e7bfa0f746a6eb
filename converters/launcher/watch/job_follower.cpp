#include "launcher/watch/job_follower.hpp"

#include <fcntl.h>

#include <algorithm>
#include <ranges>

#include "capture/process_report.hpp"
#include "model/trace.hpp"

namespace warptape::launcher {
namespace {

constexpr Seconds kSubscriptionLength{600};
constexpr Seconds kMinStall{5};
constexpr Seconds kRateWindow{10};
constexpr size_t kMaxGroups = 1 << 16;

u64 whole_ms(Seconds length) { return static_cast<u64>(length.count() * 1000); }
Seconds from_ms(u64 ms) { return Seconds(static_cast<double>(ms) / 1000); }

std::optional<capture::Heartbeat> read_heartbeat(const std::string& live_file) try {
  const std::string path = live_file.substr(0, live_file.rfind('.')).append(capture::kHeartbeatExtension);
  return capture::parse_heartbeat(capture::File(path, O_RDONLY | O_NONBLOCK).read(0, capture::kMaxHeartbeatBytes));
} catch (const std::system_error&) {
  return std::nullopt;
}

}  // namespace

// The folder's file system then gets at most about 8,000 writes a second, and as many reads.
Seconds JobFollower::period() const { return Seconds(std::max(1.0, static_cast<double>(sessions_.size()) / 8192)); }

Seconds JobFollower::silence_limit() const { return Seconds(2) + 3 * period(); }

Seconds JobFollower::stall_limit() const {
  return std::max({kMinStall, silence_limit(), 3 * (usual_pause_.length() - period())});
}

bool JobFollower::awaits_answers(Seconds now) const {
  return std::ranges::any_of(std::views::values(sessions_), [&](const Session& session) {
    return session.state == State::unheard && now - session.heard <= silence_limit();
  });
}

std::vector<DumpTarget> JobFollower::open_sessions() const {
  std::vector<DumpTarget> open;
  for (const Session* session : std::views::values(ranks_)) {
    if (session->state != State::closed) open.push_back(session->target());
  }
  return open;
}

void JobFollower::find_sessions(Seconds now) {
  namespace fs = std::filesystem;
  next_search_ = now + period() * (period().count() * period().count() - 0.5);
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder_, fs::directory_options::skip_permission_denied, error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string& path = entry->path().native();
    if (path.ends_with(capture::kControlFileExtension) && !sessions_.contains(path)) add_session(path, now);
    if (path.ends_with(capture::kProcessEventsExtension) && !reports_.contains(path)) add_report(path, now);
  }
  has_searched_ = has_searched_ || !error || error == std::errc::no_such_file_or_directory;
}

void JobFollower::add_session(const std::string& live_file, Seconds now) {
  std::optional<DumpTarget> found = session_of_file(live_file);
  if (!found) return;
  const bool is_dead = is_known_dead(*found);
  const bool is_known_alive = !is_dead && has_local_lock(*found);
  Session& session =
      sessions_[live_file] = {live_file, std::move(found->process), is_dead ? State::dead : State::unheard, false, now};
  if (!is_dead) {
    // A heartbeat that is already there may be old, so only the next counts.
    if (const std::optional<capture::Heartbeat> old = read_heartbeat(live_file)) session.beat = old->number;
    subscribe(session, now);
  }
  // One that is dead, and was not there at the last search, has come and gone since.
  if (is_known_alive || (is_dead && has_searched_)) join_run(session, now);
}

// A rank that fails as it starts may open and close its session between two searches. It still leaves its report.
void JobFollower::add_report(const std::string& path, Seconds now) try {
  const std::string live_file =
      path.substr(0, path.size() - capture::kProcessEventsExtension.size() - 1).append(capture::kControlFileExtension);
  if (has_searched_ && !sessions_.contains(live_file)) {
    if (std::filesystem::exists(live_file)) return;
    const capture::ReportedProcess own =
        capture::decode_process_report(capture::File(path, O_RDONLY | O_NONBLOCK).read(0, 4096)).process;
    const capture::Process process{.job = own.job,
                                   .attempt = own.attempt,
                                   .rank = own.rank,
                                   .pid = own.pid,
                                   .start_ticks = own.start_ticks,
                                   .wall_time = own.time};
    join_run(sessions_[live_file] = {live_file, process, State::closed}, now);
  }
  reports_.insert(path);
} catch (const std::runtime_error&) {
  // It may be whole at the next search.
  return;
}

void JobFollower::subscribe(Session& session, Seconds now) const try {
  session.subscribed = now;
  capture::subscribe(session.live_file, {whole_ms(period()), whole_ms(kSubscriptionLength)});
} catch (const std::system_error& error) {
  if (error.code() == std::errc::permission_denied)
    throw model::UsageError(error.what() + std::string("; run it as the job's user"));
}

// A new run begins with another job or attempt, or when a rank that has ended starts again in another process.
void JobFollower::join_run(Session& session, Seconds now) {
  const capture::Process& process = session.process;
  const bool is_other = std::tie(process.job, process.attempt) != std::tie(job_, attempt_);
  if (run_ != 0 && is_other && process.wall_time < run_start_) return;
  const auto [first, end] = ranks_.equal_range(process.rank);
  const bool is_restart =
      first != end && std::all_of(first, end, [&](const auto& each) {
        const Session& other = *each.second;
        return other.state != State::beating && other.state != State::unheard &&
               std::tie(other.process.pid, other.process.start_ticks) != std::tie(process.pid, process.start_ticks);
      });
  if (run_ == 0 || is_other || is_restart) {
    ++run_;
    std::tie(job_, attempt_, run_start_) = std::tie(process.job, process.attempt, process.wall_time);
    std::erase_if(ranks_, [&](const auto& each) {
      return is_other || (each.second->state != State::beating && each.second->state != State::unheard);
    });
    last_progress_.reset();
    usual_pause_ = {};
    for (Group& group : groups_) group.recent_calls.clear();
  }
  session.is_of_run = true;
  session.heard = now;
  ranks_.emplace(process.rank, &session);
}

void JobFollower::take(Session& session, const capture::Heartbeat& heartbeat, Seconds now) {
  if (!session.is_of_run) join_run(session, now);
  const bool has_changed = session.state == State::unheard || heartbeat.progress.changes != session.changes;
  const auto [first, end] = ranks_.equal_range(session.process.rank);
  if (has_changed && std::any_of(first, end, [&](const auto& each) { return each.second == &session; })) {
    const Seconds changed = now - from_ms(heartbeat.still_ms);
    last_progress_ = std::max(last_progress_.value_or(changed), changed);
  }
  session.state = State::beating;
  session.heard = now;
  session.beat = heartbeat.number;
  session.changes = heartbeat.progress.changes;
  session.timeout_ms = heartbeat.timeout_ms;
  session.is_of_library = heartbeat.progress.is_of_library;
  session.calls.clear();
  for (const auto& [name, calls] : heartbeat.progress.groups) {
    if (groups_.size() == kMaxGroups && !group_numbers_.contains(name)) continue;
    const auto [place, is_new] = group_numbers_.try_emplace(name, groups_.size());
    if (is_new) groups_.push_back({name, {}});
    session.calls.emplace_back(place->second, calls);
  }
}

void JobFollower::listen(Session& session, Seconds now) {
  if (session.state == State::closed || session.state == State::dead) return;
  const std::optional<capture::Heartbeat> heartbeat = read_heartbeat(session.live_file);
  if (heartbeat && heartbeat->number != session.beat) {
    take(session, *heartbeat, now);
  } else if (std::error_code error; !heartbeat && !std::filesystem::exists(session.live_file, error) && !error) {
    session.state = State::closed;
  } else if (is_known_dead(session.target())) {
    session.state = State::dead;
  } else if (now - session.heard > silence_limit() && session.is_of_run) {
    session.state = State::silent;
  }
  if (session.state != State::closed && now - session.subscribed > kSubscriptionLength / 2) subscribe(session, now);
}

// Heartbeats are not written together. A rank lags only if it is further behind than that explains.
std::vector<GroupRate> JobFollower::rate_groups(Seconds now) {
  const auto sessions = std::views::values(ranks_);
  const bool has_framework =
      std::ranges::any_of(sessions, [](const Session* each) { return !each->is_of_library && !each->calls.empty(); });
  auto shown = sessions | std::views::filter([&](const Session* each) { return each->is_of_library != has_framework; });
  std::map<uint32_t, GroupRate> rates;
  for (const Session* session : shown) {
    for (const auto& [group, calls] : session->calls)
      rates[group].calls = std::max<uint64_t>(rates[group].calls, calls);
  }
  for (auto& [number, rate] : rates) {
    auto& [name, recent] = groups_[number];
    rate.group = name;
    recent.emplace_back(now, rate.calls);
    while (recent.size() > 2 && now - recent.front().first > kRateWindow) recent.pop_front();
    const auto [then, before] = recent.front();
    if (now > then && rate.calls >= before)
      rate.calls_per_second = static_cast<double>(rate.calls - before) / (now - then).count();
  }
  const Seconds delay = Seconds(2) + period();
  const bool stands_still = now - last_progress_.value_or(now) > delay;
  // A session's last calls may come after its last heartbeat.
  const auto is_open = [](const Session* each) { return each->state != State::closed; };
  for (const Session* session : shown | std::views::filter(is_open)) {
    for (const auto& [group, calls] : session->calls) {
      GroupRate& rate = rates[group];
      if (!stands_still && !rate.calls_per_second) continue;
      const double allowance = stands_still ? 0 : 1 + rate.calls_per_second.value_or(0) * delay.count();
      if (static_cast<double>(rate.calls - calls) > allowance) rate.laggards.insert(session->process.rank);
    }
  }
  std::vector<GroupRate> all;
  all.reserve(rates.size());
  for (GroupRate& rate : std::views::values(rates)) all.push_back(std::move(rate));
  std::ranges::stable_sort(all, std::greater(),
                           [](const GroupRate& rate) { return std::pair(!rate.laggards.empty(), rate.calls); });
  return all;
}

JobStatus JobFollower::poll(Seconds now) {
  const std::optional<Seconds> before = last_progress_;
  const uint64_t run_before = run_;
  for (Session& session : std::views::values(sessions_)) listen(session, now);
  if (now >= next_search_) find_sessions(now);
  if (run_ == run_before && before && last_progress_ > before)
    usual_pause_.add(last_progress_.value_or(now) - *before, period());

  JobStatus status{.run = run_, .job = job_, .attempt = attempt_, .last_progress = last_progress_.value_or(now)};
  status.has_open_session = std::ranges::any_of(std::views::values(sessions_), [](const Session& session) {
    return session.state != State::closed && session.state != State::dead;
  });
  status.still = now - status.last_progress;
  status.stall_limit = stall_limit();
  const std::array sets = {&status.beating, &status.dead, &status.silent, &status.unheard, &status.closed};
  for (auto next = ranks_.begin(); next != ranks_.end();) {
    const int rank = next->first;
    State state = State::closed;
    for (; next != ranks_.end() && next->first == rank; ++next) {
      state = std::min(state, next->second->state);
      status.timeout = std::max(status.timeout, from_ms(next->second->timeout_ms));
    }
    std::set<int>& ranks = *sets.at(static_cast<size_t>(state));
    ranks.insert(ranks.end(), rank);
  }
  status.groups = rate_groups(now);
  return status;
}

}  // namespace warptape::launcher
