// The Chrome trace format, as Perfetto opens it. docs/traces.md lists what the file holds.
#pragma once

#include <functional>

#include "model/timeline.hpp"

namespace warptape::writers {

struct Written {
  uint64_t spans = 0;
  model::Problems problems;
};

Written write_chrome_json(const model::Timeline& timeline, const std::function<void(std::string_view)>& write);

}  // namespace warptape::writers
