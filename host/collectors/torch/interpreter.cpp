#include "collectors/torch/interpreter.hpp"

#include <dlfcn.h>

#include <sstream>

#include "collectors/torch/python_api.hpp"
#include "os/error_latch.hpp"

namespace warptape::collectors::torch {
namespace {

// A forked worker of multiprocessing leaves through os._exit, which runs only that module's finalizers.
constexpr const char* kHookScript = R"py(
import atexit, sys

def describe(error):
    frames = []
    step = error.__traceback__
    while step:
        code = step.tb_frame.f_code
        frames.append(f"{code.co_name} ({code.co_filename}:{step.tb_lineno})")
        step = step.tb_next
    kind = type(error)
    module = "" if kind.__module__ == "builtins" else kind.__module__ + "."
    parts = [module + kind.__qualname__, str(error)[:4096], *frames[:-129:-1]]
    return "\x1f".join(part.translate({0: 32, 0x1e: 32, 0x1f: 32}) for part in parts)

def note_failure():
    error = sys.exc_info()[1] or getattr(sys, "last_value", None)
    if isinstance(error, SystemExit):
        error = error.__context__ if error.code else None
    chain = []
    try:
        while error is not None and len(chain) < 8:
            chain.append(describe(error))
            error = error.__cause__ if error.__cause__ is not None else error.__context__
    except Exception:
        pass
    if chain:
        fail("\x1e".join(chain).encode(errors="replace"))

def on_exit():
    note_failure()
    leave(None)

atexit.register(on_exit)
# This runs before Python joins its threads and calls the exit handlers, either of which may hang after a failure.
try:
    sys.modules["threading"]._register_atexit(note_failure)
except (AttributeError, KeyError, RuntimeError):
    pass
if "multiprocessing.util" in sys.modules and sys.modules["multiprocessing"].parent_process():
    sys.modules["multiprocessing.util"].Finalize(None, on_exit, exitpriority=0)

def find_rank():
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_initialized():
        return distributed.get_rank()
    frame = sys._getframe()
    while frame:
        if frame.f_code.co_name == "init_process_group" and frame.f_globals["__name__"].startswith("torch."):
            return frame.f_locals.get("rank", -1)
        frame = frame.f_back
    return -1

rank = find_rank()
)py";

InterpreterHooks interpreter_hooks{};

/// Reads up to the next record separator: the type, the message and the frames, with the unit separator between them.
template <class Exception>
void read_exception(std::istream& chain, Exception& exception) {
  std::string text;
  std::getline(chain, text, '\x1e');
  std::istringstream parts(text);
  std::getline(std::getline(parts, exception.type, '\x1f'), exception.message, '\x1f');
  for (std::string frame; std::getline(parts, frame, '\x1f');) exception.frames.push_back(frame);
}

capture::ProcessEvent exception_in(const char* text) {
  capture::ProcessEvent exception{.event = capture::ProcessEvent::Kind::exception};
  std::istringstream chain(text != nullptr ? text : "");
  read_exception(chain, exception);
  while (chain.good()) read_exception(chain, exception.causes.emplace_back());
  return exception;
}

template <class Hook>
void* call_without_gil(const Hook& hook) {
  void* const thread = python("PyEval_SaveThread");
  runtime::ErrorLatch().guard(hook);
  python<void>("PyEval_RestoreThread", thread);
  return python("PyBool_FromLong", 1L);
}

void* note_failure(void* /*self*/, void* failure) {
  const char* const text = python<const char*>("PyBytes_AsString", failure);
  return call_without_gil([&] { interpreter_hooks.on_failure(exception_in(text)); });
}

void* leave_interpreter(void* /*self*/, void* /*none*/) { return call_without_gil(interpreter_hooks.on_exit); }

int install_hooks(void* /*unused*/) {
  static PythonMethod fail{"fail", reinterpret_cast<void*>(note_failure), PythonMethod::kOneArgument};
  static PythonMethod leave{"leave", reinterpret_cast<void*>(leave_interpreter), PythonMethod::kOneArgument};
  void* const globals = run_python(kHookScript, {&fail, &leave});
  if (globals == nullptr) {
    // A signal handler may have run during the script. Its KeyboardInterrupt or SystemExit must still reach the
    // program.
    if (python<int>("PyErr_ExceptionMatches", python_exception("PyExc_Exception")) == 0) return -1;
    runtime::warn("Python raised an error in Warptape's hook, so PyTorch's flight entries may be missed at exit");
  }
  const long rank =
      globals != nullptr ? python<long>("PyLong_AsLong", python("PyDict_GetItemString", globals, "rank")) : -1;
  python<void>("PyErr_Clear");
  interpreter_hooks.on_rank(static_cast<int>(rank));
  return 0;
}

}  // namespace

bool hook_interpreter(const InterpreterHooks& hooks) {
  if (dlsym(RTLD_DEFAULT, "Py_IsInitialized") == nullptr || python<int>("Py_IsInitialized") == 0) return false;
  interpreter_hooks = hooks;
  return python<int>("Py_AddPendingCall", &install_hooks, nullptr) == 0;
}

}  // namespace warptape::collectors::torch
