// Keeps PyTorch from importing modules on our threads.
//
// To write out a stack, PyTorch asks whether `torch._inductor` exists, and the question imports that module. This takes
// seconds. Worse, PyTorch's modules import each other in cycles, so if the job imports one of them meanwhile, it finds
// a module half initialized and dies of an ImportError.
#pragma once

namespace warptape::collectors::torch {

/// From now on, a module of PyTorch that is not yet loaded looks like a missing attribute to the calling thread. Other
/// threads import as before. The interpreter must be running. The first call waits for the GIL, and returns false if it
/// fails.
[[nodiscard]] bool forbid_imports_on_this_thread();

}  // namespace warptape::collectors::torch
