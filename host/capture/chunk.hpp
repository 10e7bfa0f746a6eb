// The framing of a capture file. docs/capture-format.md describes it for other readers.
#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <warptape/device/platform.hpp>

struct ZSTD_CCtx_s;

namespace warptape::capture {

constexpr std::string_view kName = "WARPTAPE";
/// Follows the name. A copy in text mode changes these bytes.
constexpr std::string_view kLineEndTest = "\r\n\x1a\n";
constexpr u32 kVersion = 2;
constexpr size_t kFileHeaderBytes = 16;

constexpr std::string_view kChunkMarker = "WTck";
constexpr size_t kChunkHeaderBytes = 48;
constexpr u32 kMaxChunkBytes = 64U << 20;

/// Bytes that are not what a capture's writer would have written.
struct FormatError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class ChunkType : unsigned short { notes = 1, events = 2 };

struct Chunk {
  ChunkType type{};
  unsigned short device = 0;  ///< Whose clock the times are on. Device 0 is the host.
  u64 first_time = 0;
  u64 last_time = 0;
  std::string content;
};

std::string file_header();

/// The chunk as the file holds it: header, then compressed content.
std::string seal(const Chunk& chunk);

/// As seal(), for many chunks. It keeps its memory, so each result lasts until the next call.
class Sealer {
 public:
  std::string_view seal(const Chunk& chunk);

 private:
  struct FreeContext {
    void operator()(ZSTD_CCtx_s* context) const;
  };
  std::unique_ptr<ZSTD_CCtx_s, FreeContext> context_;
  std::string sealed_;
};

/// How many bytes the sealed chunk that starts with `header` has, or nothing if that is no intact header.
std::optional<size_t> sealed_size(std::string_view header);

/// Of a chunk whose header is intact.
ChunkType type_of(std::string_view sealed);

/// Throws FormatError if the chunk is damaged.
Chunk unseal(std::string_view sealed);

}  // namespace warptape::capture
