// A session whose capture is thrown away, and the numbers that benchmarks take from it.
#pragma once

#include <algorithm>
#include <vector>
#include <warptape/session.hpp>

#include "model/trace.hpp"

namespace warptape::bench {

/// Default settings, but for a temporary folder and no limit on the capture.
Settings scratch_settings(Backend backend, size_t memory_bytes = Settings().memory_bytes);

class ScratchSession : public Session {
 public:
  explicit ScratchSession(const Settings& settings);
  explicit ScratchSession(Backend backend, size_t memory_bytes = Settings().memory_bytes)
      : ScratchSession(scratch_settings(backend, memory_bytes)) {}
  ScratchSession(const ScratchSession&) = delete;
  ScratchSession& operator=(const ScratchSession&) = delete;
  ~ScratchSession();
};

/// Closes the session first. Times are since 1970.
model::Problems emit_capture(Session& session, model::Texts& texts, model::Sink& sink);

/// A span or mark as `warptape convert` would give it, but on the host's steady clock.
struct Reading {
  std::string name;
  int64_t start;
  int64_t end;
  double value;           ///< Its `value` field.
  double clock_error_ns;  ///< Of a kernel.
};

/// Closes the session first. In order of their starts.
std::vector<Reading> read_back(Session& session, model::Category category);

inline double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values.at(static_cast<size_t>(share * static_cast<double>(values.size() - 1)));
}
inline double median(const std::vector<double>& values) { return quantile(values, 0.5); }

/// Of the whole process.
double cpu_seconds();
double resident_mib();

}  // namespace warptape::bench
