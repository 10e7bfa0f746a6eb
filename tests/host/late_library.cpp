// Instrumented code that a test loads with dlopen. It is not linked to the runtime.
#include <warptape/device.hpp>

extern "C" void mark_from_library(const warptape::Probe* probe) {
  auto channel = probe->open();
  WARPTAPE_MARK(channel, "from the library");
}
