// Counts a signal that asks for dumps.
#pragma once

#include <cstdint>

namespace warptape::flight {

class DumpSignal {
 public:
  /// Zero is no signal. The handler stays for the life of the process, and calls the one that it replaced.
  /// A signal that cannot be used gets a warning.
  explicit DumpSignal(int number);

  /// Since the last call.
  bool has_come();

 private:
  int number_ = 0;
  uint64_t seen_ = 0;
};

}  // namespace warptape::flight
