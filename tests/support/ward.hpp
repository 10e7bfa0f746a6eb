// Folders for patients to run in. patient.cpp says what those do.
#pragma once

#include <memory>
#include <warptape/settings.hpp>

#include "support/program.hpp"

namespace warptape::test {

struct Ward {
  Backend backend = Backend::cpu;
  ScratchFolder captures;
  ScratchFolder boxes{"/dev/shm"};

  /// `before` is a command that runs the patient.
  [[nodiscard]] std::unique_ptr<Program> admit(const std::string& fate, unsigned seed,
                                               std::vector<std::string> variables = {},
                                               std::vector<std::string> before = {}) const {
    variables.push_back("WARPTAPE_DIR=" + captures.path.string());
    variables.push_back("WARPTAPE_BLACK_BOX_DIR=" + boxes.path.string());
    // ThreadSanitizer can hang while it reports a fault in an atomic.
    variables.emplace_back("TSAN_OPTIONS=handle_segv=0");
    if (backend == Backend::cpu) variables.emplace_back("WARPTAPE_MEMORY_MIB=8");
    before.insert(before.end(), {programs() / (backend == Backend::gpu ? "warptape-gpu-patient" : "warptape-patient"),
                                 fate, std::to_string(seed)});
    return std::make_unique<Program>(before, variables);
  }
};

}  // namespace warptape::test
