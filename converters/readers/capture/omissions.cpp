#include "readers/capture/omissions.hpp"

#include <algorithm>
#include <bit>
#include <warptape/device/gate.hpp>

namespace warptape::readers {
namespace {

/// A note has only the low 48 bits of its time.
constexpr u32 kSpareBits = 64 - 48;

int64_t ticks_between(u64 from, u64 to) { return static_cast<int64_t>((to - from) << kSpareBits) >> kSpareBits; }

bool has_number(const BusyInterval& execution, u32 replay) {
  return (execution.coverage.replays >> (replay & detail::kReplayMask) & 1) != 0;
}

/// Whether the channels belong to the replay that the note left out. They recorded because they had taken no part in
/// `previous`, and mistook its verdict for their own.
bool has_only_stragglers(const BusyInterval& execution, const BusyInterval& previous, const capture::Omission& note) {
  const u64 numbers = previous.coverage.replays;
  const u64 next = std::rotl(numbers, 1) | std::rotl(numbers, 2) | std::rotl(numbers, 3);
  return (execution.coverage.replays & ~(numbers | std::rotr(numbers, 1))) == 0 &&
         (next >> (note.replay & detail::kReplayMask) & 1) != 0;
}

}  // namespace

u64 Omissions::whole_ticks(const capture::Omission& note, u64 near) {
  return near + static_cast<u64>(ticks_between(near, note.ticks));
}

void Omissions::add_gap(u32 device, u64 from, u64 to) {
  devices_[device].has_gaps = true;
  unsorted_gaps_.add({device, std::min(from, to), to});
}

void Omissions::finish(Files files) {
  files_ = files;
  is_full_ = catalog_.is_full();
  for (const auto& [id, described] : catalog_.devices) {
    Device& device = devices_[id];
    device.has_unplaced_loss = finds_unplaced_loss(id);
    device.has_unnamed_skips = catalog_.count_of(id, model::Problem::skips_not_named) != 0;
  }
  merge_gaps();
  sort_notes();
}

void Omissions::merge_gaps() {
  std::optional<Gap> merged;
  std::move(unsorted_gaps_).drain([&](const Gap& gap) {
    if (!merged || merged->device != gap.device || merged->to < gap.from) merged = gap;
    merged->to = std::max(merged->to, gap.to);
    gaps_.append(*merged);
  });
}

void Omissions::sort_notes() {
  struct Clock {
    u64 first;
    u64 last;
  };
  std::map<u32, Clock> clocks;
  model::ExternalSorter<Noted> sorter;
  for (const capture::Omission note : catalog_.omissions) {
    Clock& clock = clocks.try_emplace(note.device, Clock{note.ticks, note.ticks}).first->second;
    clock.last = whole_ticks(note, clock.last);
    sorter.add({note, static_cast<int64_t>(clock.last - clock.first), 0});
  }
  std::pair<u32, u32> grid;
  u64 skips = 0;
  std::move(sorter).drain([&](Noted each) {
    if (const std::pair own(each.note.probe, each.note.grid); std::exchange(grid, own) != own) skips = 0;
    each.skips_before = each.note.level == detail::kSkipped ? skips++ : skips;
    notes_.push_back(each);
  });
}

bool Omissions::finds_unplaced_loss(u32 device) const {
  const Device& own = devices_.at(device);
  // A note that was dropped may have reported a cut.
  model::Problems at_end;
  if (catalog_.ending) at_end += catalog_.ending->problems;
  const bool has_dropped_notes = at_end[model::Problem::notes_dropped] != 0;
  const bool has_unnamed_cut = catalog_.count_of(device, model::Problem::cuts_not_named) != 0 ||
                               (catalog_.count_of(device, model::Problem::channels_cut) != 0 && has_dropped_notes);
  return files_.is_damaged || is_full_ || has_unnamed_cut ||
         catalog_.count_of(device, model::Problem::channels_refused) != 0 ||
         (!own.has_gaps && catalog_.count_of(device, model::Problem::events_lost) > own.explained);
}

bool Omissions::meets_gap(u32 device, const TickInterval& execution) const {
  const size_t after = gaps_.lower_bound({device, execution.end});
  return after != 0 && gaps_[after - 1].device == device && gaps_[after - 1].to > execution.begin;
}

u64 Omissions::ticks_per_microsecond(u32 device) const {
  return catalog_.device(device).description.ticks_per_second / 1'000'000;
}

Omissions::Grid Omissions::grid(const GridId& id, const Launch& launch) const {
  const std::pair wanted(id.probe, id.grid);
  const auto grid_of = [](const Noted& each) { return std::pair(each.note.probe, each.note.grid); };
  return {id, launch, notes_.partition_point([&](const Noted& each) { return grid_of(each) < wanted; }),
          notes_.partition_point([&](const Noted& each) { return grid_of(each) <= wanted; })};
}

size_t Omissions::first_note_from(const Grid& grid, u64 ticks) const {
  return bisect(grid.first_note, grid.end_note,
                [&](size_t index) { return ticks_between(ticks, notes_[index].note.ticks) < 0; });
}

bool Omissions::has_skip(const Grid& grid, u64 after, const BusyInterval& next) const {
  // A channel that opens and closes at once may end a moment before the note is written.
  const u64 until = next.end + std::min(ticks_per_microsecond(grid.id.device), next.begin - after);
  for (size_t index = first_note_from(grid, after + 1); index != grid.end_note; ++index) {
    const capture::Omission note = notes_[index].note;
    if (ticks_between(until, note.ticks) > 0) break;
    if (note.level >= detail::kUnselected) return true;
  }
  return false;
}

Omissions::Predecessor Omissions::predecessor_of(const Grid& grid, const BusyInterval& execution,
                                                 const BusyInterval* previous) const {
  if (const size_t after = first_note_from(grid, execution.end); after != grid.first_note) {
    const capture::Omission note = notes_[after - 1].note;
    if (previous == nullptr || ticks_between(previous->begin, note.ticks) >= 0) {
      // Where the settings leave out several replays in a row, only the first has a note.
      if (note.level == detail::kUnselected) return Predecessor::doubtful;
      if (has_number(execution, note.replay) || has_number(execution, note.replay + 1) ||
          has_number(execution, note.replay + 2))
        return note.level == detail::kSkipped ? Predecessor::skipped : Predecessor::doubtful;
    }
  }
  return devices_.at(grid.id.device).has_unnamed_skips ? Predecessor::doubtful : Predecessor::harmless;
}

u64 Omissions::skips_before(const Grid& grid, const BusyInterval& execution, int64_t slack) const {
  const size_t after = first_note_from(grid, execution.begin);
  if (after == grid.first_note) return 0;
  // A skip is noted as its replay begins, so the execution's own note may come just before its first channel.
  const Noted last = notes_[after - 1];
  const bool is_own =
      ticks_between(execution.begin, last.note.ticks) >= -slack && has_number(execution, last.note.replay);
  return last.skips_before + (!is_own && last.note.level == detail::kSkipped ? 1 : 0);
}

Omissions::GateNotes Omissions::notes_on(const Grid& grid, const BusyInterval& execution,
                                         const BusyInterval* previous) const {
  if (grid.first_note == grid.end_note) return {};
  const bool is_repeated = grid.launch.kind == capture::LaunchKind::repeated;
  // A verdict may be noted a little before the first channel opens, or after the last has closed.
  const auto delay = static_cast<int64_t>(ticks_per_microsecond(grid.id.device));
  const int64_t slack = 20 * delay;
  const auto length = static_cast<int64_t>(std::min<u64>(execution.end - execution.begin, u64{1} << 60));
  GateNotes noted{.skipped_before = skips_before(grid, execution, slack)};
  for (size_t index = is_repeated ? first_note_from(grid, execution.begin - static_cast<u64>(slack)) : grid.first_note;
       index != grid.end_note; ++index) {
    const capture::Omission note = notes_[index].note;
    const int64_t since_begin = ticks_between(execution.begin, note.ticks);
    if (is_repeated && since_begin > length + slack) break;
    // Channels that wrongly assumed that a skipped replay was kept have the number before the skip's.
    const bool is_own = has_number(execution, note.replay) ||
                        (note.level == detail::kSkipped && has_number(execution, note.replay - 1));
    const bool has_stragglers = note.level >= detail::kUnselected && previous != nullptr &&
                                since_begin <= length + delay && has_only_stragglers(execution, *previous, note);
    if (!has_stragglers && (note.level == detail::kUnselected || (is_repeated && !is_own))) {
      // A warp opened a second channel, and the gate mistook that for the start of the next replay.
      noted.has_holes = noted.has_holes || (since_begin > 0 && since_begin < length);
    } else if (note.level >= detail::kUnselected) {
      noted.is_skipped = true;
    } else {
      noted.cut_level = std::max(noted.cut_level, note.level);
    }
  }
  return noted;
}

Omissions::Assessment Omissions::assess(const Grid& grid, const BusyInterval& execution,
                                        const BusyInterval* previous) const {
  const Catalog::Device& device = catalog_.device(grid.id.device);
  const auto [cut_level, is_skipped, has_holes, skipped_before] = notes_on(grid, execution, previous);
  // If a session's capture has no events, its dumps are the only evidence.
  const bool is_evidence =
      execution.unfinished || (is_full_ && execution.coverage.scratch_channels != 0) || !files_.has_capture;
  // A process that was killed may have saved only some of an execution's rings.
  const bool is_half_saved = device.description.is_gated && !catalog_.ending && !execution.unfinished &&
                             device.clock.host_time(execution.end) > device.read_until;
  Shown shown = choose_shown(execution.coverage, cut_level, is_evidence, device.description);
  shown.is_skipped = is_skipped && !is_evidence;
  shown.may_lack_channels = cut_level != 0 || shown.first_sample != 0 || is_skipped || has_holes || is_half_saved ||
                            devices_.at(grid.id.device).has_unplaced_loss || meets_gap(grid.id.device, execution);
  shown.is_partial = shown.is_partial || shown.may_lack_channels;
  return {.shown = shown,
          .has_overflowed = cut_level != 0 || execution.coverage.lost_records != 0,
          .is_noted_as_skipped = is_skipped,
          .skipped_before = skipped_before,
          .predecessor = predecessor_of(grid, execution, previous)};
}

}  // namespace warptape::readers
