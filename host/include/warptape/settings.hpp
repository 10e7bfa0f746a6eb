// How a Session records. docs/sessions.md lists the environment variables.
#pragma once

#include <cstddef>
#include <string>

namespace warptape {

enum class Recording {
  on,
  stopped,  ///< Until Session::start.
  off,      ///< For good: no thread, no memory and no file.
};

/// Where the kernels that get the session's probes run.
enum class Backend {
  automatic,  ///< On the GPU if there is one.
  gpu,
  cpu,  ///< On host threads, through warptape::cpu::launch.
};

struct Settings {
  Recording recording = Recording::on;
  Backend backend = Backend::automatic;
  std::string directory = "warptape-captures";
  /// For each device, up to 4 GiB. A GPU also pins as much host memory.
  std::size_t memory_bytes = std::size_t{64} << 20;
  /// One size for every ring: a power of two from 2 KiB to 16 MiB. Zero lets each launch choose among four sizes.
  std::size_t ring_bytes = 0;
  int rank = 0;
  std::string job;
  int attempt = 0;

  /// The defaults, changed by WARPTAPE_* and by the launcher's variables. A bad value is ignored with a warning.
  static Settings from_environment();
};

}  // namespace warptape
