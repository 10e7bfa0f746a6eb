// Writes a capture's NPKit events as NPKit's own files, for the scripts that read those.
#pragma once

#include <filesystem>
#include <warptape/npkit/calls.hpp>

namespace warptape::npkit {

/// As in NPKit, a file has its buffer's first events, without a gap and up to NPKit's capacity.
/// All times are nanoseconds since 1970. Throws std::runtime_error.
void write_npkit_files(const std::filesystem::path& capture, const std::filesystem::path& folder,
                       const Library& library);

}  // namespace warptape::npkit
