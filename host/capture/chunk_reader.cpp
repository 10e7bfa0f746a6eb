#include "capture/chunk_reader.hpp"

#include <algorithm>
#include <utility>

namespace warptape::capture {

ChunkReader::ChunkReader(Read read) : read_(std::move(read)) {
  const std::string_view header = peek(kFileHeaderBytes);
  if (!looks_like_capture(header)) throw FormatError("it is not a Warptape capture");
  if (header.size() < kFileHeaderBytes) throw FormatError("it ends inside its header; copy it again");
  if (header.substr(kName.size(), kLineEndTest.size()) != kLineEndTest) {
    throw FormatError("its line ends were converted; copy it again in binary mode");
  }
  u32 version = 0;
  std::memcpy(&version, header.substr(kName.size() + kLineEndTest.size()).data(), sizeof version);
  if (version == 0 || version > kVersion) {
    throw FormatError("it has format version " + std::to_string(version) + "; read it with a newer Warptape");
  }
  position_ = kFileHeaderBytes;
}

std::string_view ChunkReader::peek(size_t size) {
  constexpr size_t kReadBytes = 1 << 16;
  while (buffer_.size() - position_ < size) {
    buffer_.erase(0, std::exchange(position_, 0));
    const size_t held = buffer_.size();
    buffer_.resize(held + kReadBytes);
    buffer_.resize(held + read_(buffer_.data() + held, kReadBytes));
    if (buffer_.size() == held) break;
  }
  return std::string_view(buffer_).substr(position_, size);
}

std::optional<Chunk> ChunkReader::next(std::optional<ChunkType> only) {
  bool skipping = false;
  for (std::string_view header = peek(kChunkHeaderBytes); !header.empty(); header = peek(kChunkHeaderBytes)) {
    if (const std::optional<size_t> size = sealed_size(header)) {
      const std::string_view sealed = peek(*size);
      position_ += sealed.size();
      skipping = false;
      if (only && type_of(sealed) != only) continue;
      try {
        return unseal(sealed);
      } catch (const FormatError&) {
        ++damaged_;
      }
    } else {
      if (!std::exchange(skipping, true)) ++damaged_;
      position_ += std::min(header.find(kChunkMarker.front(), 1), header.size());
    }
  }
  return std::nullopt;
}

}  // namespace warptape::capture
