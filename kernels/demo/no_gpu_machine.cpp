// Takes the place of gpu_machine.cu in a build with no GPU toolkit.
#include <stdexcept>

#include "demo/machine.hpp"

namespace warptape::demo {

std::unique_ptr<Machine> gpu_machine(u32 /*ranks*/) { throw std::runtime_error("this build has no CUDA toolkit"); }

}  // namespace warptape::demo
