// The NCCL plugin's structs, sorted by their ids in bounded memory.
#pragma once

#include "readers/capture/nccl_proxy.hpp"

namespace warptape::readers {

/// One kernel's work as NCCL hands it to the proxy, or one group of calls.
struct NcclGroup {
  u32 id = 0;
  u32 thread = 0;
  model::Time start = 0;  ///< Zero if it has no beginning.
  model::Time end = 0;
  model::Time wall = 0;  ///< What the wall clock read at its end.
  bool follows_launch = false;

  [[nodiscard]] u32 key() const { return id; }
};

/// What is known of a task's time on the GPU.
struct GpuInterval {
  model::Time start = 0;
  model::Time end = 0;
  model::Time error = 0;
  bool is_exact = false;
  bool is_open = false;
};

/// A collective, a send or a receive. The reader works out all but `note` and `created`.
struct NcclTaskState {
  capture::NcclTask note{};
  model::Time created = 0;  ///< Just after its kernel's launch, if that was seen.
  model::Time called = 0;   ///< On the wall clock. Zero if its group has that time.
  std::optional<GpuInterval> on_gpu;
  model::Time first_send = 0;  ///< When its kernel was first seen to send. Zero if that is not known.
  u32 first_flow = 0;          ///< One flow leads to each of its channels and proxy operations.
  u32 flow_count = 0;
  u32 flows_used = 0;
  bool is_p2p = false;
  bool is_ring = false;
  bool may_be_late = false;  ///< As in model::CallSite.
  /// A ring in which every rank takes part. Its kernel sends first, before it waits for any other rank.
  bool begins_by_sending = false;
  bool has_send = false;        ///< Over the network.
  bool may_have_begun = false;  ///< By one of its proxy operations.
  bool is_stale = false;        ///< One of its channels reported another launch's times.
  bool is_overtaken = false;    ///< A later task of its communicator has run.
  bool is_unfinished = false;   ///< For a task with no interval.

  [[nodiscard]] u32 key() const { return note.id; }
  [[nodiscard]] bool lacks_channels() const {
    return is_stale || (note.flags & capture::NcclTask::kLacksChannels) != 0;
  }
};

struct NcclPlanState {
  capture::NcclPlan note;
  model::Time time;

  [[nodiscard]] u32 key() const { return note.id; }
};

/// One block of a task's kernel.
struct NcclChannel {
  capture::NcclChannelBegin begin{};
  u64 end_ticks = 0;
  model::Time seen_start = 0;  ///< By the proxy thread.
  model::Time seen_end = 0;
  bool is_stale = false;

  [[nodiscard]] u32 key() const { return begin.task; }
};

class NcclRecords {
 public:
  /// Returns false for a type that it does not hold.
  bool add(const Collected& record);
  /// After the last add(). It fills the tables.
  void sort();

  /// In the order of their ids.
  void for_each_proxy_operation(const Catalog& catalog, const std::function<void(ProxyOperation&)>& use) const;

  model::PagedVector<NcclGroup> groups;
  model::PagedVector<NcclTaskState> tasks;
  model::PagedVector<NcclPlanState> plans;
  model::PagedVector<NcclChannel> channels;  ///< By their tasks.

 private:
  /// A struct that tells part of what is known of a group, a channel or a proxy operation.
  struct Piece {
    u32 id;
    u32 type;
    model::Time time;
    u32 thread;
    u64 offset;  ///< Of its bytes in `contents_`.

    [[nodiscard]] u32 key() const { return id; }
  };

  template <class Struct>
  void hold(model::ExternalSorter<Piece>& pieces, const Collected& record);
  template <class Struct>
  [[nodiscard]] Struct content_of(const Piece& piece) const;
  void assemble_groups();
  void assemble_channels();

  model::ExternalSorter<NcclTaskState> unsorted_tasks_;
  model::ExternalSorter<NcclPlanState> unsorted_plans_;
  model::ExternalSorter<Piece> group_pieces_;
  model::ExternalSorter<Piece> channel_pieces_;
  model::ExternalSorter<Piece> unsorted_proxy_pieces_;
  model::PagedVector<Piece> proxy_pieces_;
  model::PagedBytes contents_;
};

}  // namespace warptape::readers
