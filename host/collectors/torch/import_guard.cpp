#include "collectors/torch/import_guard.hpp"

#include <atomic>

#include "collectors/torch/python_api.hpp"

namespace warptape::collectors::torch {
namespace {

// The finder is never removed, because an import that is going through the list would then skip another finder.
constexpr const char* kGuardScript = R"py(
import sys

sys.meta_path.insert(0, type("ImportGuard", (), {"find_spec": find_spec, "__module__": "warptape"})())
)py";

thread_local bool are_imports_forbidden = false;

void* find_spec(void* /*self*/, void* /*arguments*/, void* /*keywords*/) {
  if (!are_imports_forbidden) return python("Py_BuildValue", "");  // None, so the next finder is asked.
  // PyTorch asks with `hasattr`, which from Python 3.13 prints every other kind of error.
  python<void>("PyErr_SetString", python_exception("PyExc_AttributeError"), "no imports on Warptape's threads");
  return nullptr;
}

}  // namespace

bool forbid_imports_on_this_thread() {
  are_imports_forbidden = true;
  // Two threads may both install a finder, which does no harm. A lock around the GIL could deadlock.
  static std::atomic<bool> is_installed = false;
  if (is_installed) return true;
  static PythonMethod method{"find_spec", reinterpret_cast<void*>(find_spec), PythonMethod::kAnyArguments};
  const int gil = python<int>("PyGILState_Ensure");
  if (run_python(kGuardScript, {&method}) != nullptr) is_installed = true;
  python<void>("PyErr_Clear");
  python<void>("PyGILState_Release", gil);
  return is_installed;
}

}  // namespace warptape::collectors::torch
