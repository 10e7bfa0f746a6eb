// A GPU stream of any vendor.
#pragma once

namespace warptape {

/// A cudaStream_t converts to it. The default is the default stream, and all that the CPU back end needs.
class Stream {
 public:
  Stream(void* handle = nullptr) noexcept : handle_(handle) {}  // NOLINT(google-explicit-constructor)

  [[nodiscard]] void* handle() const noexcept { return handle_; }

 private:
  void* handle_;
};

}  // namespace warptape
