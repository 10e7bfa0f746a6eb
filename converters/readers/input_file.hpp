// The bytes of an input, gzipped or not.
#pragma once

#include <filesystem>
#include <functional>

namespace warptape::readers {

/// Fills some of the buffer and says how much. Zero is the end.
using Read = std::function<size_t(char* buffer, size_t size)>;

/// Starts again at the first byte. It is how a reader makes a second pass.
using Open = std::function<Read()>;

/// Throws UsageError if the file cannot be read. A damaged gzip stream ends where the damage is.
Read open_file(const std::filesystem::path& path);

}  // namespace warptape::readers
