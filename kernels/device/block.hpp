// The primitives that every algorithm is built from. They carry all the scopes, so the algorithms need none.
//
// A block works one channel. Its leader waits, signals and records; all its threads move the data.
#pragma once

#include <warptape/device.hpp>

#include "device/move.hpp"
#include "device/patience.hpp"

namespace warptape::kernels {

/// The leader is the thread that has the least data.
WARPTAPE_DEVICE u32 leader() { return platform::block_threads() - 1; }
WARPTAPE_DEVICE bool is_leader() { return platform::thread_index() == leader(); }

/// What a signal says.
enum class News : u32 { data, room, letter, mail, mail_room };

/// In shared memory.
struct BlockState {
  Move move;
  bool can_move;
  // Copies of the ports' counters, by peer.
  u64 sent[kMaxRanks];
  u64 received[kMaxRanks];
  u64 emptied[kMaxRanks];
};

template <class AnyChannel>
struct Block {
  const Call& call;
  BlockState& state;
  AnyChannel& tape;
  u32 channel;

  /// For the leader. Returns false if it gave up.
  template <class Holds>
  [[nodiscard]] WARPTAPE_DEVICE bool wait(News news, u32 from, u64 number, const Holds& holds) const {
    WARPTAPE_SCOPE(tape, names("wait for data", "wait for room"), pick(is_room(news)),
                   peer(u32{call.world_ranks[from]}), awaits(token(news, from, call.rank, number)));
    return spin_until(call, from, holds);
  }

  /// For the leader. `send` sets the flag.
  template <class Send>
  WARPTAPE_DEVICE void signal(News news, u32 to, u64 number, const Send& send) const {
    WARPTAPE_SCOPE(tape, names("signal data", "signal room"), pick(is_room(news)), peer(u32{call.world_ranks[to]}),
                   signals(token(news, call.rank, to, number)));
    send();
  }

  /// The whole block calls it, with work for `other`'s piece.
  template <class Work>
  WARPTAPE_DEVICE void work(bool reduces, u32 other, u32 size, const Work& body) const {
    WARPTAPE_SCOPE(tape, names("copy", "reduce"), pick(reduces), bytes(size), peer(u32{call.world_ranks[other]}));
    body();
  }

  /// The whole block calls it, and does the move that the leader has put in `state`. Returns false if there is none.
  [[nodiscard]] WARPTAPE_DEVICE bool move(bool reduces, u32 other, u32 size) const {
    sync_block();
    if (!state.can_move) return false;
    work(reduces, other, size, [&] {
      run_move(state.move);
      sync_block();
    });
    return true;
  }

 private:
  WARPTAPE_DEVICE static bool is_room(News news) { return news == News::room || news == News::mail_room; }

  /// Both ends work it out alike, and the trace draws an arrow between them.
  [[nodiscard]] WARPTAPE_DEVICE u64 token(News news, u32 from, u32 to, u64 number) const {
    return call.group_token ^
           (u64{static_cast<u32>(news) << 24 | from << 20 | to << 16 | channel} << 32 | static_cast<u32>(number));
  }
};

}  // namespace warptape::kernels
