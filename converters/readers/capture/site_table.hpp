// What each site id stands for, and how its payload is read.
#pragma once

#include <bit>
#include <unordered_map>
#include <warptape/device/record.hpp>

#include "capture/events.hpp"
#include "capture/notes.hpp"
#include "model/trace.hpp"

namespace warptape::readers {

struct SiteInfo {
  enum class Error : uint8_t { none, unknown, collision, outside_table };

  model::Text name;
  model::Text source;  ///< File and line.
  u64 schema = 0;
  u32 words = 0;
  Error error = Error::none;
  bool has_bytes = false;
  bool has_flows = false;
  bool has_peer = false;
  bool is_wait = false;  ///< By the site's own flag, or by its name.
};

/// The 32-bit words of an event and of its continuation records: each field's low word, and then the high words.
struct Payload {
  std::array<u32, 2 * detail::kMaxFields + 1> words{};
  u32 known = 0;  ///< How many words were read. Fields that need more are left out.

  /// Appends a continuation's two words, unless `most` are known already. Returns whether it did.
  bool extend(const capture::Event& continuation, u32 most) {
    if (known >= most) return false;
    words.at(known++) = static_cast<u32>(continuation.time);
    words.at(known++) = continuation.payload;
    return true;
  }

  /// Calls `use(meaning, number)` for each field, with an int64_t, a uint64_t or a double.
  template <class Use>
  void for_each_field(u64 schema, const Use& use) const {
    u32 high = field_count(schema);
    for (u32 low = 0, fields = high; low < fields; ++low, schema >>= 8) {
      const auto type = static_cast<detail::NumberType>(schema & 15);
      const u32 last = detail::is_wide(type) ? high++ : low;
      if (last < known)
        use_number(static_cast<detail::Meaning>(schema >> 4 & 15), type, words.at(low), words.at(last), use);
    }
  }

  static u32 field_count(u64 schema) { return (static_cast<u32>(std::bit_width(schema)) + 7) / 8; }

 private:
  template <class Use>
  static void use_number(detail::Meaning meaning, detail::NumberType type, u32 low, u32 high, const Use& use) {
    using enum detail::NumberType;
    const uint64_t wide = uint64_t{high} << 32 | low;
    if (type == uint32 || type == int32) return use(meaning, type == int32 ? int64_t{static_cast<int>(low)} : low);
    if (type == float32) return use(meaning, double{std::bit_cast<float>(low)});
    if (type == float64) return use(meaning, std::bit_cast<double>(wide));
    // One form for each number, so that keys of different types compare equal.
    if (type == uint64 && wide > INT64_MAX) return use(meaning, wide);
    use(meaning, static_cast<int64_t>(wide));
  }
};

class SiteTable {
 public:
  explicit SiteTable(model::Texts& texts) : texts_(texts) {}

  void add(const capture::Site& site);

  /// An unknown id gets a name that is made from its number. The reference stays valid as long as the table.
  const SiteInfo& find(u32 id) {
    if (recent_.empty()) recent_.resize(kRecent);
    auto& [known_id, site] = recent_[id % kRecent];
    if (site == nullptr || known_id != id) site = &look_up(known_id = id);
    return *site;
  }

  /// Call it before the table lies idle.
  void release() { recent_ = decltype(recent_)(); }

 private:
  static constexpr size_t kRecent = 256;

  void add(u32 id, const SiteInfo& site);
  const SiteInfo& look_up(u32 id);

  model::Texts& texts_;
  std::unordered_map<u32, SiteInfo> sites_;
  std::vector<std::pair<u32, const SiteInfo*>> recent_;  ///< A direct-mapped cache of `sites_`.
};

}  // namespace warptape::readers
