// The name by which captures, control files and GPU core dumps know their host.
#pragma once

#include <unistd.h>

#include <array>
#include <string>

namespace warptape::capture {

inline std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace warptape::capture
