// Zeroed pages of host memory, which cost nothing until they are touched.
#pragma once

#include <sys/mman.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <system_error>
#include <warptape/device/pool.hpp>

namespace warptape::runtime {

class Mapping {
 public:
  explicit Mapping(size_t size)
      : size_(size), data_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (data_ == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "allocating host memory");
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(data_, size_); }

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(data_); }
  [[nodiscard]] size_t size() const { return size_; }

 private:
  size_t size_;
  void* data_;
};

/// Where in `memory` a pool must start for its rings to be aligned. That is less than `alignment` bytes in.
inline detail::Pool* place_pool(void* memory, size_t alignment) {
  const uintptr_t rings = reinterpret_cast<uintptr_t>(memory) + sizeof(detail::Pool);
  return reinterpret_cast<detail::Pool*>(static_cast<std::byte*>(memory) + (-rings & (alignment - 1)));
}

}  // namespace warptape::runtime
