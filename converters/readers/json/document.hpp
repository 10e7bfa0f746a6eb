// JSON, and pickles of the same data, read without holding their long lists whole.
#pragma once

#include <rapidjson/document.h>

#include <optional>
#include <span>

#include "readers/input_file.hpp"

namespace warptape::readers {

/// A value, or the lack of one. Asking for what it is not gives nothing.
class Json {
 public:
  Json(const rapidjson::Value* value = nullptr) : value_(value) {}  // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return value_ != nullptr && !value_->IsNull(); }
  Json operator[](std::string_view key) const;
  Json operator[](int index) const;

  [[nodiscard]] std::optional<int64_t> integer() const;
  [[nodiscard]] std::optional<double> real() const;
  [[nodiscard]] bool is_true() const { return value_ != nullptr && value_->IsTrue(); }
  [[nodiscard]] bool is_text() const { return value_ != nullptr && value_->IsString(); }
  /// A string as it is, nothing as "", and all else as JSON.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::vector<Json> items() const;
  [[nodiscard]] std::vector<std::pair<std::string_view, Json>> members() const;

 private:
  const rapidjson::Value* value_;
};

/// Builds a document from a parser's events. Numbers under the keys "ts" and "dur" are multiplied by 1000, exactly.
class Document {
 public:
  static constexpr size_t kMostDepth = 64;

  /// Gets each object of a list, with the list's key. The objects last only for the call.
  using Take = std::function<void(std::string_view list, Json item)>;

  /// The objects in lists under these keys go to `take`, and not into the document. "" is a list at the top.
  Document(std::vector<std::string_view> streamed_lists, Take take)
      : lists_(std::move(streamed_lists)), take_(std::move(take)) {}

  /// Each reads up to the end or the first damage. Throws std::runtime_error if the data is nested too deep.
  void read_json(const Read& read);
  void read_pickle(const Read& read);

  [[nodiscard]] Json root() const { return &whole_; }
  /// Empty if all was read.
  [[nodiscard]] const std::string& damage() const { return damage_; }

  // NOLINTBEGIN(readability-identifier-naming): RapidJSON's handler.
  bool Null();
  bool Bool(bool value);
  bool Int(int value) { return Int64(value); }
  bool Uint(unsigned value) { return Int64(value); }
  bool Int64(int64_t value);
  bool Uint64(uint64_t value) { return Double(static_cast<double>(value)); }
  bool Double(double value);
  bool RawNumber(const char* text, unsigned size, bool copy);
  bool String(const char* text, unsigned size, bool copy);
  bool Key(const char* text, unsigned size, bool copy);
  bool StartObject() { return open(rapidjson::kObjectType); }
  bool EndObject(unsigned /*members*/) { return close(); }
  bool StartArray() { return open(rapidjson::kArrayType); }
  bool EndArray(unsigned /*items*/) { return close(); }
  // NOLINTEND(readability-identifier-naming)

 private:
  struct Level {
    rapidjson::Value value;
    std::string key;  ///< Under which it lies.
  };
  using Allocator = rapidjson::MemoryPoolAllocator<>;

  bool open(rapidjson::Type type);
  bool close();
  bool add(rapidjson::Value&& value);
  void close_all();
  Allocator& allocator() { return item_depth_ != 0 ? item_memory_ : whole_memory_; }

  std::vector<std::string_view> lists_;
  Take take_;
  Allocator whole_memory_;
  std::vector<char> item_buffer_ = std::vector<char>(1 << 16);
  Allocator item_memory_{item_buffer_.data(), item_buffer_.size()};
  rapidjson::Value whole_;
  std::vector<Level> levels_;
  size_t item_depth_ = 0;  ///< How many levels lie around the streamed object that is being built.
  size_t values_ = 0;
  std::string key_;
  std::string damage_;
};

}  // namespace warptape::readers
