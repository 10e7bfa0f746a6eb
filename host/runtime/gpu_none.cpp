// Takes the place of the vendor's file in a build with no GPU toolkit.
#include <stdexcept>

#include "runtime/device.hpp"

namespace warptape::runtime {

int current_gpu() { throw std::runtime_error("Warptape was built without a GPU toolkit"); }

bool has_chosen_gpu() { return false; }

std::unique_ptr<Device> open_gpu(const PoolRequest& /*request*/) {
  current_gpu();
  return nullptr;
}

bool is_capturing(Stream /*stream*/) { return false; }

}  // namespace warptape::runtime
