#include "flight/pickle.hpp"

#include <bit>

namespace warptape::flight {

using nlohmann::json;

json Pickler::add(json value, bool is_tuple) {
  specials_.push_back({std::move(value), is_tuple, {}});
  return json::binary({}, specials_.size() - 1);
}

std::string Pickler::pickle(const json& document) {
  bytes_ = "\x80\x02";
  put(document);
  return std::move(bytes_ += '.');
}

// The opcodes are those of Python's pickletools.
void Pickler::put(const json& value) {
  if (value.is_null()) {
    bytes_ += 'N';
  } else if (value.is_boolean()) {
    bytes_ += value.get<bool>() ? '\x88' : '\x89';
  } else if (value.is_number_float()) {
    put_number('G', __builtin_bswap64(std::bit_cast<uint64_t>(value.get<double>())), 8);
  } else if (value.is_number()) {
    const auto number = value.get<int64_t>();
    const bool is_small = number == static_cast<int32_t>(number);
    if (!is_small) bytes_ += '\x8a';
    put_number(is_small ? 'J' : '\x08', static_cast<uint64_t>(number), is_small ? 4 : 8);
  } else if (value.is_string()) {
    put_text(value.get_ref<const std::string&>());
  } else if (value.is_binary()) {
    put_special(specials_.at(value.get_binary().subtype()));
  } else if (value.is_array()) {
    bytes_ += "](";
    for (const json& item : value) put(item);
    bytes_ += 'e';
  } else {
    bytes_ += "}(";
    for (const auto& [key, item] : value.get_ref<const json::object_t&>()) {
      put_text(key);
      put(item);
    }
    bytes_ += 'u';
  }
}

void Pickler::put_text(const std::string& text) {
  if (const auto known = texts_.find(text); known != texts_.end()) return put_number('j', known->second, 4);
  // Python refuses bytes that are not UTF-8.
  const auto valid = json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace)).get<std::string>();
  put_number('X', valid.size(), 4);
  bytes_ += valid;
  texts_[text] = memoize();
}

void Pickler::put_special(Special& special) {
  if (special.memo) return put_number('j', *special.memo, 4);
  if (special.is_tuple) {
    bytes_ += '(';
    for (const json& item : special.value) put(item);
    bytes_ += 't';
  } else {
    put(special.value);
  }
  special.memo = memoize();
}

void Pickler::put_number(char opcode, uint64_t number, int bytes) {
  bytes_ += opcode;
  for (; bytes > 0; --bytes, number >>= 8) bytes_ += static_cast<char>(number);
}

uint32_t Pickler::memoize() {
  put_number('r', memos_, 4);
  return memos_++;
}

}  // namespace warptape::flight
