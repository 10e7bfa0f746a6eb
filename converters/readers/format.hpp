// What every reader of a file is given.
#pragma once

#include "model/source.hpp"
#include "readers/input_file.hpp"

namespace warptape::readers {

struct Context {
  model::Texts& texts;
  /// Says that only part of the file could be used, and why.
  std::function<void(const std::string& damage)> report_damage;
  /// If there are tables, a flight dump gives its log.
  model::LogTables* log_tables = nullptr;
  /// If not, it gives only that, and uses no texts.
  bool wants_spans = true;
};

/// Whether the start of a file is that of a JSON object or list, with this key.
inline bool has_json_key(std::string_view start, const std::string& key) {
  const size_t first = start.find_first_not_of("\xef\xbb\xbf \t\r\n");
  return first != std::string_view::npos && (start[first] == '{' || start[first] == '[') &&
         start.find('"' + key + '"') != std::string_view::npos;
}

/// A time from an input, if it can be one.
inline std::optional<model::Time> valid_time(std::optional<int64_t> ns) {
  return ns && *ns > 0 && *ns <= model::kEndOfTime ? ns : std::nullopt;
}

}  // namespace warptape::readers
