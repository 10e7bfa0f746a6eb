// The files that make one source. A group is opened apart from all others, so any process that sees its files can.
#pragma once

#include "readers/capture/sessions.hpp"
#include "readers/format.hpp"

namespace warptape::readers {

struct InputGroup {
  enum class Kind : uint8_t { file, session, npkit_rank };

  Kind kind = Kind::file;
  std::filesystem::path path;  ///< What a message calls it.
  std::vector<std::filesystem::path> files;
  size_t format = 0;  ///< Of a file: its place in the table.
  int process = 0;    ///< As in Context.
  /// Its files that have no `open` are read from their paths.
  SessionFiles session;
  std::shared_ptr<const std::string> npkit_header;
  bool is_in_memory = false;  ///< In part, as a black box is. Only this process can open it.
};

struct Opened {
  std::unique_ptr<model::Source> source;  ///< If there is none, `failure` says why.
  std::vector<std::string> damage;
  std::string failure;
  bool failure_names_file = false;
};

InputFile file_on_disk(const std::filesystem::path& path, const Progress& progress);

/// One for each group. `newest_collectives` is as in InputOptions.
std::vector<Opened> open_groups(const std::vector<InputGroup>& groups, model::Texts& texts, Detail detail,
                                const Progress& progress, uint64_t newest_collectives = UINT64_MAX);

/// Opens groups as `open_groups` does, with other processes taking a share.
class DistributedLoader {
 public:
  virtual ~DistributedLoader() = default;

  /// The loader outlives the sources. Those of an earlier call must have been destroyed.
  virtual std::vector<Opened> open(const std::vector<InputGroup>& groups, model::Texts& texts, Detail detail,
                                   const Progress& progress) = 0;
};

}  // namespace warptape::readers
