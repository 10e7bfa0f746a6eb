// Strings that are stored once. A reader interns each name, and a writer encodes each only once.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

namespace warptape::model {

/// Equal texts of one table are the same Text. It lives as long as its table.
class Text {
 public:
  [[nodiscard]] const std::string& string() const { return entry_->first; }
  /// Counts from zero in the order of interning.
  [[nodiscard]] uint32_t index() const { return entry_->second; }
  bool operator==(const Text&) const = default;

 private:
  friend class Texts;
  using Entry = std::pair<const std::string, uint32_t>;
  explicit Text(const Entry& entry) : entry_(&entry) {}

  const Entry* entry_;
};

class Texts {
 public:
  Text intern(std::string_view text) {
    return Text(*entries_.try_emplace(std::string(text), static_cast<uint32_t>(entries_.size())).first);
  }

 private:
  std::unordered_map<std::string, uint32_t> entries_;
};

}  // namespace warptape::model
