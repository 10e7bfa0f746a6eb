// What a session and its outside reader share: a memory file with this request, and the copy of the pool after it.
#pragma once

#include <array>
#include <cstddef>

namespace warptape::runtime {

struct OutsideRequest {
  /// The reader's descriptors for the file, and for a pipe to which it writes "done" or what failed.
  static constexpr int kFile = 0;
  static constexpr int kPipe = 1;
  static constexpr size_t kCopyOffset = 1 << 16;

  std::array<char, 64> handle;
  std::array<char, 16> uuid;
  size_t offset;  ///< Of the pool, in the allocation that the handle names.
  size_t bytes;
};

}  // namespace warptape::runtime
