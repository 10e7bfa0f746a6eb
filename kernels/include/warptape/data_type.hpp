// What a collective's elements are, and how they are combined.
#pragma once

#include <warptape/device/platform.hpp>

namespace warptape {

enum class DataType : u32 { float32, float16, bfloat16, int32 };

/// An average is the sum divided by the number of ranks. Integers wrap, and their average is rounded towards zero.
enum class Reduction : u32 { sum, product, min, max, average };

WARPTAPE_INLINE constexpr u32 size_of(DataType type) {
  return type == DataType::float16 || type == DataType::bfloat16 ? 2 : 4;
}

}  // namespace warptape
