// The diagnosis of jobs on PyTorch's newer NCCL back ends.
#include "converters/diagnose_fixture.hpp"

namespace warptape::test {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Dumps in the shape of PyTorch's flight recorder hook, with timing on, each made a minute after its last entry.
class DiagnoseHooked : public Diagnose, public testing::WithParamInterface<std::string> {
 protected:
  /// A call's state is `completed`, `issued` for one that was retired at once, or `scheduled`.
  void put_rank(int rank, int world, const std::vector<Made>& calls) const {
    json dump = {{"version", "2.10"}, {"entries", json::array()}, {"warptape", {{"time", kEpoch + 60 * kSecond}}}};
    dump["pg_config"]["0"] = {{"desc", "default_pg"}, {"ranks", world == 2 ? "[0, 1]" : "[0, 1, 2]"}};
    std::array<int, 2> counts{};
    for (const Made& call : calls) {
      const bool is_p2p = call.name.starts_with("send") || call.name.starts_with("recv");
      const int op_id = counts[0] + counts[1];
      ++counts.at(is_p2p ? 1 : 0);
      json entry = {{"record_id", op_id},
                    {"op_id", op_id},
                    {"pg_id", 0},
                    {"process_group", {"0", "default_pg"}},
                    {"collective_seq_id", counts[0]},
                    {"p2p_seq_id", counts[1]},
                    {"is_p2p", is_p2p},
                    {"profiling_name", GetParam() + ":" + call.name},
                    {"time_created_ns", kEpoch + op_id * kSecond / 100},
                    {"state", call.state == "completed" ? "completed" : "scheduled"},
                    {"retired", call.state != "scheduled"},
                    {"input_sizes", {{call.size}}},
                    {"output_sizes", {{call.size}}},
                    {"input_dtypes", {call.dtype}},
                    {"output_dtypes", {call.dtype}}};
      if (call.state == "completed") entry["duration_ms"] = 0.1;
      dump["entries"].push_back(entry);
    }
    put("rank_" + std::to_string(rank), dump.dump());
  }

  static Made issued(const std::string& name, int size = 64) { return {"0", name, "issued", size}; }
  const Made done_;
  const Made hung_{.state = "scheduled"};
};

INSTANTIATE_TEST_SUITE_P(NewNccl, DiagnoseHooked, testing::Values("nccl2", "nccl-lazy"));

TEST_P(DiagnoseHooked, BatchedSendsThatWereRetiredWhenIssuedAreHealthy) {
  put_rank(0, 2, {done_, issued("send 0->1"), issued("recv 0<-1"), done_, issued("send 0->1"), issued("recv 0<-1")});
  put_rank(1, 2, {done_, issued("send 1->0"), issued("recv 1<-0"), done_, issued("send 1->0"), issued("recv 1<-0")});
  expect_answer("healthy []");
  for (const Event& each : trace_of({path()}).of("collective")) {
    EXPECT_FALSE(each.unfinished());
    EXPECT_EQ(each.args.at("state"), each.name.ends_with("all_reduce") ? "completed" : "issued");
  }
}

TEST_P(DiagnoseHooked, ARankThatWaitsInABatchIsNoCulprit) {
  put_rank(0, 3, {done_, issued("send 0->1"), issued("recv 0<-1")});
  put_rank(1, 3, {done_});
  put_rank(2, 3, {done_, hung_});
  expect_answer("hang [1]");
}

TEST_P(DiagnoseHooked, ABatchBehindAHungCollectiveHasNotRun) {
  put_rank(0, 3, {done_, hung_, issued("send 0->2")});
  put_rank(1, 3, {done_});
  put_rank(2, 3, {done_, hung_, issued("recv 2<-0")});
  EXPECT_THAT(expect_answer("hang [1]").at("summary").get<std::string>(), HasSubstr("all_reduce number 2"));
}

TEST_P(DiagnoseHooked, TheSizesOfASendAndItsReceiveAreCompared) {
  put_rank(0, 2, {done_, issued("send 0->1", 8), done_});
  put_rank(1, 2, {done_, issued("recv 1<-0", 16), done_});
  EXPECT_EQ(diagnosis_of({path()}).at("verdict"), "mismatch");
}

TEST_P(DiagnoseHooked, TimingIsNotAdvisedSinceItShowsNoStart) {
  for (const int rank : {0, 1}) put_rank(rank, 2, {done_, hung_});
  EXPECT_THAT(expect_answer("inconclusive []").at("advice").get<std::string>(), Not(HasSubstr("TIMING")));
}

}  // namespace
}  // namespace warptape::test
