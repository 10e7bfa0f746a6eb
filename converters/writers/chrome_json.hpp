// Chrome's trace format. docs/traces.md describes what is in it.
#pragma once

#include "writers/written.hpp"

namespace warptape::writers {

Written write_chrome_json(const model::Timeline& timeline, const Write& write);

}  // namespace warptape::writers
