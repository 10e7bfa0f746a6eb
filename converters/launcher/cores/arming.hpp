// How `record` prepares a job for GPU core dumps.
//
// That is never done unasked, because an armed driver also treats faults differently: it writes a core and aborts the
// process, and after a profiler has run, it hangs or loses the error.
//
// The driver makes a named pipe for each process. In the job's folder, those would upset programs that copy it, and
// some file systems cannot hold them. So they go to each host's /tmp, and a marker in the folder has their name.
#pragma once

#include <filesystem>
#include <vector>

#include "launcher/record_setup.hpp"

namespace warptape::launcher {

class CoreArming {
 public:
  /// Has NVIDIA's driver wait for a request, unless the user has chosen settings for it.
  CoreArming(RecordSetup& setup, const std::filesystem::path& folder);
  CoreArming(const CoreArming&) = delete;
  CoreArming& operator=(const CoreArming&) = delete;
  /// Removes the marker, and the pipes that killed processes of any job have left on this host.
  ~CoreArming();

 private:
  std::filesystem::path marker_;  ///< Empty if the driver was not armed.
};

/// The processes of this host that `record` has armed for that folder.
std::vector<int> armed_processes(const std::filesystem::path& folder);

}  // namespace warptape::launcher
