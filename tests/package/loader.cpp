// Loads a library and runs it. It knows nothing of Warptape.
#include <dlfcn.h>

#include <iostream>

int main(int argc, char** argv) {
  void* const library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : nullptr;
  if (library == nullptr) {
    std::cerr << dlerror() << '\n';  // NOLINT(concurrency-mt-unsafe)
    return 1;
  }
  const int status = reinterpret_cast<int (*)()>(dlsym(library, "run_in_session"))();
  return status + dlclose(library);
}
