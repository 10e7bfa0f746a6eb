#include <gmock/gmock.h>

#include "demo/job.hpp"
#include "support/trace.hpp"

namespace warptape::test {
namespace {

class AllReduce : public testing::TestWithParam<std::tuple<Backend, u32>> {};

TEST_P(AllReduce, SumsAnyCountAndTracesEveryByte) {
  const auto [backend, ranks] = GetParam();
  std::unique_ptr<demo::Machine> machine;
  try {
    machine = backend == Backend::gpu ? demo::gpu_machine(ranks) : demo::cpu_machine(ranks);
  } catch (const std::runtime_error& error) {
    GTEST_SKIP() << "no GPU: " << error.what();
  }
  TestSession session(settings_for(backend));
  demo::run_all_reduces(*machine, session, {ranks, {0, 1, 1025, 40'001}});

  const Trace trace = session.finish();
  int64_t reduced = 0;
  for (const int64_t bytes : trace.numbers("reduce", "bytes")) reduced += bytes;
  EXPECT_EQ(reduced, (1 + 1025 + 40'001) * sizeof(kernels::Floats) * (ranks - 1));
  EXPECT_THAT(trace.of("collective"), testing::SizeIs(4 * ranks));
  // One to each kernel, and a chain through the ranks.
  EXPECT_THAT(trace.flows, testing::SizeIs(4 * (ranks + ranks - 1)));
  EXPECT_THAT(trace.problems, testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(, AllReduce,
                         testing::Combine(testing::Values(Backend::cpu, Backend::gpu), testing::Values(1, 2, 3, 8)),
                         [](const auto& each) {
                           return (std::get<0>(each.param) == Backend::gpu ? "Gpu" : "Cpu") +
                                  std::to_string(std::get<1>(each.param));
                         });

}  // namespace
}  // namespace warptape::test
