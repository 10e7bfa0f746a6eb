#include "collectors/torch/stall_check.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "os/environment.hpp"

namespace warptape::collectors::torch {
namespace {

using nlohmann::json;
using std::chrono::milliseconds;

/// How long a back end's watchdog may take to see that a collective has ended, with a margin.
milliseconds watchdog_lag(Backend backend) {
  if (backend == Backend::gloo) return milliseconds(0);
  return milliseconds(backend == Backend::nccl ? 300 : 1500);
}

// A batch that PyTorch makes itself, as for an uneven all-gather, is closed under the name of its operation.
bool is_batch_closer(const json& entry) {
  const auto& name = entry.at("profiling_name").get_ref<const std::string&>();
  return name.ends_with(":coalesced") || (name.ends_with("_coalesced") && entry.value("input_sizes", json()).empty());
}

struct Entry {
  explicit Entry(const json& entry)
      : group(entry.at("pg_id")),
        collectives(entry.at("collective_seq_id")),
        p2p_calls(entry.at("p2p_seq_id")),
        created_ns(entry.at("time_created_ns")),
        is_p2p(entry.at("is_p2p")),
        is_completed(entry.at("state") == "completed"),
        is_retired(entry.at("retired")),
        closes_batch(is_batch_closer(entry)) {}

  int64_t group;
  int64_t collectives;
  int64_t p2p_calls;
  int64_t created_ns;
  bool is_p2p;
  bool is_completed;
  bool is_retired;
  bool closes_batch;
};

// ProcessGroupNCCL also records sends and receives that are only captured into a graph. It never retires those, and
// leaves them out of its counts. Sends and receives are numbered separately from collectives, so equal counts do not
// prove that everything has ended.
bool may_be_enqueued(const Entry& entry, const json& dump) {
  const json& counts = dump.at("pg_status").at(std::to_string(entry.group));
  const json& enqueued = counts.at("last_enqueued_collective");
  return enqueued != counts.at("last_completed_collective") ||
         ((entry.is_p2p || entry.closes_batch) && enqueued == std::to_string(entry.p2p_calls)) ||
         (!entry.is_p2p && enqueued == std::to_string(entry.collectives));
}

// Without its event cache, PyTorch frees the events of a captured send while the entry still points to them. In that
// case the entries are not read unless the counts show unfinished work.
bool may_query_events(const json& counts) {
  const std::optional<std::string_view> cache = runtime::text_of({"TORCH_NCCL_CUDA_EVENT_CACHE"});
  if (!cache || cache->find_first_of("1yYtT") == 0) return true;
  return std::ranges::any_of(counts.at("pg_status"), [](const json& group) {
    return group.at("last_enqueued_collective") != group.at("last_completed_collective");
  });
}

/// PyTorch aborts the job at an entry's timeout, so the dump must come well before that.
milliseconds limit_for(const json& entry) {
  const milliseconds own(entry.value("timeout_ms", int64_t{0}));
  return own.count() > 0 ? std::max(own / 3 * 2, milliseconds(1)) : milliseconds::max();
}

/// The entries that the job still waits for.
struct Awaited {
  int64_t newest_ns = 0;  ///< Its creation time, or zero if there is none.
  milliseconds limit = milliseconds::max();
};

Awaited awaited_in(Backend backend, const json& dump) {
  struct Later {
    std::optional<std::pair<int64_t, int64_t>> batch;  ///< The numbers of the nearest closing entry.
    bool has_completed_collective = false;
  };
  Awaited awaited;
  if (!dump.contains("entries")) return awaited;
  std::map<int64_t, Later> groups;
  for (const json& item : std::views::reverse(dump.at("entries").get_ref<const json::array_t&>())) {
    const Entry entry(item);
    Later& later = groups[entry.group];
    // The members of a batch are never retired. Its closing entry has the state of all.
    const bool is_member = !entry.closes_batch && later.batch == std::pair(entry.collectives, entry.p2p_calls);
    if (entry.closes_batch) later.batch = {entry.collectives, entry.p2p_calls};
    // A call that raised an error is never retired either, nor is a Gloo send or receive that nobody waits for. The
    // group carries on past such entries.
    const bool is_left_behind = later.has_completed_collective && (!entry.is_p2p || backend == Backend::gloo);
    if (entry.is_completed && !entry.is_p2p && !entry.closes_batch) later.has_completed_collective = true;
    if (entry.is_retired || entry.is_completed || is_member || is_left_behind) continue;
    if (backend == Backend::nccl && !may_be_enqueued(entry, dump)) continue;
    awaited = {std::max(awaited.newest_ns, entry.created_ns), std::min(awaited.limit, limit_for(item))};
  }
  return awaited;
}

}  // namespace

std::optional<milliseconds> StallCheck::poll() {
  const runtime::Deadline now = runtime::in({});
  if (now >= next_check_) {
    constexpr milliseconds kMaxPeriod(1000);
    next_check_ = runtime::in(timeout_.count() == 0 ? kMaxPeriod : std::min(timeout_ / 8, kMaxPeriod));
    check_call_.start([this] { look(); });
  }
  // PyTorch queries CUDA only for unretired entries. So if no answer comes, such an entry exists and CUDA is blocked.
  runtime::Deadline due = answer_due_;
  const bool is_blocked = now >= due && answer_due_.compare_exchange_strong(due, runtime::Deadline::max());
  return is_blocked || has_stalled_.exchange(false) ? std::optional(limit_.load()) : std::nullopt;
}

std::vector<capture::GroupCalls> StallCheck::calls() const {
  std::unique_lock lock(counts_mutex_);
  const std::string counts = counts_;
  lock.unlock();
  std::vector<capture::GroupCalls> groups;
  const json statuses = counts.empty() ? json() : json::parse(counts).value("pg_status", json());
  for (const auto& [id, status] : statuses.items()) {
    const int64_t calls = std::stoll(status.at("last_enqueued_collective").get<std::string>());
    if (calls > 0) groups.push_back({std::string(name_of(backend_)) + ':' + id, static_cast<u64>(calls)});
  }
  return groups;
}

std::optional<std::string> StallCheck::read_entries() {
  if (backend_ != Backend::nccl) return recorder_.json(Entries::all);
  const milliseconds timeout = limit_;
  answer_due_ = std::max(runtime::in(std::max(timeout / 8, milliseconds(5000))), still_since_ + timeout);
  std::string dump;
  try {
    dump = recorder_.json(Entries::all);
  } catch (const std::exception&) {
    answer_due_ = runtime::Deadline::max();
    throw;
  }
  if (answer_due_.exchange(runtime::Deadline::max()) == runtime::Deadline::max()) return std::nullopt;
  return dump;
}

// Only the entries say what a group's timeout is. They are slow to read, so they are read in a pause, and again only if
// there are new groups.
void StallCheck::learn_group_timeouts() {
  const json counts = json::parse(counts_);
  const size_t groups = counts.value("pg_status", json()).size();
  if (groups == known_groups_ || (backend_ == Backend::nccl && !may_query_events(counts))) return;
  known_groups_ = groups;
  const std::optional<std::string> dump = read_entries();
  for (const json& entry : dump ? json::parse(*dump).value("entries", json()) : json())
    shortest_limit_ = std::min(shortest_limit_, limit_for(entry));
  limit_ = shortest_limit_;
}

// Work ends out of order, so the counts alone cannot say that something is unfinished.
void StallCheck::look() {
  const runtime::Deadline now = runtime::in({});
  if (std::string counts = recorder_.json(Entries::none); counts != counts_) {
    const std::lock_guard lock(counts_mutex_);
    counts_ = std::move(counts);
    still_since_ = now;
    has_looked_ = false;
    limit_ = shortest_limit_;
    ++changes_;
    return;
  }
  if (has_looked_ || timeout_.count() == 0) return;
  const auto is_due = [&] { return now >= still_since_ + limit_.load() + watchdog_lag(backend_); };
  constexpr milliseconds kPause(1900);
  if (!is_due() && now >= still_since_ + kPause) learn_group_timeouts();
  if (!is_due()) return;
  has_looked_ = true;

  if (backend_ == Backend::nccl && !may_query_events(json::parse(counts_))) return;
  const std::optional<std::string> dump = read_entries();
  const auto [newest, limit] = dump ? awaited_in(backend_, json::parse(*dump)) : Awaited();
  // The group with the shortest timeout may not be among those that wait.
  limit_ = std::min(limit, timeout_);
  has_looked_ = newest == 0 || is_due();
  if (!has_looked_) return;
  // An idle job may have gone on since the counts were read.
  if (newest <= newest_reported_ns_ || recorder_.json(Entries::none) != counts_) return;
  newest_reported_ns_ = newest;
  has_stalled_ = true;
}

}  // namespace warptape::collectors::torch
