// Writes a dump: the newest records of every pool as a capture, and each rank's flight entries as a pickle.
#pragma once

#include "capture/control_file.hpp"
#include "session/device_context.hpp"

namespace warptape::runtime {

class Dumper {
 public:
  using BeforeSnapshot = std::function<void(capture::DumpTrigger)>;
  using DeviceContexts = std::function<std::vector<std::shared_ptr<DeviceContext>>()>;

  Dumper(capture::Process process, const Settings& settings, flight::Recorder& recorder, flight::Tracker& tracker,
         DeviceContexts device_contexts);

  /// All pools at one time. `error` says what could not be read.
  struct PoolSnapshots {
    std::vector<std::shared_ptr<DeviceContext>> device_contexts;
    std::vector<DeviceContext::Image> images;
    std::string error;
  };

  /// Only one thread at a time may call this. The caller fills in the answer's token.
  capture::Answer dump(const capture::DumpCause& cause, const PoolSnapshots& pools);

  // Any thread may call these.
  void set_writer(FlightWriter writer);
  void omit_pickles();
  /// The function runs at the start of each take_snapshots().
  void set_before_snapshot(BeforeSnapshot before_snapshot);
  /// Also brings the states of the flight entries up to date.
  [[nodiscard]] PoolSnapshots take_snapshots(capture::DumpTrigger trigger) const;
  [[nodiscard]] std::string last_path() const;
  [[nodiscard]] std::vector<std::shared_ptr<DeviceContext>> device_contexts() const { return device_contexts_(); }

 private:
  std::string write_rings(const capture::DumpCause& cause, const PoolSnapshots& pools);
  void write_pickles(const std::string& error);

  capture::Process process_;
  flight::Recorder& recorder_;
  flight::Tracker& tracker_;
  DeviceContexts device_contexts_;
  std::string flight_prefix_;
  u64 dumps_ = 0;

  mutable std::mutex mutex_;
  std::shared_ptr<const FlightWriter> writer_;
  std::string last_path_;
  BeforeSnapshot before_snapshot_;
};

}  // namespace warptape::runtime
