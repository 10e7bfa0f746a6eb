// The host's side of Warptape. See docs/sessions.md.
#pragma once

#include <optional>
#include <warptape/collective.hpp>
#include <warptape/settings.hpp>

namespace warptape {

/// Hands out probes and writes what they record to one capture file. Any thread may call any function.
/// If something fails, the session says so once on standard error, and its probes record nothing from then on.
class Session {
 public:
  /// Both set up the GPU that the calling thread has chosen, if any. Others are set up by their first probe.
  Session() noexcept;
  explicit Session(const Settings& settings) noexcept;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// For one launch on `stream`, on the calling thread's GPU. If the stream is being captured, for every replay.
  /// The rank defaults to the session's.
  [[nodiscard]] Probe probe(std::string_view name, Stream stream = {}, std::optional<int> rank = {}) const noexcept;

  /// For any number of launches on the calling thread's GPU. Keep it in a struct or a `__device__` variable.
  [[nodiscard]] Probe standing_probe(std::string_view name, std::optional<int> rank = {}) const noexcept;

  /// For any number of host threads.
  [[nodiscard]] Probe host_probe(std::optional<int> rank = {}) const noexcept;

  /// `ranks` and `rank` are global ranks. Every member gives the group the same name.
  [[nodiscard]] Group group(std::string_view name, const std::vector<int>& ranks, int rank) const noexcept;

  /// Adds a flight entry with the group's next sequence number.
  Collective collective(std::string_view name, const Group& group, const std::vector<Tensor>& inputs,
                        const std::vector<Tensor>& outputs, Stream stream = {}) const noexcept;

  /// They act on probes made from now on. On graphs and standing probes they act when a channel opens: from now on,
  /// or, given a stream of the calling thread's GPU, from that point in the stream.
  void start(std::optional<Stream> stream = {}) noexcept;
  void stop(std::optional<Stream> stream = {}) noexcept;

  /// Writes out what has been recorded so far, also by kernels that still run or hang. It waits for no kernel.
  /// Returns whether all of it reached the file.
  bool flush() noexcept;

  /// Writes the rest and ends the capture. The destructor does it, and so does the exit of the process.
  /// Kernels that are running get one second to finish.
  void close() noexcept;

  [[nodiscard]] bool is_recording() const noexcept;
  /// Whether probes are for GPU kernels, and not for warptape::cpu::launch.
  [[nodiscard]] bool on_gpu() const noexcept;
  /// Empty if there is no capture.
  [[nodiscard]] std::string capture_path() const;

 private:
  std::shared_ptr<runtime::Core> core_;
};

}  // namespace warptape
