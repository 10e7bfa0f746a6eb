// What a rank can be told to do wrong, for a drill.
#pragma once

namespace warptape {

/// It shows in the trace as "planted fault", before the call's work.
enum class Fault : unsigned {
  none,
  hang,  ///< Until the group fails.
  slow,  ///< For 200 ms.
  trap,  ///< After 30 ms. It ends the GPU's context, or with CPU ranks the process.
};

}  // namespace warptape
