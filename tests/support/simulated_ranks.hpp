// The control files and heartbeats of ranks on other hosts, which write no dump.
#pragma once

#include <fcntl.h>

#include "capture/control_file.hpp"
#include "capture/heartbeat.hpp"

namespace warptape::test {

class SimulatedRanks {
 public:
  SimulatedRanks(std::filesystem::path folder, int ranks, std::string job = "job")
      : folder_(std::move(folder)), job_(std::move(job)), ranks_(ranks), offsets_(ranks) {
    for (int rank = 0; rank < ranks; ++rank) {
      capture::File(path_of(rank, capture::kControlFileExtension), O_WRONLY | O_CREAT)
          .write(line_of(
              capture::Process{.job = job_, .rank = rank, .host = "node" + std::to_string(rank / 8), .pid = rank + 1}));
    }
  }

  /// `progress_of(rank)` returns a capture::Progress, or nothing for a rank that is silent.
  template <class ProgressOf>
  void beat(const ProgressOf& progress_of) {
    ++beats_;
    for (int rank = 0; rank < ranks_; ++rank) {
      if (const std::optional<capture::Progress> progress = progress_of(rank))
        capture::File(path_of(rank, capture::kHeartbeatExtension), O_WRONLY | O_CREAT)
            .write(line_of(capture::Heartbeat{beats_, 0, 120'000, *progress}));
    }
  }

  /// Each rank says that it has dumped, if it was asked to. Returns how many answers they gave.
  int answer() {
    int answers = 0;
    for (int rank = 0; rank < ranks_; ++rank) {
      const capture::File file(path_of(rank, capture::kControlFileExtension), O_RDWR | O_APPEND);
      for (const capture::Request& request : read_control_lines(file, offsets_[rank]).requests) {
        file.write(line_of(capture::Answer{request.token, "dump"}));
        ++answers;
      }
    }
    return answers;
  }

 private:
  [[nodiscard]] std::filesystem::path path_of(int rank, std::string_view extension) const {
    return folder_ / ("rank" + std::to_string(rank)).append(extension);
  }

  std::filesystem::path folder_;
  std::string job_;
  int ranks_;
  std::vector<size_t> offsets_;  ///< In the control files.
  u64 beats_ = 0;
};

}  // namespace warptape::test
