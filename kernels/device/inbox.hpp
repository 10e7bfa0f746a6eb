// The memory through which a rank's peers reach it. A rank writes to its peers' inboxes and reads only its own.
// It starts as zeros, and its counters run on from one call to the next, so a graph can replay a call.
#pragma once

#include "device/hardware.hpp"

namespace warptape::kernels {

constexpr u32 kMaxRanks = 16;
constexpr u32 kSlots = 4;
constexpr u32 kMailSlots = 8;
constexpr u32 kLines = 256;
constexpr u32 kLineBytes = 8;

/// A rank's end of one channel's link with one peer. Each direction is a queue of kSlots pieces.
struct Port {
  alignas(128) u64 filled[kSlots];  ///< By the peer: the piece's number from 1, and above 32 bits its call's signature.
  alignas(128) u64 emptied;         ///< By the peer: how many of our pieces it has taken.
  alignas(128) u64 sent;
  u64 received;
};

/// What one peer sent for a low-latency call. Two take turns, since a peer can be one call ahead.
struct Letter {
  alignas(128) u64 header;  ///< Like Port::filled.
  alignas(128) Line lines[kLines];
};

/// Like a Port, for tagged messages. Its slots are taken in any order.
struct Mailbox {
  alignas(128) u64 filled[kMailSlots];   ///< By the peer: the piece's number from 1.
  u64 labels[kMailSlots];                ///< By the peer: its tag, and above 32 bits its signature.
  alignas(128) u64 emptied[kMailSlots];  ///< By the peer: the number of our piece that it last took from there.
  alignas(128) u64 posted[kMailSlots];
  u64 taken[kMailSlots];
  u64 sent;
  u64 received;
};

/// Where things lie in an inbox.
struct Layout {
  u32 ranks;
  u32 channels;
  u32 mail_channels;
  u32 slot_bytes;

  [[nodiscard]] WARPTAPE_INLINE u64 link(u32 peer, u32 channel) const { return peer * channels + channel; }
  [[nodiscard]] WARPTAPE_INLINE u64 mail_link(u32 peer, u32 channel) const { return peer * mail_channels + channel; }

  // Each part starts where one more rank's share of the part before would.
  [[nodiscard]] WARPTAPE_INLINE u64 port(u32 peer, u32 channel) const { return link(peer, channel) * sizeof(Port); }
  [[nodiscard]] WARPTAPE_INLINE u64 mailbox(u32 peer, u32 channel) const {
    return port(ranks, 0) + mail_link(peer, channel) * sizeof(Mailbox);
  }
  [[nodiscard]] WARPTAPE_INLINE u64 letter(u32 peer, u32 channel, u64 turn) const {
    return mailbox(ranks, 0) + (link(peer, channel) * 2 + turn % 2) * sizeof(Letter);
  }
  [[nodiscard]] WARPTAPE_INLINE u64 slot(u32 peer, u32 channel, u64 piece) const {
    return letter(ranks, 0, 0) + (link(peer, channel) * kSlots + piece % kSlots) * slot_bytes;
  }
  [[nodiscard]] WARPTAPE_INLINE u64 mail_slot(u32 peer, u32 channel, u32 index) const {
    return slot(ranks, 0, 0) + (mail_link(peer, channel) * kMailSlots + index) * slot_bytes;
  }
  [[nodiscard]] WARPTAPE_INLINE u64 bytes() const { return mail_slot(ranks, 0, 0); }
};

}  // namespace warptape::kernels
