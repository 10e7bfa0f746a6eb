// Finds the profiler plugin that NCCL would load if `record` did not name its own.
#pragma once

#include <string>

namespace warptape::cli {

struct UsersNcclPlugin {
  std::string name;      ///< Empty if there is none.
  std::string why_kept;  ///< Empty if it can be chained.
};

UsersNcclPlugin find_users_nccl_plugin();

}  // namespace warptape::cli
