// The dumps of PyTorch's flight recorder.
#pragma once

#include "readers/format.hpp"

namespace warptape::readers {

bool looks_like_flight_dump(std::string_view start);
std::unique_ptr<model::Source> open_flight_dump(const InputFile& file, const Context& context);

}  // namespace warptape::readers
