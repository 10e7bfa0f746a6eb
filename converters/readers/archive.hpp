// Tar files, which is how dumps of many files travel.
#pragma once

#include "readers/input_file.hpp"

namespace warptape::readers {

bool looks_like_archive(std::string_view start);

/// Copies the archive's plain files into `folder`, and never outside it. Returns the damage that it stopped at, if any.
std::string unpack(const Read& read, const std::filesystem::path& folder);

}  // namespace warptape::readers
