// UCC's teams and collectives in the flight recorder's terms.
#pragma once

#include <warptape/collective.hpp>

#include "collectors/ucc/abi.hpp"

namespace warptape::collectors::ucc {

struct Members {
  std::vector<int> ranks;  ///< In the context, if the team has a map. Else from 0.
  size_t own = 0;          ///< This process's place among them.
};

/// Nothing if the parameters give no size or no rank.
std::optional<Members> members_of(const TeamParameters& parameters);

/// Of arguments that UCC has accepted. It reads only the fields that count for this rank.
Operation operation_of(const Arguments& arguments, const Members& members);

}  // namespace warptape::collectors::ucc
