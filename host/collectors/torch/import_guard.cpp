#include "collectors/torch/import_guard.hpp"

#include <sys/types.h>

#include <atomic>
#include <string_view>

#include "collectors/torch/python_api.hpp"

namespace warptape::collectors::torch {
namespace {

// The finder is never removed, because an import that is going through the list would then skip another finder.
constexpr const char* kGuardScript = R"py(
import sys

sys.meta_path.insert(0, type("ImportGuard", (), {"find_spec": find_spec, "__module__": "warptape"})())
)py";

thread_local bool are_imports_forbidden = false;

// The garbage collector may run the job's finalizers on our thread, and their imports must work.
bool names_part_of_torch(void* arguments) {
  void* const name = python("PyTuple_GetItem", arguments, ssize_t{0});
  const char* const text = name != nullptr ? python<const char*>("PyUnicode_AsUTF8AndSize", name, nullptr) : nullptr;
  python<void>("PyErr_Clear");
  return text != nullptr && std::string_view(text).starts_with("torch.");
}

void* find_spec(void* /*self*/, void* arguments, void* /*keywords*/) {
  // With None, the next finder is asked.
  if (!are_imports_forbidden || !names_part_of_torch(arguments)) return python("Py_BuildValue", "");
  // PyTorch asks with `hasattr`, which from Python 3.13 prints every other kind of error.
  python<void>("PyErr_SetString", python_exception("PyExc_AttributeError"),
               "Warptape's threads import no part of torch");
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
