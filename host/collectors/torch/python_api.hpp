// Calls into the process's Python interpreter, through its stable ABI, which is found at run time.
#pragma once

#include <dlfcn.h>

#include <initializer_list>

namespace warptape::collectors::torch {

/// The layout of Python's PyMethodDef.
struct PythonMethod {
  static constexpr int kAnyArguments = 3;
  static constexpr int kOneArgument = 8;

  const char* name;
  void* function;
  int flags;
  const char* doc = nullptr;
};

template <class Result = void*, class... Arguments>
Result python(const char* function, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, function))(arguments...);
}

/// `name` is a variable such as PyExc_Exception.
inline void* python_exception(const char* name) { return *static_cast<void**>(dlsym(RTLD_DEFAULT, name)); }

/// Runs a script in which the methods are global functions. The caller holds the GIL, and the methods must live
/// forever. Returns the script's globals, or null with Python's error set. The objects that it creates are never freed.
inline void* run_python(const char* script, std::initializer_list<PythonMethod*> methods) {
  constexpr int kFileInput = 257;
  void* const globals = python("PyDict_New");
  const auto add = [&](const char* name, void* value) {
    return value != nullptr && python<int>("PyDict_SetItemString", globals, name, value) == 0;
  };
  if (globals == nullptr || !add("__builtins__", python("PyEval_GetBuiltins"))) return nullptr;
  for (PythonMethod* const method : methods) {
    if (!add(method->name, python("PyCFunction_NewEx", method, nullptr, nullptr))) return nullptr;
  }
  void* const code = python("Py_CompileString", script, "<warptape>", kFileInput);
  return code != nullptr && python("PyEval_EvalCode", code, globals, globals) != nullptr ? globals : nullptr;
}

}  // namespace warptape::collectors::torch
