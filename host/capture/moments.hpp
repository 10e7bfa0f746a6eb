// A dump: a capture of what a session's rings and its ledger hold at one time.
#pragma once

#include "capture/events.hpp"
#include "capture/file.hpp"
#include "capture/ledger.hpp"

namespace warptape::capture {

/// A pool or a copy of one. It may be written while it is read.
struct PoolImage {
  PoolLayout layout;
  const detail::Pool* pool;
  u64 host_time;          ///< Up to when it is current.
  bool is_stale = false;  ///< The device could not be read, so this is an older copy.
};

struct Moments {
  std::string cause;
  u64 host_time;
  std::vector<PoolImage> pools;
  std::function<std::vector<Stack>()> stacks;
};

/// The newest events of each ring.
void read_pool(const PoolImage& image, const Ledger& ledger, const std::function<void(const EventBlock&)>& use);

/// Throws FormatError if the ledger is damaged.
void write_moments(const Ledger& ledger, const Moments& moments, const Write& write);

/// Beside the session's capture.
std::filesystem::path dump_path(const std::filesystem::path& capture, std::string_view suffix);

}  // namespace warptape::capture
