// What the NCCL plugin shows of a job that has stopped.
#include <fmt/format.h>
#include <unistd.h>

#include "collectors/nccl_plugin.hpp"

namespace warptape::test {
namespace {

using testing::HasSubstr;

void expect_stalls(const std::string& scopes) {
  for (const char* stall :
       {"0: to peer 1: posting", "1: to peer 1: waiting for the GPU", "2: to peer 1: sending",
        "3: from peer 3: receiving", "4: from peer 3: flushing", "5: from peer 3: waiting for the GPU"}) {
    EXPECT_THAT(scopes,
                HasSubstr(fmt::format(
                    "rank 0, communicator world 0000000000000abc, operation 2, channel {} at step 1 of 8", stall)));
  }
  EXPECT_EQ(scopes.find("operation 1,"), std::string::npos) << scopes;
}

TEST_F(Nccl, ADumpInAHangShowsWhereEachProxyOperationStands) {
  const Program job = start(NcclCalls().hang().left_open());
  ASSERT_TRUE(job.says("played"));
  const Outcome dump = run_warptape({"dump", captures()});
  EXPECT_EQ(dump.status, 0) << dump.errors;
  EXPECT_THAT(dump.output, HasSubstr(R"(AllReduce number 2 of group "world 0000000000000abc" is started)"));
  expect_stalls(dump.output);
  const auto stalled =
      nlohmann::json::parse(run_warptape({"scopes", "--json", captures()}).output).at("proxy_operations");
  ASSERT_EQ(stalled.size(), 6);
  std::string counters;
  for (const char* key : {"direction", "bytes", "posted", "ready", "transmitted", "received", "flushed", "done"})
    counters += stalled.at(2).at(key).dump() + " ";
  EXPECT_EQ(counters, R"("send" 512 2 2 1 0 0 1 )");
}

// The keeper saves steps that are newer than the session's last sign of life.
TEST_F(Nccl, TheOperationsOfAKilledProcessHaveNoNegativeAge) {
  NcclCalls calls;
  calls.end_channel(calls.channel(calls.all_reduce(), 0));
  calls.sleep(400);
  Program job = start(calls.hang().left_open());
  ASSERT_TRUE(job.says("played"));
  job.kill();
  for (int tries = 0; tries < 300 && files_in(captures(), ".black-box.wtape").empty(); ++tries) usleep(100'000);
  const auto stalled =
      nlohmann::json::parse(run_warptape({"scopes", "--json", captures()}).output).at("proxy_operations");
  ASSERT_EQ(stalled.size(), 6);
  for (const auto& operation : stalled) {
    EXPECT_GE(operation.at("still_ns"), 0);
    EXPECT_GE(operation.at("posted_ns_ago"), operation.at("still_ns"));
  }
}

// These are the settings of `record --flight`.
TEST_F(Nccl, AStallDumpsByItself) {
  const Program job =
      start(NcclCalls().hang().left_open(), {"WARPTAPE_KEEP=last", "WARPTAPE_NCCL=proxy", "WARPTAPE_TIMEOUT_MS=300"});
  ASSERT_TRUE(job.says("NCCL's communicator abc has made no progress in 300 ms"));
  expect_stalls(run_warptape({"scopes", captures()}).output);
}

TEST_F(Nccl, ACollectiveWhoseKernelNeverStartsIsAStall) {
  NcclCalls calls;
  calls.end_channel(calls.channel(calls.all_reduce(), 0));
  calls.all_reduce();
  EXPECT_TRUE(start(calls.left_open(), {"WARPTAPE_TIMEOUT_MS=300"}).says("has made no progress in 300 ms"));
}

TEST_F(Nccl, WithNoLauncherARankThatMakesNoCollectiveIsNamed) {
  const auto rank = [&](int number, bool calls) {
    NcclCalls script(number);
    if (calls) script.channel(script.all_reduce(), 0);
    return Program(
        {programs() / "warptape-nccl-player", plugin(), "5", put(std::to_string(number), script.left_open())},
        {"WARPTAPE_DIR=" + captures(), "WARPTAPE_TIMEOUT_MS=300", "RANK="});
  };
  const auto diagnosis = [&] {
    run_warptape({"dump", captures()});
    return run_warptape({"diagnose", captures()}).output;
  };
  const std::array waiting = {rank(0, true), rank(1, true), rank(2, true)};
  for (const Program& each : waiting) ASSERT_TRUE(each.says("played"));
  ASSERT_TRUE(std::ranges::any_of(waiting, [](const Program& each) { return each.says("wrote "); }));
  EXPECT_THAT(diagnosis(), HasSubstr("only 3 of 4 members are known to have reached AllReduce number 1"));
  const Program idle = rank(3, false);
  ASSERT_TRUE(idle.says("played"));
  EXPECT_THAT(diagnosis(), HasSubstr("hang: rank 3 of 4\n\nrank 3 never arrived at AllReduce number 1"));
}

// PyTorch aborts a communicator when it times out, and the dump may come only after that.
TEST_F(Nccl, TheOperationsOfAnAbortedCommunicatorStayAsTheyStood) {
  const Program job = start(NcclCalls().hang().finalized() + "1 init 1000 5 4 4 0 other\n",
                            {"WARPTAPE_KEEP=last", "WARPTAPE_NCCL=proxy"});
  ASSERT_TRUE(job.says("played"));
  expect_stalls(run_warptape({"dump", captures()}).output);
}

// The plugin knows RCCL by the name of the library that its logger is in.
TEST_F(Nccl, RcclsCountersReplaceThoseOfTheSteps) {
  NcclCalls calls;
  const int send = calls.operation(calls.all_reduce(), 1, true, 4, "2748 41 8");
  calls.step(send, 0, true);
  // Each is a counter, flags and a value. Flag 2 leaves the counter as it is.
  for (const char* update : {"0 1 6", "1 0 4", "5 1 4", "7 1 2", "7 3 8", "3 1 9"})
    calls.state(send, nccl::kRcclProxyDiagUpdate, update);
  std::filesystem::copy_file(call_logger(), path("librccl.so.1"));
  Program job =
      start(calls.left_open(), {"WARPTAPE_NCCL_CHAIN=" + call_logger()}, {plugin(), "6", path("librccl.so.1")});
  ASSERT_TRUE(job.says("played"));
  EXPECT_THAT(run_warptape({"dump", captures()}).output,
              HasSubstr("operation 41, channel 1: to peer 1: sending at step 2 of 8"));
  EXPECT_THAT(job.kill().output,
              HasSubstr("communicator abc operation 41 channel 1 send to peer 1: sending; of 8 steps: "
                        "posted 6 ready 4 transmitted 4 received 0 flushed 0 done 2; 512 bytes"));
  // The chained plugin did not ask for the counters, but has a dump function of its own.
  const std::string chained = read_file(path("chained0"));
  EXPECT_EQ(chained.find(" state 4 31 "), std::string::npos);
  EXPECT_THAT(chained, HasSubstr(" dump 1\n"));

  // To NVIDIA's library those numbers mean something else.
  const Program other = start(calls.left_open(), {}, {plugin(), "6", call_logger()});
  EXPECT_TRUE(other.says("operation 1 channel 1 send to peer 1: posting; of 4 steps: posted 1 ready 1"));
}

}  // namespace
}  // namespace warptape::test
