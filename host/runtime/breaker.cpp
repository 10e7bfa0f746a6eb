#include "runtime/breaker.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

namespace warptape::runtime {

void warn(std::string_view message, std::string_view detail) noexcept {
  // It allocates nothing, since the news may be that memory has run out.
  std::array<char, 1024> line{};
  size_t size = 0;
  for (const std::string_view part : {std::string_view("warptape: "), message, detail}) {
    for (const char letter : part.substr(0, line.size() - 1 - size)) {
      line.at(size++) = static_cast<unsigned char>(letter) < ' ' ? '?' : letter;
    }
  }
  line.at(size++) = '\n';
  static_cast<void>(std::fwrite(line.data(), 1, size, stderr));
}

}  // namespace warptape::runtime
