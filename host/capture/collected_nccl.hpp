// What the NCCL plugin writes. Texts are numbers from CollectorSession::text, and peers are ranks of their
// communicator.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "capture/collected.hpp"

namespace warptape::capture {

/// A 64-bit number that needs only 32-bit alignment.
struct Wide {
  u32 low;
  u32 high;

  static Wide of(u64 whole) { return {static_cast<u32>(whole), static_cast<u32>(whole >> 32)}; }
  [[nodiscard]] u64 whole() const { return u64{high} << 32 | low; }
};

/// Repeated in each struct that needs it, because a ring may keep only its newest records.
struct NcclCommunicator {
  Wide hash;
  u32 name;
  u32 size;
  u32 device;  ///< The device whose clock the communicator's kernels read, or zero if unknown.
};

/// This process's part in a communicator. A process that drives several GPUs may have several.
struct NcclMember {
  u32 rank_plus_one;
  /// The low 16 bits are NcclCommunicator::device. The rest count the members that joined on that device earlier.
  u32 gpu;
};

/// NCCL hands one kernel's work to the proxy.
struct NcclGroupBegin {
  static constexpr u32 kType = kNcclTypes;
  u32 id;
};

/// An end with no NcclGroupBegin closes a group of calls, some of which NCCL has not handed to the proxy.
struct NcclGroupEnd {
  static constexpr u32 kType = kNcclTypes + 1;
  u32 id;
  /// The clock that PyTorch reads, so that its entries can be matched even if that clock is slewed.
  Wide wall_time;
  u32 follows_launch;  ///< For a group of calls: their kernels are known to have been launched.
};

/// A collective, a send or a receive.
struct NcclTask {
  static constexpr u32 kType = kNcclTypes + 2;
  static constexpr u32 kLacksChannels = 1;  ///< The task's channels report nothing, or report wrong times.
  static constexpr u32 kIsCall = 2;         ///< The task was recorded before its launch, and an NcclPlan may follow.
  static constexpr u32 kIsReplay = 4;       ///< The task is of a graph, and was recorded as that ran.
  u32 id;
  u32 group;
  NcclCommunicator communicator;
  /// The position among the communicator's collectives, from 1; for a replay, among its captured collectives. Zero for
  /// a send, a receive, and a replay that not all ranks report.
  u32 number;
  u32 function;
  u32 datatype;
  u32 algorithm;
  u32 protocol;
  Wide count;
  int peer;  ///< For a rooted collective, the root.
  u32 channels;
  NcclMember member;
  u32 flags;
  u32 replay_plus_one;
};

/// How the collective with this id is run. A member that is zero leaves the value from its NcclTask.
struct NcclPlan {
  static constexpr u32 kType = kNcclTypes + 10;
  u32 id;
  u32 group;
  u32 algorithm;
  u32 protocol;
  u32 channels;
  u32 flags;
};

/// Stands for all of one member's tasks, up to the one whose id is `call`.
struct NcclProgress {
  u32 call;
  Wide hash;
  u32 rank_plus_one;
};

/// A marker has been put in the stream after these tasks.
struct NcclAwaited {
  static constexpr u32 kType = kNcclTypes + 11;
  NcclProgress progress;
};

/// The stream has passed the marker after these tasks.
struct NcclCompleted {
  static constexpr u32 kType = kNcclTypes + 12;
  NcclProgress progress;
};

struct NcclChannelBegin {
  static constexpr u32 kType = kNcclTypes + 3;
  u32 id;
  u32 task;
  u32 channel;
  Wide ticks;
};

struct NcclChannelEnd {
  static constexpr u32 kType = kNcclTypes + 4;
  u32 id;
  Wide ticks;
};

struct NcclProxyBegin {
  static constexpr u32 kType = kNcclTypes + 5;
  u32 id;
  u32 task;  ///< Zero if the task belongs to another process.
  NcclCommunicator communicator;
  u32 operation;  ///< The task's number, or RCCL's count of operations.
  u32 channel;
  int peer;
  u32 is_send;
  u32 steps;
  u32 step_bytes;  ///< An upper bound.
  u32 foreign_pid;
};

struct NcclProxyEnd {
  static constexpr u32 kType = kNcclTypes + 6;
  u32 id;
  Wide bytes;
  Wide first_ready;  ///< Of a send: when the GPU was first seen to have given it data. Zero if that is not known.
};

/// The stage that a step has reached. A send skips `received` and `flushed`, and a receive skips `ready` and
/// `transmitted`.
enum class ProxyStage : u32 { posted, ready, transmitted, received, flushed, done };
constexpr std::array<std::string_view, 6> kProxyStageNames = {"posted",   "ready",   "transmitted",
                                                              "received", "flushed", "done"};

struct NcclProxyStep {
  static constexpr u32 kType = kNcclTypes + 7;
  static constexpr u32 kStepMask = 1023;
  u32 operation;
  u32 step_and_stage;  ///< The low bits of the step's number, with the ProxyStage above them.
  u32 bytes;
};

/// The state of a proxy operation at the time of a dump.
struct NcclProxyState {
  static constexpr u32 kType = kNcclTypes + 8;
  NcclProxyBegin begin;
  u32 has_ended;
  Wide began;  ///< All times here are on the host's clock.
  Wide bytes;
  std::array<u32, kProxyStageNames.size()> counts;  ///< How many steps have reached each stage.
  std::array<Wide, kProxyStageNames.size()> times;  ///< When a step last reached each stage.

  [[nodiscard]] u32 count(ProxyStage stage) const { return counts.at(static_cast<size_t>(stage)); }

  /// What the oldest unfinished step is waiting for.
  [[nodiscard]] std::string_view status() const {
    using enum ProxyStage;
    if (has_ended != 0 || count(done) >= begin.steps) return "done";
    if (count(posted) <= count(done)) return "posting";
    if (begin.is_send != 0)
      return std::max(count(ready), count(transmitted)) > count(done) ? "sending" : "waiting for the GPU";
    if (count(flushed) > count(done)) return "waiting for the GPU";
    return count(received) > count(done) ? "flushing" : "receiving";
  }
};

/// How many proxy operations have found the plugin's table full so far.
struct NcclLosses {
  static constexpr u32 kType = kNcclTypes + 9;
  u32 operations;
};

}  // namespace warptape::capture
