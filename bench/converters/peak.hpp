// A child's peak memory starts at its parent's, which making the inputs has raised.
#pragma once

#include <malloc.h>

#include <fstream>

namespace warptape::bench {

inline void forget_own_peak() {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";
}

}  // namespace warptape::bench
