// Hooks in the process's Python interpreter, which report its rank and how its script ends.
#pragma once

#include "capture/process_report.hpp"

namespace warptape::collectors::torch {

struct InterpreterHooks {
  /// Called with the rank that torch.distributed was given, or with -1.
  void (*on_rank)(int rank) noexcept;
  /// Called once or twice when the main thread has ended with an exception that nobody caught. The GIL is released.
  void (*on_failure)(const capture::ProcessEvent& exception);
  /// Called before the interpreter shuts down, with the GIL released.
  void (*on_exit)();
};

/// Makes the main thread install the hooks when it next runs Python. Returns false if there is no interpreter.
bool hook_interpreter(const InterpreterHooks& hooks);

}  // namespace warptape::collectors::torch
