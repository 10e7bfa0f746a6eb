// A capture of GPU kernels with exactly the times that a test gives. A tick is a nanosecond.
#pragma once

#include <string>
#include <vector>
#include <warptape/device/gate.hpp>

#include "capture/events.hpp"
#include "capture/notes.hpp"

namespace warptape::test {

class StagedCapture {
 public:
  struct Scope {
    std::string name;
    u64 start;
    u64 end;
    int peer = -1;
    bool is_wait = false;
  };
  struct Sums {
    std::string name;
    u32 count;
    u32 ticks;
  };
  struct Channel {
    u32 block = 0;
    u32 warp = 0;
    u32 sm = 0;
    std::string role;
    u64 start = 0;
    u64 end = 0;                ///< Zero if it never closes.
    std::vector<Scope> scopes;  ///< One after the other.
    std::vector<Sums> totals;
    u64 lost_records = 0;      ///< Before the first scope.
    std::vector<Scope> pairs;  ///< They all begin, and then end in the same order. A channel has these or scopes.
    bool is_in_scratch_ring = false;
  };

  explicit StagedCapture(u32 sms, int rank = 0)
      : notes_{
            .processes = {{.writer = "test", .rank = rank, .pid = 100 + rank, .wall_time = 1'800'000'000'000'000'000}},
            .devices = {{.id = 1, .processors = sms}},
            .endings = {{}}} {
    for (const u64 time : {u64{0}, u64{60'000'000'000}}) notes_.clock_samples.push_back({1, time, time, time, 1});
  }

  /// The channels' times count from `start`.
  void launch(const std::string& name, u64 start, const std::vector<Channel>& channels,
              capture::LaunchKind kind = capture::LaunchKind::single) {
    const auto probe = static_cast<u32>(notes_.launches.size() + 1);
    notes_.launches.push_back({.probe = probe, .kind = kind, .name = name, .rank = notes_.processes[0].rank});
    for (const Channel& channel : channels) {
      const size_t before = block_.events.size();
      add_events(channel, kZero + start);
      block_.runs.push_back({.channel = {.ring = static_cast<u32>(block_.runs.size()),
                                         .opened = kZero + start + channel.start,
                                         .probe = probe,
                                         .grid = probe,
                                         .block_x = channel.block,
                                         .thread = 32 * channel.warp,
                                         .processor = channel.sm,
                                         .role = channel.role.empty() ? 0 : site_of(channel.role),
                                         .sample = channel.is_in_scratch_ring ? detail::kSkipped : 0},
                             .first = channel.lost_records,
                             .count = static_cast<u32>(block_.events.size() - before),
                             .closed = channel.end == 0 ? 0 : kZero + start + channel.end});
    }
  }

  /// The gate skipped the latest launch, at this time.
  void skip(u64 time) {
    const u32 probe = notes_.launches.back().probe;
    notes_.omissions.push_back({1, probe, probe, 0, detail::kSkipped, kZero + time});
  }

  /// What the skipped launches of the latest launch's kernel have added up by this time.
  void running_total(const Sums& sums, u64 time) {
    notes_.running_totals.push_back(
        {1, notes_.launches.back().probe, 0, site_of(sums.name), kZero + time, sums.count, sums.ticks});
  }

  capture::Notes& notes() { return notes_; }

  [[nodiscard]] std::string bytes() const {
    return capture::file_header() + seal(encode(notes_, 0, 0)) + seal(encode(block_));
  }

 private:
  static constexpr u64 kZero = 1000;

  u32 site_of(const std::string& name, u64 schema = 0) {
    for (const capture::Site& site : notes_.sites) {
      if (site.names[0] == name && site.schema == schema) return site.id;
    }
    const auto id = static_cast<u32>(2 * notes_.sites.size() + 1);
    notes_.sites.push_back({id, {name}, "kernel.cu", id, schema});
    return id;
  }

  void add_events(const Channel& channel, u64 zero) {
    constexpr u64 kPeerSchema = static_cast<u64>(detail::Meaning::peer) << 4;
    for (const Scope& scope : channel.scopes) {
      const u32 site = site_of(scope.name, scope.peer >= 0 ? kPeerSchema : 0);
      if (scope.is_wait) notes_.sites.at(site / 2).is_wait = true;
      block_.events.push_back(
          {zero + scope.start, site_word(site, detail::Kind::scope_begin), static_cast<u32>(scope.peer)});
      block_.events.push_back({zero + scope.end, 0, 0});
    }
    for (const detail::Kind kind : {detail::Kind::pair_begin, detail::Kind::pair_end}) {
      for (const Scope& pair : channel.pairs)
        block_.events.push_back({zero + (kind == detail::Kind::pair_begin ? pair.start : pair.end),
                                 site_word(site_of(pair.name), kind), 0});
    }
    for (const Sums& sums : channel.totals) {
      block_.events.push_back({zero + channel.end, extended_word(detail::Extension::total, 1), site_of(sums.name)});
      block_.events.push_back({sums.count, control_word(detail::Control::continuation), sums.ticks});
    }
  }

  capture::Notes notes_;
  capture::EventBlock block_{1, {}, {}};
};

}  // namespace warptape::test
