// The JSON that rocprofv3 writes: kernels, copies, API calls and ROCTx ranges.
#pragma once

#include "readers/format.hpp"

namespace warptape::readers {

bool looks_like_rocprof(std::string_view start);
std::unique_ptr<model::Source> open_rocprof(const InputFile& file, const Context& context);

}  // namespace warptape::readers
