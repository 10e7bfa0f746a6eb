// Who is writing a capture.
#pragma once

#include <warptape/settings.hpp>

#include "capture/notes.hpp"

namespace warptape::runtime {

capture::Process describe_process(const Settings& settings);

/// Unique among the sessions of a job, whatever its hosts, containers and restarts.
std::string capture_file_name(const capture::Process& process);

}  // namespace warptape::runtime
