#include "readers/json/document.hpp"

#include <rapidjson/encodedstream.h>
#include <rapidjson/error/en.h>
#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

namespace warptape::readers {
namespace {

/// The most that a document holds at once, besides its streamed lists.
constexpr size_t kMostBytes = size_t{1} << 28;

// NOLINTBEGIN(readability-identifier-naming,readability-convert-member-functions-to-static): RapidJSON's stream.
class Bytes {
 public:
  using Ch = char;
  explicit Bytes(const Read& read) : read_(read) { refill(); }

  [[nodiscard]] char Peek() const { return buffer_[next_]; }
  char Take() {
    const char byte = buffer_[next_];
    if (++next_ >= size_) refill();
    return byte;
  }
  [[nodiscard]] size_t Tell() const { return before_ + next_; }
  [[nodiscard]] bool has_ended() const { return size_ == 0; }

 private:
  void refill() {
    before_ += size_;
    size_ = read_(buffer_.data(), buffer_.size());
    next_ = 0;
    if (size_ == 0) buffer_[0] = '\0';
  }

  const Read& read_;
  std::vector<char> buffer_ = std::vector<char>(1 << 16);
  size_t size_ = 0;
  size_t next_ = 0;
  size_t before_ = 0;
};
// NOLINTEND(readability-identifier-naming,readability-convert-member-functions-to-static)

}  // namespace

Json Json::operator[](std::string_view key) const {
  if (value_ == nullptr || !value_->IsObject()) return {};
  const auto found = value_->FindMember(rapidjson::Value(rapidjson::StringRef(key.data(), key.size())));
  return found == value_->MemberEnd() ? nullptr : &found->value;
}

Json Json::operator[](int index) const {
  return value_ != nullptr && value_->IsArray() && static_cast<unsigned>(index) < value_->Size() ? &(*value_)[index]
                                                                                                 : nullptr;
}

std::optional<int64_t> Json::integer() const {
  return value_ != nullptr && value_->IsInt64() ? std::optional(value_->GetInt64()) : std::nullopt;
}

std::optional<double> Json::real() const {
  return value_ != nullptr && value_->IsNumber() ? std::optional(value_->GetDouble()) : std::nullopt;
}

std::string Json::text() const {
  if (!*this) return {};
  if (is_text()) return {value_->GetString(), value_->GetStringLength()};
  rapidjson::StringBuffer buffer;
  rapidjson::Writer writer(buffer);
  value_->Accept(writer);
  return {buffer.GetString(), buffer.GetSize()};
}

std::vector<Json> Json::items() const {
  std::vector<Json> all;
  if (value_ == nullptr || !value_->IsArray()) return all;
  for (const rapidjson::Value& item : value_->GetArray()) all.emplace_back(&item);
  return all;
}

std::vector<std::pair<std::string_view, Json>> Json::members() const {
  std::vector<std::pair<std::string_view, Json>> all;
  if (value_ == nullptr || !value_->IsObject()) return all;
  for (const auto& member : value_->GetObject()) {
    all.emplace_back(std::string_view(member.name.GetString(), member.name.GetStringLength()), &member.value);
  }
  return all;
}

void Document::read_json(const Read& read) {
  Bytes bytes(read);
  rapidjson::EncodedInputStream<rapidjson::UTF8<>, Bytes> stream(bytes);
  constexpr unsigned kFlags =
      rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseTrailingCommasFlag | rapidjson::kParseNanAndInfFlag;
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, *this);
  if (result.IsError() || !bytes.has_ended()) {
    damage_ = bytes.has_ended() ? "it is cut short" : "its JSON is broken at byte " + std::to_string(bytes.Tell());
  }
  close_all();
}

// An object of a streamed list that is still open is not whole, so it is dropped.
void Document::close_all() {
  if (item_depth_ != 0) levels_.resize(std::exchange(item_depth_, 0));
  while (!levels_.empty()) close();
}

bool Document::Null() { return add(rapidjson::Value()); }
bool Document::Bool(bool value) { return add(rapidjson::Value(value)); }
bool Document::Int64(int64_t value) { return add(rapidjson::Value(value)); }
bool Document::Double(double value) { return add(rapidjson::Value(value)); }
bool Document::String(const char* text, unsigned size, bool /*copy*/) {
  return add(rapidjson::Value(text, size, allocator()));
}

// A double would round microseconds since 1970 to 250 ns.
bool Document::RawNumber(const char* text, unsigned size, bool /*copy*/) {
  if (key_ == "ts" || key_ == "dur") {
    const long double ns = std::strtold(std::string(text, size).c_str(), nullptr) * 1000;
    return std::abs(ns) < 9e18L ? Int64(std::llround(ns)) : Null();
  }
  int64_t whole = 0;
  const auto [end, error] = std::from_chars(text, text + size, whole);
  if (error == std::errc() && end == text + size) return Int64(whole);
  double real = NAN;
  std::from_chars(text, text + size, real);
  return Double(real);
}

bool Document::Key(const char* text, unsigned size, bool /*copy*/) {
  key_.assign(text, size);
  return true;
}

bool Document::open(rapidjson::Type type) {
  if (levels_.size() == kMostDepth) throw std::runtime_error("it is nested more than 64 deep");
  const bool in_list = !levels_.empty() && levels_.back().value.IsArray();
  if (item_depth_ == 0 && in_list && type == rapidjson::kObjectType &&
      std::ranges::count(lists_, levels_.back().key) != 0) {
    item_depth_ = levels_.size();
  }
  levels_.push_back({rapidjson::Value(type), in_list ? "[]" : std::move(key_)});
  key_.clear();
  return true;
}

bool Document::close() {
  Level level = std::move(levels_.back());
  levels_.pop_back();
  key_ = std::move(level.key);
  if (item_depth_ == 0 || levels_.size() != item_depth_) return add(std::move(level.value));
  item_depth_ = 0;
  take_(levels_.back().key, &level.value);
  item_memory_.Clear();
  return true;
}

bool Document::add(rapidjson::Value&& value) {
  if (levels_.empty()) {
    whole_ = value;
  } else if (rapidjson::Value& parent = levels_.back().value; parent.IsArray()) {
    parent.PushBack(value, allocator());
  } else {
    parent.AddMember(rapidjson::Value(key_.data(), static_cast<unsigned>(key_.size()), allocator()), value,
                     allocator());
  }
  if (++values_ % (1 << 16) == 0 && allocator().Size() > kMostBytes)
    throw std::runtime_error("one of its parts takes more than 256 MiB");
  return true;
}

}  // namespace warptape::readers
