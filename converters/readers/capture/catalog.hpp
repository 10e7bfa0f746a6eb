// All the notes of one capture, ready to be looked up. Those that grow with the length of the job are kept in pages.
#pragma once

#include <algorithm>

#include "capture/events.hpp"
#include "readers/capture/flight_entries.hpp"
#include "readers/capture/site_table.hpp"
#include "readers/capture/steady_time.hpp"

namespace warptape::readers {

/// What a probe was made for: a capture::Launch at a fixed size.
struct Launch {
  model::Text name;
  u64 stream;
  u64 collective;  ///< A flight entry's id, or zero.
  u32 probe;
  int rank;
  capture::LaunchKind kind;
  bool ends_collective;

  [[nodiscard]] u32 key() const { return probe; }
};

class Catalog {
 public:
  struct Device {
    capture::Device description;
    model::PagedVector<model::Bracket> brackets;
    u64 step_ticks = 0;
    model::ClockFit clock;
    int64_t read_until = 0;            ///< Spans that are still open are drawn up to this time.
    model::Problems::ByName problems;  ///< The latest totals from its checkpoints.
  };

  explicit Catalog(model::Texts& table)
      : texts(table), sites(table), entries(table), unknown_kernel_(table.intern("unknown kernel")) {}

  void add(capture::Notes notes);
  /// After the last add(), and before any lookup.
  void finish();

  /// For the index pass. A GPU with no clock sample is placed by its first reading, which came during the session.
  void see_ticks(u32 id, u64 ticks);
  /// For the index pass. Like launch(), but it also counts the probe if its note was lost.
  Launch see_probe(u32 probe);
  /// After the last see_probe().
  void finish_probes();

  /// Each of these makes up a default if the note was lost.
  const Device& device(u32 id);
  [[nodiscard]] Launch launch(u32 probe) const;
  const capture::Group& group(u32 id);
  [[nodiscard]] model::Text stack(u32 id) const;

  /// Returns nothing if the probe has neither a note nor a channel.
  [[nodiscard]] std::optional<Launch> find_launch(u32 probe) const;

  /// Whether the macros wrote the channel, and neither a collector nor NPKit's calls.
  [[nodiscard]] bool is_instrumented(const capture::Channel& channel) const {
    return channel.unit != detail::Unit::context && !collectors.contains(channel.probe);
  }

  [[nodiscard]] model::Time wall_time(int64_t steady) const {
    return steady + std::clamp<int64_t>(process.wall_time, 0, model::kLatestTime - 1) - steady_time(process.host_time);
  }

  /// Whether the capture stopped at its size limit.
  [[nodiscard]] bool is_full() const { return count_of(0, model::Problem::captures_full) != 0; }

  /// One of the counts in a device's checkpoints.
  [[nodiscard]] u64 count_of(u32 device, model::Problem problem) const;

  void add_problems(model::Problems& problems) const;
  /// For the mark model::kStillOpen.
  [[nodiscard]] std::vector<model::Arg> still_open_args(size_t spans, bool has_lost) const;

  /// Call it before the capture lies idle.
  void release();

  model::Texts& texts;
  capture::Process process;
  std::optional<capture::Ending> ending;
  int64_t last_noted = 0;
  SiteTable sites;
  std::map<u32, Device> devices;
  std::map<u32, model::Text> collectors;  ///< The names of the collectors' probes.
  std::map<u32, capture::Group> groups;
  FlightEntries entries;
  model::PagedVector<capture::Omission> omissions;  ///< In the order of the files.
  model::PagedVector<capture::RunningTotal> running_totals;

 private:
  struct Probe {
    u32 id;

    [[nodiscard]] u32 key() const { return id; }
  };

  [[nodiscard]] Launch unknown_launch(u32 probe) const;

  model::Text unknown_kernel_;
  model::ExternalSorter<Launch> unsorted_launches_;
  SortedTable<Launch> launches_;
  model::ExternalSorter<Probe> unsorted_unknown_probes_;
  SortedTable<Probe> unknown_probes_;  ///< They have channels, but their notes were lost.
  std::map<u32, model::Text> stacks_;
  u64 devices_without_clock_ = 0;
};

}  // namespace warptape::readers
