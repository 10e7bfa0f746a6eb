#include "demo/machine.hpp"

#include <iostream>

namespace warptape::demo {

std::unique_ptr<Machine> choose_machine(Settings& settings, u32 ranks, std::byte* shared, bool explains) {
  if (settings.backend != Backend::cpu) {
    try {
      return gpu_machine(ranks);
    } catch (const std::runtime_error& error) {
      if (settings.backend == Backend::gpu) throw;
      if (explains) std::cerr << "warptape: no GPU to use (" << error.what() << "), so the demo runs on the CPU\n";
    }
  }
  settings.backend = Backend::cpu;
  return cpu_machine(ranks, shared);
}

}  // namespace warptape::demo
