// A ring all-reduce of floats, for a GPU or for warptape::cpu::launch.
//
// Each warp is a ring of its own over a slice of the buffer. It takes chunks from the same warp of the rank before,
// through its inbox, and puts them in the inbox of the rank after.
#pragma once

#include <warptape/device.hpp>

namespace warptape::kernels {

struct alignas(16) Floats {
  static constexpr u32 kCount = 4;
  float x;
  float y;
  float z;
  float w;

  WARPTAPE_INLINE Floats operator+(Floats other) const { return {x + other.x, y + other.y, z + other.z, w + other.w}; }
};

/// Starts zeroed, and serves one launch after another. Only the sender writes `filled`, and only the owner `emptied`.
/// The sender writes a slot only while `filled - emptied < kSlots`, and the owner reads one only while that is above
/// zero.
struct Inbox {
  static constexpr u32 kSlots = 2;
  static constexpr u32 kChunk = 1024;

  Floats slots[kSlots][kChunk];
  alignas(128) u32 filled;
  alignas(128) u32 emptied;
};

struct AllReduce {
  Floats* data;  ///< Summed in place.
  u32 count;     ///< Of Floats.
  u32 rank;
  u32 ranks;
  Inbox* inboxes;       ///< One for each warp of the grid.
  Inbox* next_inboxes;  ///< Those of the next rank.
  u32* gave_up;         ///< Set if a peer did not answer in time.
  u64 patience_ticks;
};

struct Chunk {
  Floats* data;
  u32 count;
};

/// What one hop does with a chunk.
enum Action : u32 { kReceive = 1, kAddOwn = 2, kKeep = 4, kSend = 8 };

/// One warp's place in its ring.
class RingLink {
 public:
  WARPTAPE_INLINE RingLink(const AllReduce& args, u32 warp, Channel& channel)
      : args_(args),
        inbox_(args.inboxes[warp]),
        outbox_(args.next_inboxes[warp]),
        channel_(channel),
        received_(platform::load_acquire(&inbox_.emptied)),
        sent_(platform::load_acquire(&outbox_.filled)) {}

  template <u32 kActions>
  WARPTAPE_INLINE void relay(Chunk own) {
    constexpr bool kReceives = (kActions & kReceive) != 0;
    constexpr bool kReduces = kReceives && (kActions & kAddOwn) != 0;
    constexpr bool kSends = (kActions & kSend) != 0;
    if (kReceives) wait_for_data();
    if (kSends) wait_for_room();

    WARPTAPE_SCOPE(channel_, names("copy", "reduce"), pick(kReduces), bytes(own.count * u32{sizeof(Floats)}));
    const Floats* const from = kReceives ? inbox_.slots[received_ % Inbox::kSlots] : own.data;
    Floats* const to = outbox_.slots[sent_ % Inbox::kSlots];
    for (u32 i = platform::lane_index(); i < own.count; i += platform::warp_size()) {
      const Floats sum = kReduces ? from[i] + own.data[i] : from[i];
      if ((kActions & kKeep) != 0) own.data[i] = sum;
      if (kSends) to[i] = sum;
    }
    platform::sync_warp();
    if (kReceives) signal(inbox_.emptied, ++received_);
    if (kSends) signal(outbox_.filled, ++sent_);
  }

 private:
  WARPTAPE_INLINE void wait_for_data() {
    WARPTAPE_SCOPE(channel_, "wait for data", peer((args_.rank + args_.ranks - 1) % args_.ranks));
    wait_until(inbox_.filled, received_ + 1);
  }

  WARPTAPE_INLINE void wait_for_room() {
    WARPTAPE_SCOPE(channel_, "wait for room", peer((args_.rank + 1) % args_.ranks));
    wait_until(outbox_.emptied, sent_ + 1 - Inbox::kSlots);
  }

  WARPTAPE_INLINE void wait_until(const u32& counter, u32 wanted) const {
    const u64 began = platform::now();
    while (static_cast<int>(platform::load_acquire(&counter) - wanted) < 0 && platform::load(args_.gave_up) == 0) {
      if (platform::now() - began > args_.patience_ticks) platform::store_release(args_.gave_up, 1);
      platform::pause();
    }
  }

  WARPTAPE_INLINE static void signal(u32& counter, u32 count) {
    if (platform::lane_index() == 0) platform::store_release(&counter, count);
  }

  const AllReduce& args_;
  Inbox& inbox_;
  Inbox& outbox_;
  Channel& channel_;
  u32 received_;
  u32 sent_;
};

/// Every rank launches the same one-dimensional grid of whole warps, and all of them must be resident at once.
WARPTAPE_INLINE void ring_all_reduce(const AllReduce& args, Channel& channel) {
  const u32 ranks = args.ranks;
  if (ranks == 1) return;
  const u32 warps = platform::grid_size().x * platform::block_warps();
  const u32 warp = platform::block_index().x * platform::block_warps() + platform::warp_index();
  RingLink link(args, warp, channel);

  // A tile has one chunk for each rank. The last may be short or empty, and is still passed on.
  const u64 tile_size = u64{ranks} * Inbox::kChunk;
  for (u64 tile = warp * tile_size; tile < args.count; tile += warps * tile_size) {
    const auto chunk_at = [&](u32 hop) {
      const u64 first = tile + u64{(args.rank + 2 * ranks - hop) % ranks} * Inbox::kChunk;
      const u64 left = first < args.count ? args.count - first : 0;
      return Chunk{args.data + (left == 0 ? 0 : first), left < Inbox::kChunk ? static_cast<u32>(left) : Inbox::kChunk};
    };
    {
      WARPTAPE_SCOPE(channel, "reduce-scatter");
      link.relay<kAddOwn | kSend>(chunk_at(0));
      for (u32 hop = 1; hop < ranks - 1; ++hop) link.relay<kReceive | kAddOwn | kSend>(chunk_at(hop));
      link.relay<kReceive | kAddOwn | kKeep | kSend>(chunk_at(ranks - 1));
    }
    WARPTAPE_SCOPE(channel, "all-gather");
    for (u32 hop = ranks; hop < 2 * ranks - 2; ++hop) link.relay<kReceive | kKeep | kSend>(chunk_at(hop));
    link.relay<kReceive | kKeep>(chunk_at(2 * ranks - 2));
  }
}

}  // namespace warptape::kernels
