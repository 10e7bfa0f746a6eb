// The opcodes that PyTorch's own pickler chooses, which are not quite those of Python's.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace warptape::simulator {

class Pickler {
 public:
  void begin_dict() { out_.append("}(", 2); }
  void end_dict() { out_ += 'u'; }
  void begin_list() { out_.append("](", 2); }
  void end_list() { out_ += 'e'; }
  void end_pair() { out_ += '\x86'; }
  void none() { out_ += 'N'; }
  void boolean(bool value) { out_ += value ? '\x88' : '\x89'; }

  void integer(int64_t value) {
    if (value >= 0 && value <= UINT8_MAX) return put('K', value, 1);
    if (value >= 0 && value <= UINT16_MAX) return put('M', value, 2);
    if (value >= INT32_MIN && value <= INT32_MAX) return put('J', value, 4);
    out_ += '\x8a';
    put(8, value, 8);
  }

  void real(double value) { put('G', __builtin_bswap64(std::bit_cast<uint64_t>(value)), 8); }

  void text(const std::string& value) {
    const auto [known, added] = texts_.try_emplace(value, memos_);
    if (!added) return recall(known->second);
    put('X', value.size(), 4);
    out_ += value;
    memoise();
  }

  int memoise() {
    memo('q', 'r', memos_);
    return memos_++;
  }
  void recall(int id) { memo('h', 'j', id); }

  /// Once `write` memoises nothing new its bytes cannot change, so they are kept and copied from then on.
  template <class Write>
  void repeat(std::string& kept, const Write& write) {
    if (!kept.empty()) {
      out_ += kept;
      return;
    }
    const size_t from = out_.size();
    const int memos = memos_;
    write();
    if (memos == memos_) kept = out_.substr(from);
  }

  std::string finish() {
    memoise();
    out_ += '.';
    return std::move(out_);
  }

 private:
  void put(char opcode, uint64_t value, size_t size) {
    char bytes[9] = {opcode};
    for (size_t index = 0; index < size; ++index) bytes[index + 1] = static_cast<char>(value >> (8 * index));
    out_.append(bytes, size + 1);
  }
  void memo(char narrow, char wide, int id) { id <= UINT8_MAX ? put(narrow, id, 1) : put(wide, id, 4); }

  std::string out_ = "\x80\x02";
  std::unordered_map<std::string, int> texts_;
  int memos_ = 0;
};

}  // namespace warptape::simulator
