#include "capture/notes.hpp"

#include "capture/json_structs.hpp"

namespace warptape::capture {

// NOLINTBEGIN(misc-use-anonymous-namespace): the library finds these by the type's namespace.
WARPTAPE_JSON_ENUM(DumpTrigger, kDumpTriggerNames)
WARPTAPE_JSON_ENUM(LaunchKind, kLaunchKindNames)
WARPTAPE_JSON_ENUM(State, kStateNames)

WARPTAPE_JSON(Process, writer, job, attempt, rank, host, boot_id, pid, start_ticks, host_time, wall_time, capture,
              black_box, keeps_last, holds_lock, dump_time, dump_cause, dump_trigger)
WARPTAPE_JSON(Device, id, ordinal, name, uuid, pci_address, processors, warp_size, ticks_per_second, memory_bytes,
              event_cost_ps, warps_per_processor, ring_budget, ring_bytes, is_gated)
WARPTAPE_JSON(Site, id, names, file, line, schema, is_wait)
WARPTAPE_JSON(Launch, probe, kind, name, rank, stream, collective, host_time, ends_collective)
WARPTAPE_JSON(Omission, device, probe, grid, replay, level, ticks)
WARPTAPE_JSON(RunningTotal, device, probe, role, site, host_time, count, ticks, inner_ticks, bytes)
WARPTAPE_JSON(Group, id, name, ranks, rank, description, backend)
WARPTAPE_JSON(Tensor, sizes, dtype)
WARPTAPE_JSON(FlightEntry, id, name, group, sequence, inputs, outputs, host_time, p2p_sequence, point_to_point, peer,
              in_batch, timeout_ms, stack)
WARPTAPE_JSON(Stack, id, frames)
WARPTAPE_JSON(StateChange, id, state, host_time, duration_ns, is_bound)
WARPTAPE_JSON(ClockSample, device, ticks, earliest, latest, step_ticks)
WARPTAPE_JSON(Checkpoint, device, host_time, problems)
WARPTAPE_JSON(Ending, host_time, problems)
WARPTAPE_JSON(Notes, processes, devices, sites, launches, groups, flight_entries, stacks, state_changes, clock_samples,
              checkpoints, endings, omissions, running_totals)
// NOLINTEND(misc-use-anonymous-namespace)

Chunk encode(const Notes& notes, u64 first_time, u64 last_time) {
  return {ChunkType::notes, 0, first_time, last_time, json_text(notes)};
}

Notes decode_notes(const Chunk& chunk) { return parse_struct<Notes>(chunk.content); }

}  // namespace warptape::capture
