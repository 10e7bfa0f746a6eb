// Where the time of kernels, collectives and ranks went. docs/report.md defines the figures.
#pragma once

#include "timeline/timeline.hpp"

namespace warptape::analysis {

/// Of a set of lengths.
struct Spread {
  uint64_t count = 0;
  double mean_ns = 0;
  int64_t min_ns = 0;
  int64_t p50_ns = 0;
  int64_t p99_ns = 0;
  int64_t max_ns = 0;
};

struct ScopeTime {
  model::Text name;
  bool is_wait = false;
  uint64_t count = 0;
  double self_ns = 0;
};

struct RoleReport {
  model::Text role;
  uint64_t channels = 0;
  double time_ns = 0;             ///< For which its channels were open, and lost no records.
  double overlap_ns = 0;          ///< How much of the waits' time is counted more than once, because pairs overlap.
  std::vector<ScopeTime> scopes;  ///< The longest first.

  [[nodiscard]] double share_of(double ns) const { return time_ns > 0 ? ns / time_ns : 0; }
  [[nodiscard]] double waiting_share() const;
  [[nodiscard]] double unscoped_share() const;
};

/// The longest channel of a kernel, and the scope in which it most exceeds the mean channel of its role.
struct SlowestBlock {
  int rank = 0;
  model::KernelPlace place;
  std::array<uint32_t, 3> block{};
  int64_t ns = 0;

  struct Cause {
    std::optional<model::Text> scope;  ///< Nothing stands for the time outside all scopes.
    double extra_ns = 0;
    uint64_t count = 0;
    double mean_count = 0;
  };
  Cause cause;
};

/// Over the launches that have ended, and whose blocks all recorded. Longer launches weigh more.
struct SmUse {
  uint64_t launches = 0;
  double sms = 0;
  double unused_sms = 0;  ///< They had no channel at any time.
  double busy_share = 0;
  double tail_idle_sms = 0;  ///< They were used, and have finished when the tail begins.
  double tail_share = 0;
  /// The busy share in equal steps from a launch's start to its end.
  std::array<double, 100> busy_over_time{};
};

struct KernelReport {
  std::string name;
  uint64_t launches = 0;
  uint64_t launches_skipped = 0;
  uint64_t launches_unfinished = 0;  ///< They count in no other figure.
  bool is_partial = false;
  bool has_gaps = false;  ///< Some channels lost records, so its channels cannot be compared scope by scope.
  Spread launch_lengths;
  Spread block_lengths;
  std::optional<SmUse> sm_use;
  std::optional<SlowestBlock> slowest_block;
  std::vector<RoleReport> roles;  ///< By name.
};

struct RankReport {
  int rank = 0;
  int64_t total_ns = 0;
  int64_t compute_ns = 0;
  int64_t communication_ns = 0;
  int64_t exposed_communication_ns = 0;
  int64_t idle_ns = 0;
  bool is_partial = false;

  /// Only copies and fills ran.
  [[nodiscard]] int64_t memory_ns() const { return total_ns - compute_ns - exposed_communication_ns - idle_ns; }
};

/// How long each rank waited for each other.
class WaitMatrix {
 public:
  using Pairs = std::map<std::pair<int, int>, double>;

  void add(int waiting, int awaited, double ns) {
    constexpr size_t kMaxPairs = 1 << 18;
    caused_ns_[awaited] += ns;
    if (pairs_.size() < kMaxPairs || pairs_.contains({waiting, awaited})) {
      pairs_[{waiting, awaited}] += ns;
    } else {
      is_partial = true;
    }
  }

  /// By the rank that waits, and then the rank that it waits for.
  [[nodiscard]] const Pairs& pairs() const { return pairs_; }
  /// By the rank that is waited for. It also has the pairs that found no room.
  [[nodiscard]] const std::map<int, double>& caused_ns() const { return caused_ns_; }

  bool is_partial = false;

 private:
  Pairs pairs_;
  std::map<int, double> caused_ns_;
};

/// The collectives of one name whose sizes are at least `min_bytes`, and less than twice that.
struct SizeClass {
  std::string name;
  uint64_t min_bytes = 0;
  uint64_t count = 0;
  double ns = 0;
  double bytes = 0;
  double bus_bytes = 0;
};

struct CollectiveReport {
  uint64_t matched = 0;            ///< Collectives that show who arrived last.
  uint64_t unmeasured = 0;         ///< Those that would, if their lengths were known.
  double matched_ns = 0;           ///< The lengths of all ranks' parts in the matched ones.
  std::set<int> unfinished_ranks;  ///< Each is in a collective, send or receive that had not ended.
  WaitMatrix waits;
  WaitMatrix peer_waits;  ///< From the waits in kernels that name a peer.
  std::vector<SizeClass> sizes;
};

struct Report {
  std::vector<KernelReport> kernels;  ///< The longest in total first.
  std::vector<RankReport> ranks;
  CollectiveReport collectives;
  model::Problems problems;
};

Report compute_report(const timeline::Timeline& timeline);

}  // namespace warptape::analysis
