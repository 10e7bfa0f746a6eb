// The signs that a job did not run to its end, whatever the cause.
#pragma once

#include "diagnosis/evidence.hpp"

namespace warptape::diagnosis {

struct JobStop {
  /// The evidence of these ranks ends for a reason that is neither a normal exit, nor a request to end or to dump.
  std::set<int> broken_off;
  /// For how long no rank had made a call when the job was last seen. Zero if that is not unusually long.
  int64_t idle_ns = 0;
  /// A rank has failed, or the job stands still. Files that merely break off may be a copy of a running job's.
  bool is_certain = false;
};

JobStop find_job_stop(const Evidence& evidence, int64_t hang_threshold_ns);

}  // namespace warptape::diagnosis
