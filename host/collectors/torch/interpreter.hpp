// The process's Python interpreter, reached through its stable ABI at run time.
#pragma once

namespace warptape::collectors::torch {

struct InterpreterHooks {
  /// With the rank that torch.distributed was given, or -1.
  void (*on_rank)(int rank) noexcept;
  /// While the interpreter is still whole. The GIL is free meanwhile.
  void (*on_exit)() noexcept;
};

/// Has the main thread install the hooks when it next runs Python. Returns false if there is no interpreter to ask.
bool hook_interpreter(const InterpreterHooks& hooks);

}  // namespace warptape::collectors::torch
