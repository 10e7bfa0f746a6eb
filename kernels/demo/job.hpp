// The demo's job: ranks that all-reduce their buffers, as a traced program would.
#pragma once

#include <warptape/session.hpp>

#include "demo/machine.hpp"

namespace warptape::demo {

/// Runs one all-reduce for each of `counts`, which are in Floats. Throws unless every rank has every sum right.
void run_all_reduces(Machine& machine, const Session& session, u32 ranks, const std::vector<u32>& counts);

}  // namespace warptape::demo
