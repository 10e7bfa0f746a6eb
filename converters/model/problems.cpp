#include "model/problems.hpp"

#include <algorithm>
#include <numeric>

#include "capture/problem_names.hpp"

namespace warptape::model {
namespace {

constexpr std::array<ProblemInfo, kProblemCount> kProblemTable = {{
    {Problem::activity_gaps, "activity_gaps", Severity::loss,
     "periods in which [the job's own profiler](kernel-activity.md#other-profilers) had CUPTI",
     "the job's own profiler had CUPTI, so kernels, copies and calls of those times are missing"},
    {Problem::activity_interrupted, "activity_interrupted", Severity::loss,
     "kernels, copies and calls that still ran when the job's own profiler started",
     "these kernels, copies and calls still ran when the job's own profiler started, and are left out"},
    {Problem::activity_lost, "activity_lost", Severity::loss,
     "records of [kernel activity](kernel-activity.md) that found no room; a last flush that did not end counts as one",
     "kernels, copies, calls or ranges came faster than they were written; lower WARPTAPE_ACTIVITY"},
    {Problem::activity_unfinished, "activity_unfinished", Severity::loss,
     "kernels, copies and calls that had not ended at a dump or at exit",
     "these kernels, copies and calls had not ended at a dump or at exit, and have no times"},
    {Problem::activity_without_call, "activity_without_call", Severity::notice,
     "kernels and copies whose launching call was not seen",
     "the calls that launched these kernels and copies were not seen, so they have no scope"},
    {Problem::captures_full, capture::problem::kCapturesFull, Severity::loss,
     "captures that stopped at their size limit", "they stopped at WARPTAPE_CAPTURE_MIB; only dumps have later events"},
    {Problem::captures_not_closed, "captures_not_closed", Severity::loss,
     "captures of a process that still runs or was killed",
     "the process still runs or was killed, so its last events may be missing"},
    {Problem::channel_times_stale, "channel_times_stale", Severity::loss,
     "[NCCL's channels](nccl.md#versions) that may have reported another launch's times, and are left out",
     "NCCL had lost count of these channels' launches, so they are left out; their collectives are timed otherwise"},
    {Problem::channels_cut, capture::problem::kChannelsCut, Severity::loss,
     "channels that are left out because [their launch did not fit](launches.md#a-launch-that-does-not-fit)",
     "their launches did not fit in the rings, so these are left out"},
    {Problem::channels_full, "channels_full", Severity::loss,
     "open channels that keep their oldest events and are full; they count the rest when they close",
     "these keep their oldest events, and will count the rest only when they close"},
    {Problem::channels_not_in_dump, capture::problem::kChannelsNotInDump, Severity::loss,
     "channels of skipped launches that found no scratch ring, so that a dump cannot show them",
     "these were of skipped launches, and found no scratch ring; use WARPTAPE_KEEP=last"},
    {Problem::channels_refused, capture::problem::kChannelsRefused, Severity::loss, "channels that found no free ring",
     "no ring was free; raise WARPTAPE_MEMORY_MIB, or open fewer channels"},
    {Problem::clocks_aligned_by_order, "clocks_aligned_by_order", Severity::doubt,
     "clocks that were corrected by the order of collectives, because the profiles have no sequence numbers",
     "the profiles number no collective, so this holds only if all ranks profiled the same steps; else use --no-align"},
    {Problem::clocks_contradicted, "clocks_contradicted", Severity::doubt,
     "hosts whose collectives no clock offset and drift explain",
     "no offset and drift explain these hosts' collectives, so their clocks were left; are the inputs of one run?"},
    {Problem::collectives_not_matched, "collectives_not_matched", Severity::doubt,
     "collectives that are not linked across ranks, because the profiles have no sequence numbers",
     "the profiles number no collective, and their times disagree; add the flight dumps"},
    {Problem::cuts_not_named, capture::problem::kCutsNotNamed, Severity::doubt,
     "launches that did not fit, and came too fast to be identified; all rows of their device are partial",
     "so many launches did not fit that it is not known which; raise WARPTAPE_MEMORY_MIB"},
    {Problem::damaged_chunks, "damaged_chunks", Severity::loss, "chunks of a capture that are cut short or corrupt",
     "parts of a capture are cut short or corrupt, and were skipped"},
    {Problem::damaged_inputs, "damaged_inputs", Severity::loss,
     "files read only up to their damage, and captures whose black box is not at hand",
     "these files were read up to their damage"},
    {Problem::damaged_records, "damaged_records", Severity::loss,
     "records that are cut short, lack a field or have an impossible time",
     "these are cut short, lack a field or have an impossible time, and were skipped"},
    {Problem::devices_without_clock, "devices_without_clock", Severity::doubt, "GPUs with no clock sample",
     "a GPU's clock samples are missing, so its events are placed only roughly"},
    {Problem::duplicate_inputs, "duplicate_inputs", Severity::notice,
     "files that repeat another input, and are left out", "these repeat another input, and were left out"},
    {Problem::events_lost, capture::problem::kEventsLost, Severity::loss,
     "events that were overwritten or refused; a scope is two events",
     "rings filled before they were read; record less, or raise WARPTAPE_MEMORY_MIB"},
    {Problem::events_past_limit, capture::problem::kEventsPastLimit, Severity::loss,
     "events that came after a capture reached its size limit",
     "the capture was full; raise WARPTAPE_CAPTURE_MIB, or record less"},
    {Problem::events_with_colliding_names, "events_with_colliding_names", Severity::doubt,
     "events whose id two call sites share",
     "two call sites share an id, so their events show both names; rename or move one"},
    {Problem::events_without_names, "events_without_names", Severity::notice,
     "events whose call site was not registered",
     "the kernel was compiled at run time, or its library cannot see warptape_register_site"},
    {Problem::events_without_sync, "events_without_sync", Severity::doubt,
     "NPKit events that no sync event places in time",
     "these are placed only roughly; build NPKit with the TIME_SYNC_CPU and TIME_SYNC_GPU events"},
    {Problem::inputs_without_date, "inputs_without_date", Severity::doubt,
     "inputs whose clock has no date, which are drawn from the start of the others",
     "their clock has no date, so they are drawn from the start of the others"},
    {Problem::inputs_without_rank, "inputs_without_rank", Severity::doubt,
     "inputs that state no rank, and were given a free one", "they were given the lowest ranks that are free"},
    {Problem::kernels_overrun, "kernels_overrun", Severity::doubt,
     "kernels of a profile that outlast several later kernels of their own stream",
     "these outlast later kernels of their own stream, so the profiler may have recorded a wrong end"},
    {Problem::last_moments_only, "last_moments_only", Severity::notice, "sessions of which there are only dumps",
     "these sessions kept only what their rings held at a dump"},
    {Problem::launches_in_doubt, "launches_in_doubt", Severity::doubt,
     "launches that [may be several replays](launches.md#replays-of-a-graph) of a graph; they have `may_be_several`",
     "each may be several replays of a graph; if so, pass probe() the stream that is being captured, and let one warp "
     "record in every replay"},
    {Problem::launches_skipped, capture::problem::kLaunchesSkipped, Severity::loss,
     "launches and replays that were [not recorded](launches.md#skipped-launches) because the drain was behind; each "
     "has a `launch skipped` mark",
     "they came faster than they could be written, so their events are left out; WARPTAPE_LAUNCH_WAIT=on keeps all, "
     "except a graph's replays"},
    {Problem::launches_summed, "launches_summed", Severity::notice,
     "launches in [totals mode](instrumenting.md#totals-mode) that count in their scopes' totals, but have no span and "
     "no channels; each has a `launch summed` mark",
     "these launches came too fast to be shown one by one; their scopes' counts and totals are whole"},
    {Problem::lean_times_in_doubt, "lean_times_in_doubt", Severity::doubt,
     "events of a [lean channel](instrumenting.md#lean-mode) whose anchors were lost, or too far apart",
     "a lean channel went too long without an anchor; call channel.anchor() more often"},
    {Problem::names_dropped, capture::problem::kNamesDropped, Severity::loss,
     "groups and batches of names past the 4 MiB that a dump has for them",
     "a session had too many names and groups for a dump to have all"},
    {Problem::notes_dropped, capture::problem::kNotesDropped, Severity::loss,
     "notes and flight entries that were lost to a slow disk or to the size limit",
     "the disk fell behind or the capture was full, so some launches and flight entries are missing"},
    {Problem::npkit_buffers_full, "npkit_buffers_full", Severity::loss,
     "buffers at NPKit's capacity, where it stops recording",
     "NPKit stopped recording in these, so later events are missing"},
    {Problem::npkit_files_missing, "npkit_files_missing", Severity::loss,
     "gaps in the numbers of a rank's NPKit buffers",
     "a rank's buffers have gaps in their numbers; copy the whole dump"},
    {Problem::npkit_gpu_rate_doubtful, "npkit_gpu_rate_doubtful", Severity::doubt,
     "NPKit buffers that last over twice as long as the host's times allow",
     "these buffers last over twice as long as the host says; check gpu_clock_rate_rank_N"},
    {Problem::npkit_ids_unknown, "npkit_ids_unknown", Severity::notice,
     "NPKit records whose id the header does not define",
     "npkit_event.h does not define them; give that of the traced library with --npkit-header"},
    {Problem::npkit_ranks_with_only_sync_events, "npkit_ranks_with_only_sync_events", Severity::notice,
     "ranks whose NPKit buffers hold only sync events",
     "nothing else was recorded; add -DENABLE_NPKIT_EVENT_<name>_ENTRY and _EXIT to NPKIT_FLAGS, for an algorithm that "
     "the job uses"},
    {Problem::npkit_ranks_without_gpu_events, "npkit_ranks_without_gpu_events", Severity::notice,
     "ranks whose NPKit buffers have proxy events, and no GPU event",
     "no GPU event was recorded; add -DENABLE_NPKIT_EVENT_<name>_ENTRY and _EXIT to NPKIT_FLAGS, for an algorithm that "
     "the job uses"},
    {Problem::npkit_ranks_without_records, "npkit_ranks_without_records", Severity::notice,
     "ranks whose NPKit buffers are all empty", "all their buffers are empty; enable events in NPKIT_FLAGS"},
    {Problem::npkit_records_of_other_size, "npkit_records_of_other_size", Severity::loss,
     "NPKit files whose records are not 16 bytes, and which are left out",
     "these files' records are not 16 bytes, so they are from a changed NPKit, and were left out"},
    {Problem::pairs_in_doubt, "pairs_in_doubt", Severity::doubt,
     R"(pairs with no `key` after a loss in their channel; they have `"end": "doubtful"`)",
     "after a loss, an end may have taken the wrong begin; give such pairs a warptape::key"},
    {Problem::picks_outside_table, "picks_outside_table", Severity::notice, "indices past a table of names",
     "warptape::pick had an index past its table of names"},
    {Problem::proxy_operations_lost, "proxy_operations_lost", Severity::loss,
     "[NCCL's proxy operations](nccl.md) that found the plugin's table full", "NCCL had over 4096 active at once"},
    {Problem::ranges_without_names, "ranges_without_names", Severity::notice,
     "NVTX or ROCTX ranges past a process's 32,768 names; they are named `range`",
     "a process gave its NVTX or ROCTX ranges over 32768 names; leave numbers out of them"},
    {Problem::ranks_do_not_overlap, "ranks_do_not_overlap", Severity::doubt,
     "ranks of an NPKit dump that begin only after another rank has ended",
     "these begin after another rank has ended, so the hosts' clocks differ; do not compare times between ranks"},
    {Problem::records_overwritten, "records_overwritten", Severity::loss,
     "records of a dump's channels that no input has",
     "these channels wrote more than their rings held at the dump, so outer scopes may be missing"},
    {Problem::rings_not_read, capture::problem::kRingsNotRead, Severity::loss,
     "GPUs that a dump shows as they were last read, at most 0.2 s before CUDA failed or blocked",
     "the GPU could not be read for the dump, so it shows an older copy; use WARPTAPE_BLACK_BOX=on"},
    {Problem::scopes_outliving_channel, "scopes_outliving_channel", Severity::loss,
     "scopes still open when their channel closed",
     "the channel was parked or closed inside them, so they have no end"},
    {Problem::several_runs, "several_runs", Severity::doubt,
     "1 if the inputs mix runs, so that each folder was taken for one",
     "a rank has one collective at two times, so ranks are linked and aligned only within each folder"},
    {Problem::skips_not_named, capture::problem::kSkipsNotNamed, Severity::doubt,
     "skipped launches that came too fast to get a mark; later replays' numbers may be too low",
     "these skipped launches have no mark, and later replays' numbers may be too low"},
    {Problem::span_begins_lost, "span_begins_lost", Severity::loss, "ends without a begin",
     "an end has no begin: that was lost, or has another name or key"},
    {Problem::span_ends_lost, "span_ends_lost", Severity::loss, "spans cut short at a loss",
     "these spans are drawn as unfinished, up to the loss"},
    {Problem::times_out_of_order, "times_out_of_order", Severity::doubt, "NPKit events that go back in time",
     "these records go back in time, and were moved forward"},
    {Problem::too_many_open_spans, "too_many_open_spans", Severity::loss,
     "scopes left out, and pairs left unfinished, past 1,024 in a channel",
     "a channel had more than 1024 scopes or pairs open"},
    {Problem::totals_in_doubt, "totals_in_doubt", Severity::doubt,
     "[totals](instrumenting.md#totals-mode) of channels that were open for so long that their sums may have wrapped",
     "these totals may be too small; in totals mode, close a channel and open another at least every 4 s"},
    {Problem::tracing_switched_off, capture::problem::kTracingSwitchedOff, Severity::loss, "sessions that failed",
     "the session failed early and said why on standard error"},
    {Problem::unknown_launches, "unknown_launches", Severity::notice,
     "kernels that have no name, because their notes were lost or damaged",
     "the notes that name these kernels are missing"},
    {Problem::unknown_records, "unknown_records", Severity::loss, "records of a kind that this version does not know",
     "a newer Warptape may be able to read these"},
    {Problem::unreadable_inputs, "unreadable_inputs", Severity::loss, "files that could not be read, and are left out",
     "these files were left out"},
}};

static_assert(std::ranges::all_of(kProblemTable,
                                  [](const ProblemInfo& row) {
                                    return &row == &kProblemTable.at(static_cast<size_t>(row.id));
                                  }),
              "every Problem needs a row, in the order of the enum");

}  // namespace

std::span<const ProblemInfo> problem_table() { return kProblemTable; }

std::string_view name_of(Problem problem) { return kProblemTable.at(static_cast<size_t>(problem)).name; }

std::string_view name_of(Severity severity) {
  constexpr std::array<std::string_view, 3> kNames = {"loss", "doubt", "notice"};
  return kNames.at(static_cast<size_t>(severity));
}

const ProblemInfo* find_problem(std::string_view name) {
  const auto* const found = std::ranges::find(kProblemTable, name, &ProblemInfo::name);
  return found == kProblemTable.end() ? nullptr : found;
}

Problems& Problems::operator+=(const Problems& other) {
  std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus());
  return *this += other.unknown_;
}

void Problems::add(const std::string& name, uint64_t count) {
  if (count == 0) return;
  const ProblemInfo* const known = find_problem(name);
  (known != nullptr ? (*this)[known->id] : unknown_[name]) += count;
}

Problems::ByName Problems::by_name() const {
  ByName counts = unknown_;
  for (const ProblemInfo& row : kProblemTable) {
    if ((*this)[row.id] != 0) counts.emplace(row.name, (*this)[row.id]);
  }
  return counts;
}

uint64_t Problems::total() const {
  uint64_t sum = std::accumulate(counts_.begin(), counts_.end(), uint64_t{0});
  for (const auto& [name, count] : unknown_) sum += count;
  return sum;
}

}  // namespace warptape::model
