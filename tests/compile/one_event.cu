// A loop of marks, for counting an event's instructions.
#include <warptape/device.hpp>

extern "C" __global__ void one_event(warptape::Probe probe, int events) {
  auto channel = probe.open();
  WARPTAPE_DETAIL_ROLLED
  for (int i = 0; i < events; ++i) WARPTAPE_MARK(channel, "event", warptape::step(i));
}
