// Correlates what CUPTI or roctracer saw: each call with the GPU's work that it launched.
#pragma once

#include "readers/capture/collected.hpp"

namespace warptape::readers {

std::unique_ptr<CollectedReader> read_activity(CollectedOutput& output);

}  // namespace warptape::readers
