#include <stdexcept>

#include "trial/arena.hpp"

namespace warptape::trial {

std::unique_ptr<Arena> gpu_arena() { throw std::runtime_error("this build has no GPU toolkit"); }

}  // namespace warptape::trial
