// The files that NPKit leaves for one rank. They have no header, so their names tell what they are.
#pragma once

#include "readers/npkit/buffer.hpp"

namespace warptape::readers {

struct NpkitFileName {
  enum class Kind : uint8_t { gpu_events, cpu_events, gpu_rate, cpu_numerator, cpu_denominator };

  int rank;
  Kind kind;
  int index;

  auto operator<=>(const NpkitFileName&) const = default;
};

std::optional<NpkitFileName> parse_npkit_file_name(const std::filesystem::path& path);
bool is_npkit_header(const std::filesystem::path& path);

/// `files` are those of one rank. Throws std::runtime_error if its clocks cannot be read.
std::unique_ptr<model::Source> open_npkit_rank(const std::map<NpkitFileName, InputFile>& files,
                                               std::shared_ptr<const NpkitEvents> events, model::Texts& texts);

}  // namespace warptape::readers
