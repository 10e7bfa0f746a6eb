// Converts the sample capture after the edits that the input asks for. Most go in under the checksums.
#include <fuzzer/FuzzedDataProvider.h>

#include <array>

#include "readers/capture/reader.hpp"
#include "support/sample.hpp"
#include "writers/chrome_json.hpp"

namespace warptape::test {
namespace {

std::vector<capture::Chunk> sample_chunks() {
  std::vector<capture::Chunk> chunks;
  capture::ChunkReader reader(readers::open_file(sample_path()));
  while (std::optional<capture::Chunk> chunk = reader.next()) chunks.push_back(std::move(*chunk));
  return chunks;
}

void edit(std::string& bytes, FuzzedDataProvider& input) {
  const auto place = input.ConsumeIntegralInRange<size_t>(0, bytes.size());
  if (input.ConsumeBool()) {
    const auto removed = input.ConsumeIntegralInRange<size_t>(0, 10);
    bytes.replace(place, removed, input.ConsumeRandomLengthString(32));
  } else if (const size_t number = bytes.find_first_of("0123456789", place); number != std::string::npos) {
    constexpr std::array kExtremes = {
        "0", "1", "2", "-1", "2147483647", "4294967295", "9223372036854775807", "18446744073709551615", "1e300"};
    bytes.replace(number, bytes.find_first_not_of("0123456789", number) - number, input.PickValueInArray(kExtremes));
  }
}

std::string edited_sample(FuzzedDataProvider input) {
  static const std::vector<capture::Chunk> kSample = sample_chunks();
  std::vector<capture::Chunk> chunks = kSample;
  while (input.ConsumeBool()) {
    capture::Chunk& chunk = chunks.at(input.ConsumeIntegralInRange<size_t>(0, chunks.size() - 1));
    if (input.ConsumeIntegralInRange(0, 15) == 0) {
      chunks.push_back(chunk);
    } else {
      edit(chunk.content, input);
    }
  }
  std::string bytes = capture::file_header();
  for (const capture::Chunk& chunk : chunks) bytes += seal(chunk);
  while (input.ConsumeBool()) edit(bytes, input);
  return bytes;
}

void convert_edited(const std::string& bytes) {
  const auto open = [&] {
    return [rest = std::string_view(bytes)](char* buffer, size_t size) mutable {
      size = rest.copy(buffer, size);
      rest.remove_prefix(size);
      return size;
    };
  };
  model::Texts texts;
  std::vector<std::unique_ptr<model::Source>> sources;
  try {
    sources.push_back(readers::open_capture(open, texts));
  } catch (const capture::FormatError&) {
    return;
  }
  writers::write_chrome_json({std::move(sources), texts, {}}, [](std::string_view /*bytes*/) {});
}

}  // namespace
}  // namespace warptape::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  warptape::test::convert_edited(warptape::test::edited_sample({data, size}));
  return 0;
}
