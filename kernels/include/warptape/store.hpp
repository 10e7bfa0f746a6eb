// Where the ranks of a process group find one another.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace warptape {

/// Keys and values that every rank sees. A value never changes. Any thread may call it, and a failure throws.
class Store {
 public:
  virtual ~Store() = default;

  /// Sets the key unless it has a value. Returns whether it did. Keys hold only letters, digits, '-' and '.'.
  virtual bool claim(const std::string& key, const std::string& value) = 0;
  virtual std::optional<std::string> find(const std::string& key) = 0;
};

/// For ranks in one process.
std::shared_ptr<Store> memory_store();

/// For ranks on one host. It creates the folder, for its owner alone. Give each run a new one.
std::shared_ptr<Store> folder_store(const std::string& folder);

/// What `mpirun` (Open MPI) or `torchrun` says of this process.
struct Launched {
  int rank = 0;
  int size = 1;
  std::shared_ptr<Store> store;  ///< In the launcher's temporary folder.
};

/// Nothing if neither started the process. It throws if the job spans hosts.
std::optional<Launched> find_launcher();

}  // namespace warptape
