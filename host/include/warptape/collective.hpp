// Entries of the flight recorder, and the groups that they belong to.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>
#include <warptape/device/channel.hpp>
#include <warptape/stream.hpp>

namespace warptape {

namespace runtime {
class Core;
}
class Session;

struct Tensor {
  std::vector<std::int64_t> sizes;
  std::string dtype;
};

/// One rank's view of a process group. Its copies share one count of collectives.
class Group {
 public:
  /// For Channel::on_collective.
  [[nodiscard]] GroupId id() const noexcept;

 private:
  friend class Session;
  struct State;
  std::shared_ptr<State> state_;
};

/// One rank's part in one collective. It is safe to use after its session has ended.
class Collective {
 public:
  /// A probe for one launch that carries out the collective. By default the kernel takes the collective's name.
  [[nodiscard]] Probe probe(std::string_view kernel_name = {}) const noexcept;

  /// Its number in its group, from 1.
  [[nodiscard]] std::uint64_t sequence() const noexcept { return sequence_; }

  /// For work that no instrumented kernel does. Otherwise the kernel's own records give the state and the times.
  void mark_started() const noexcept;
  void mark_completed() const noexcept;

 private:
  friend class Session;
  std::weak_ptr<runtime::Core> core_;
  std::string name_;
  std::uint64_t id_ = 0;
  std::uint64_t sequence_ = 0;
  int rank_ = 0;
  Stream stream_;
};

}  // namespace warptape
