// Reads what the NCCL plugin wrote.
#pragma once

#include "readers/capture/collected.hpp"

namespace warptape::readers {

std::unique_ptr<CollectedReader> nccl_reader(CollectedOutput& output);

}  // namespace warptape::readers
