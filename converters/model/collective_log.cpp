// A record is stored as a mask of the words that differ from the record before, then each such word's difference as a
// varint, then the length and the bytes of its own details. A record's times lie close together, so each time's
// difference is stored relative to that of the time before it.
#include "model/collective_log.hpp"

#include <bit>
#include <protozero/varint.hpp>
#include <utility>

namespace warptape::model {
namespace {

struct RecordWords {
  std::array<uint64_t, 6> times;
  std::array<uint32_t, 18> rest;
};
static_assert(sizeof(RecordWords) == sizeof(Collective) && std::has_unique_object_representations_v<Collective>);
static_assert(offsetof(Collective, site) == sizeof(RecordWords::times));

constexpr size_t kTimeWords = std::tuple_size_v<decltype(RecordWords::times)>;
constexpr size_t kMaskBytes = 3;
constexpr size_t kMaxRecordBytes = 176;

size_t encode_record(const RecordWords& before, const RecordWords& record, size_t own_bytes, char* out) {
  char* next = out + kMaskBytes;
  const auto put = [&](uint64_t value) { next += protozero::add_varint_to_buffer(next, value); };
  uint32_t mask = 0;
  uint64_t last_step = 0;
  for (size_t word = 0; word < kTimeWords; ++word) {
    const uint64_t step = record.times[word] - before.times[word];
    if (step == 0) continue;
    mask |= 1U << word;
    put(protozero::encode_zigzag64(static_cast<int64_t>(step - std::exchange(last_step, step))));
  }
  for (size_t word = 0; word < record.rest.size(); ++word) {
    if (record.rest[word] == before.rest[word]) continue;
    mask |= 1U << (kTimeWords + word);
    put(protozero::encode_zigzag32(static_cast<int32_t>(record.rest[word] - before.rest[word])));
  }
  put(own_bytes);
  std::memcpy(out, &mask, kMaskBytes);
  return next - out;
}

/// Turns the record before into this one, and returns the length of its own details.
size_t decode_record(RecordWords& record, const char*& next, const char* end) {
  uint32_t mask = 0;
  std::memcpy(&mask, next, kMaskBytes);
  next += kMaskBytes;
  for (uint64_t step = 0; mask != 0; mask &= mask - 1) {
    const auto word = static_cast<size_t>(std::countr_zero(mask));
    const auto difference = static_cast<uint64_t>(protozero::decode_zigzag64(protozero::decode_varint(&next, end)));
    if (word < kTimeWords) {
      record.times[word] += step += difference;
    } else {
      record.rest[word - kTimeWords] += static_cast<uint32_t>(difference);
    }
  }
  return protozero::decode_varint(&next, end);
}

}  // namespace

void CollectiveLog::append(const Collective& collective, std::string_view own_details) {
  std::array<char, kMaxRecordBytes> record;  // NOLINT(cppcoreguidelines-pro-type-member-init): it is written first.
  bytes_.append(record.data(), encode_record(std::bit_cast<RecordWords>(last_), std::bit_cast<RecordWords>(collective),
                                             own_details.size(), record.data()));
  bytes_.append(own_details.data(), own_details.size());
  if (size_++ == 0) first_ = collective;
  last_ = collective;
  origins_ |= static_cast<uint8_t>(1 << static_cast<int>(collective.origin()));
  has_inexact_times_ |= collective.timing != Timing::exact;
}

void CollectiveLog::keep_newest(uint64_t count) {
  if (size_ <= count) return;
  uint64_t index = 0;
  uint64_t oldest_unfinished = size_;
  for_each([&](const Collective& record, std::string_view /*own_details*/) {
    if (record.unfinished) oldest_unfinished = std::min(oldest_unfinished, index);
    ++index;
  });
  if (oldest_unfinished <= count) return;
  CollectiveLog kept;
  index = 0;
  for_each([&](const Collective& record, std::string_view own_details) {
    if (index++ >= oldest_unfinished - count) kept.append(record, own_details);
  });
  kept.close();
  kept.tables = std::move(tables);
  kept.recorder = std::move(recorder);
  kept.recorder.is_whole = false;
  kept.is_shortened_ = true;
  *this = std::move(kept);
}

void CollectiveLog::for_each(const Use& use) const {
  std::string buffer;
  size_t used = 0;
  uint64_t offset = 0;
  const auto buffer_at_least = [&](size_t wanted) {
    if (buffer.size() - used >= wanted || offset == bytes_.size()) return;
    buffer.erase(0, std::exchange(used, 0));
    const size_t more = std::min<uint64_t>(std::max(wanted, PageStore::kPageBytes), bytes_.size() - offset);
    buffer.resize(buffer.size() + more);
    bytes_.read(offset, &buffer[buffer.size() - more], more);
    offset += more;
  };
  auto record = std::bit_cast<RecordWords>(Collective());
  for (uint64_t left = size_; left != 0; --left) {
    buffer_at_least(kMaxRecordBytes);
    const char* next = buffer.data() + used;
    const size_t own_bytes = decode_record(record, next, buffer.data() + buffer.size());
    used = next - buffer.data();
    buffer_at_least(own_bytes);
    use(std::bit_cast<Collective>(record), std::string_view(buffer).substr(used, own_bytes));
    used += own_bytes;
  }
  bytes_.release();
}

}  // namespace warptape::model
