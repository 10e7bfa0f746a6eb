// A run with every kind of record and note. To keep its capture as a sample, name a new file in WARPTAPE_SAMPLE.
#include "support/sample.hpp"

#include "support/kernel_test.hpp"

namespace warptape::test {
namespace {

using Sample = KernelTest;

struct EveryKind {
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open(WARPTAPE_ROLE("copier"));
    WARPTAPE_SCOPE(channel, names("send", "receive"), pick(platform::warp_index()), bytes(5ULL << 40), peer(-1));
    for (int i = 0; i < 2; ++i) WARPTAPE_BEGIN(channel, "load", key(i));
    spin(10'000);
    for (int i = 0; i < 2; ++i) WARPTAPE_END(channel, "load", key(i));
    WARPTAPE_COUNTER(channel, "depth", 0.5F);
    WARPTAPE_BEGIN(channel, "never ended");
  }
};

struct Overflows {
  GroupId group;
  WARPTAPE_INLINE void operator()(Probe probe) const {
    auto channel = probe.open<Mode::keep_oldest>(per_block());
    channel.on_collective(group, 3);
    for (int i = 0; i < 300; ++i) WARPTAPE_MARK(channel, "flood", step(i));
  }
};

TEST_F(Sample, IsWrittenAndReadWhole) {
  Settings settings = settings_for(kBackend);
  settings.job = "sample";
  settings.rank = 3;
  settings.ring_bytes = 2048;
  TestSession session(settings);
  const Group group = session.group("tensor", {2, 3}, 3);
  {
    auto host = session.host_probe().open();
    WARPTAPE_SCOPE(host, "enqueue");
    const Collective op = session.collective("all_gather", group, {{{4, 8}, "float16"}}, {{{8, 8}, "float16"}});
    launch(EveryKind{}, op.probe("gather"), {1, 2}, 2);
    session.collective("barrier", group, {}, {}).mark_completed();
    launch(Overflows{group.id()}, session.standing_probe("executor"));
  }
  wait_for_kernels();
  expect_sample(session.finish());
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  if (const char* path = std::getenv("WARPTAPE_SAMPLE")) std::filesystem::copy_file(session.capture_path(), path);
}

}  // namespace
}  // namespace warptape::test
