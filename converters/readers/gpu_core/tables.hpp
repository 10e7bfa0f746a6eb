// The tables of a GPU core dump, found by the rows that they belong to.
#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>
#include <vector>

#include "readers/gpu_core/layout.hpp"

namespace warptape::readers::core {

/// A table that the core lacks is empty.
struct Table {
  uint32_t section = 0;
  std::string_view bytes;
  size_t row_bytes = 0;

  [[nodiscard]] uint32_t size() const { return row_bytes == 0 ? 0 : static_cast<uint32_t>(bytes.size() / row_bytes); }

  /// The members that an older driver's row lacks are zero.
  template <class Row>
  [[nodiscard]] Row row(uint32_t index) const {
    Row value{};
    std::memcpy(&value, bytes.data() + index * row_bytes, std::min(row_bytes, sizeof value));
    return value;
  }
};

class Tables {
 public:
  /// `file` must outlive it. Throws std::runtime_error with the cause.
  explicit Tables(std::string_view file);

  [[nodiscard]] Table find(SectionType type, const Table& parent = {}, uint32_t row = 0) const;
  /// Whether some sections lie past the end of the file.
  [[nodiscard]] bool is_cut() const { return is_cut_; }
  /// If not, the blocks are listed under the wrong SMs.
  [[nodiscard]] bool knows_sms() const { return knows_sms_; }

 private:
  struct Section {
    std::array<uint32_t, 3> key;  ///< Its type, link and info.
    Table table;
  };

  void add(std::string_view file, const Table& list, uint64_t count);

  std::vector<Section> sections_;
  bool is_cut_ = false;
  bool knows_sms_ = true;
};

}  // namespace warptape::readers::core
