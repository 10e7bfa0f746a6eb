// Where channels and proxy operations stand, for a terminal and as JSON.
#pragma once

#include <nlohmann/json.hpp>

#include "analysis/open_scopes.hpp"

namespace warptape::writers {

nlohmann::ordered_json json_of(const analysis::OpenChannel& channel);
nlohmann::ordered_json json_of(const analysis::OpenProxyOperation& operation);

/// Each shows this many at most. Like channels count as one.
std::string channels_text(const std::vector<analysis::OpenChannel>& channels, size_t most);
std::string proxy_operations_text(const std::vector<analysis::OpenProxyOperation>& operations, size_t most);

}  // namespace warptape::writers
