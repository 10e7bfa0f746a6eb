// The model and the groups on the wire. Members are bound by position, so that one that is added to a struct and not
// here does not compile.
#pragma once

#include <bit>
#include <cereal/types/map.hpp>
#include <cereal/types/memory.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>
#include <unordered_set>

#include "cluster/wire.hpp"
#include "readers/input_group.hpp"

namespace warptape::cluster {

template <class T, class... Kinds>
concept OneOf = (std::same_as<T, Kinds> || ...);

/// These hold no pointer, and go as their bytes.
template <class T>
concept Plain = OneOf<T, model::Row, model::Flow, model::Inside, model::GroupStatus, model::WarpId>;

template <class Wire, Plain T>
void serialize(Wire& wire, T& plain) {
  static_assert(std::is_trivially_copyable_v<T>);
  wire(cereal::binary_data(&plain, sizeof plain));
}

/// It arrives as a std::string does.
inline void save(Outgoing& out, const std::string_view& text) {
  out(cereal::size_type{text.size()}, cereal::binary_data(text.data(), text.size()));
}

inline void save(Outgoing& out, const model::Value& value) {
  out(static_cast<uint8_t>(value.index()));
  std::visit([&](const auto& held) { out(held); }, value);
}

inline void load(Incoming& in, model::Value& value) {
  static_assert(std::is_same_v<model::Value, std::variant<int64_t, uint64_t, double, model::Text, std::string_view>>);
  switch (in.next<uint8_t>()) {
    case 0: value = in.next<int64_t>(); break;
    case 1: value = in.next<uint64_t>(); break;
    case 2: value = in.next<double>(); break;
    case 3: value = in.next_text(); break;
    default: value = in.next_view();
  }
}

template <class Wire>
void serialize(Wire& wire, model::Arg& arg) {
  auto& [key, value] = arg;
  wire(key, value);
}

/// It arrives as a vector.
template <class T>
void save(Outgoing& out, const std::span<const T>& items) {
  out(cereal::size_type{items.size()});
  for (const T& item : items) out(item);
}

template <class T>
void load_over(Incoming& in, std::vector<T>& items, const T& blank) {
  items.resize(in.next<cereal::size_type>(), blank);
  for (T& item : items) in(item);
}

inline void load(Incoming& in, std::vector<model::Arg>& args) { load_over(in, args, {in.blank(), {}}); }

template <class Wire>
void serialize(Wire& wire, model::Track& track) {
  auto& [rank, path, kernel, event_cost_ns] = track;
  wire(rank, path, kernel, event_cost_ns);
}

/// But for what it only points to: its arguments, flows, collective and place.
template <class Wire>
void serialize(Wire& wire, model::Span& span) {
  auto& [row, category, name, start, end, unfinished, args, flows, parent_follows, inside, bytes, bus_bytes,
         is_measured, is_partial, is_wait, collective, share_of_collective, place, awaited_rank, work] = span;
  wire(row, category, name, start, end, unfinished, parent_follows, inside, bytes, bus_bytes, is_measured,
       share_of_collective, is_partial, is_wait, awaited_rank, work);
}

/// But for its arguments.
template <class Wire>
void serialize(Wire& wire, model::Mark& mark) {
  auto& [row, category, name, time, args] = mark;
  wire(row, category, name, time);
}

template <class Wire>
void serialize(Wire& wire, model::Call& call) {
  auto& [name, stack, back_end, library, operation, peer, is_send, closes_batch, work, dtype, elements, result_elements,
         signature] = call;
  wire(name, stack, back_end, library, operation, peer, is_send, closes_batch, work, dtype, elements, result_elements,
       signature);
}

template <class Wire>
void serialize(Wire& wire, model::CallSite& site) {
  auto& [name, group, call, origin, is_p2p, may_be_late, details, hash] = site;
  wire(name, group, call, origin, is_p2p, may_be_late, details, hash);
}

/// Reads what cereal wrote of a shared pointer. A list that several workers send is stored once.
inline void load(Incoming& in, std::shared_ptr<const std::vector<int>>& members) {
  const auto id = in.next<uint32_t>();
  if ((id & cereal::detail::msb_32bit) == 0) {
    members = std::static_pointer_cast<const std::vector<int>>(in.getSharedPointer(id));
    return;
  }
  auto ranks = in.next<std::vector<int>>();
  const size_t hash =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(ranks.data()), ranks.size() * sizeof(int)});
  members = in.tables()->members.of(hash, [&] { return std::move(ranks); });
  in.registerSharedPointer(id, std::const_pointer_cast<std::vector<int>>(members));
}

template <class Wire>
void serialize(Wire& wire, model::GroupNote& note) {
  auto& [description, members, size] = note;
  wire(description, members, size);
}

template <class Wire>
void serialize(Wire& wire, model::RecorderState& recorder) {
  auto& [local_ids, statuses, is_whole, is_cut, has_own_numbers, last_time, dumped_at, left_group_at, timeout_ns] =
      recorder;
  wire(local_ids, statuses, is_whole, is_cut, has_own_numbers, last_time, dumped_at, left_group_at, timeout_ns);
}

/// A record goes as its bytes. Its site follows, the first time that the log has it.
inline void save(Outgoing& out, const model::CollectiveLog& log) {
  out(log.recorder, log.size());
  std::unordered_set<const model::CallSite*> sent;
  log.for_each([&](const model::Collective& record, std::string_view own_details) {
    out(cereal::binary_data(&record, sizeof record), own_details);
    if (sent.insert(record.site).second) out(*record.site);
  });
}

inline void load(Incoming& in, model::CollectiveLog& log) {
  log.tables = in.tables();
  in(log.recorder);
  std::unordered_map<const model::CallSite*, const model::CallSite*> own_sites;  // By the sender's addresses.
  std::string own_details;
  for (auto left = in.next<uint64_t>(); left != 0; --left) {
    model::Collective record;
    in(cereal::binary_data(&record, sizeof record), own_details);
    const model::CallSite*& own = own_sites[record.site];
    if (own == nullptr) {
      model::CallSite site{in.blank(), in.blank()};
      in(site);
      own = log.tables->sites.of(site.hash, [&] { return std::move(site); }).get();
    }
    record.site = own;
    log.append(record, own_details);
  }
  log.close();
}

template <class Wire>
void serialize(Wire& wire, model::DeviceSummary& device) {
  auto& [name, uuid, pci_address, clock_step_ns, clock_error_ns] = device;
  wire(name, uuid, pci_address, clock_step_ns, clock_error_ns);
}

template <class Wire>
void serialize(Wire& wire, model::Shortfall& shortfall) {
  auto& [kernel, memory_bytes, ring_bytes, block_every] = shortfall;
  wire(kernel, memory_bytes, ring_bytes, block_every);
}

template <class Wire>
void serialize(Wire& wire, model::ProcessEnd& end) {
  auto& [kind, time, code, fault, sender, type, message, stack, cause] = end;
  wire(kind, time, code, fault, sender, type, message, stack, cause);
}

template <class Wire>
void serialize(Wire& wire, model::GpuHealth& health) {
  auto& [uuid, xids, ecc_errors, is_lost, slowdown, slowed_clock_mhz, max_clock_mhz] = health;
  wire(uuid, xids, ecc_errors, is_lost, slowdown, slowed_clock_mhz, max_clock_mhz);
}

template <class Wire>
void serialize(Wire& wire, model::ThreadStack& thread) {
  auto& [pid, tid, system_call, stack] = thread;
  wire(pid, tid, system_call, stack);
}

template <class Wire>
void serialize(Wire& wire, model::ProcessStacks& stacks) {
  auto& [time, still_ns, has_timed_out, activity, threads, workers, busy_worker, native_stack] = stacks;
  wire(time, still_ns, has_timed_out, activity, threads, workers, busy_worker, native_stack);
}

template <class Wire>
void serialize(Wire& wire, model::DeviceFrame& frame) {
  auto& [function, file, line, offset] = frame;
  wire(function, file, line, offset);
}

template <class Wire>
void serialize(Wire& wire, model::LaneGroup& group) {
  auto& [lanes, frames] = group;
  wire(lanes, frames);
}

template <class Wire>
void serialize(Wire& wire, model::NcclWork& work) {
  auto& [collective, algorithm, protocol, waits_to_receive, waits_to_send] = work;
  wire(collective, algorithm, protocol, waits_to_receive, waits_to_send);
}

template <class Wire>
void serialize(Wire& wire, model::WarpState& state) {
  auto& [kernel, fault, is_fault_imprecise, lane_groups, nccl] = state;
  wire(kernel, fault, is_fault_imprecise, lane_groups, nccl);
}

template <class Wire>
void serialize(Wire& wire, model::GpuCore& core) {
  auto& [file_name, warps] = core;
  wire(file_name, warps);
}

template <class Wire>
void serialize(Wire& wire, model::Summary& summary) {
  auto& [kind, attempt, format, job, host, pid, start_ticks, ranks, rank_is_given, start, devices, clock, wall_offset,
         knows_date, argument, fingerprint, folder, finish, shared_file, first_operator, last_operator, capture, groups,
         seen_until, end, stacks, gpu_health, world_size, has_left_script, is_running, dumped_at, timed_out_at,
         core_requested_at, sees_collectives, rank_trust, shortfall, core] = summary;
  wire(kind, attempt, format, job, host, pid, start_ticks, ranks, rank_is_given, start, devices, clock, wall_offset,
       knows_date, argument, fingerprint, folder, finish, shared_file, first_operator, last_operator, capture, groups,
       seen_until, end, stacks, gpu_health, world_size, has_left_script, is_running, dumped_at, timed_out_at,
       core_requested_at, sees_collectives, rank_trust, shortfall, core);
}

template <class Wire>
void serialize(Wire& wire, model::Source& source) {
  auto& [summary, log] = source;
  wire(summary, log);
}

/// But for its source.
template <class Wire>
void serialize(Wire& wire, readers::Opened& opened) {
  auto& [source, damage, failure, failure_names_file] = opened;
  wire(damage, failure, failure_names_file);
}

inline void save(Outgoing& out, const std::filesystem::path& path) { out(path.native()); }
inline void load(Incoming& in, std::filesystem::path& path) { path = in.next<std::string>(); }

template <class Wire>
void serialize(Wire& wire, readers::InputFile& file) {
  wire(file.path);
}

template <class Wire>
void serialize(Wire& wire, readers::SessionFiles& session) {
  auto& [capture, dumps, missing_box, has_died, is_running, dumped_at, timed_out_at, core_requested_at] = session;
  wire(capture, dumps, missing_box, has_died, is_running, dumped_at, timed_out_at, core_requested_at);
}

template <class Wire>
void serialize(Wire& wire, readers::InputGroup& group) {
  auto& [kind, path, files, format, process, session, npkit_header, is_in_memory] = group;
  wire(kind, path, files, format, process, session, npkit_header, is_in_memory);
}

}  // namespace warptape::cluster
