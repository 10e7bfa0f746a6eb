// What `diagnose` makes of the reports in which processes say how they ended.
#include "capture/process_report.hpp"

#include <csignal>

#include "support/inputs.hpp"

namespace warptape::test {
namespace {

class ProcessReports : public InputTest {
 protected:
  using Report = capture::ProcessEvent;

  static constexpr int64_t at_second(int64_t second) { return 1'800'000'000'000'000'000 + second * 1'000'000'000; }

  static std::string text_of(int rank, const std::vector<Report>& events) {
    std::string text = line_of(capture::ReportedProcess{"job", 0, rank, 2, "node", 10 + rank, 5, at_second(0)});
    for (const Report& event : events) text += line_of(event);
    return text;
  }

  /// Rank 0 exits normally at the very end.
  std::string diagnosis_with(const std::string& report) const {
    put("first", text_of(0, {{.event = Report::Kind::exit, .time = at_second(900), .status = 0}}));
    put("second", report);
    return run_warptape({"diagnose", path()}).output;
  }

  const Report raised_{.event = Report::Kind::exception,
                       .time = at_second(10),
                       .type = "KeyError",
                       .message = "'x\x1b[2J'",
                       .frames = {"get (/usr/lib/python3/os.py:1)", "load (data.py:7)"}};
};

TEST_F(ProcessReports, AnExceptionIsShownAtTheUsersOwnLineAsPlainText) {
  const std::string text = diagnosis_with(text_of(1, {raised_}));
  EXPECT_THAT(text, testing::StartsWith("crash: rank 1 of 2\n\nrank 1 raised KeyError in load (data.py:7): 'x"));
  EXPECT_THAT(text, testing::Not(testing::HasSubstr("\x1b")));
}

TEST_F(ProcessReports, AnErrorThatWrapsALostConnectionBlamesNobody) {
  Report wrapped = raised_;
  wrapped.causes = {{"RuntimeError", "[gloo/transport/tcp/pair.cc:537] Read error", {}}};
  EXPECT_THAT(diagnosis_with(text_of(1, {wrapped})), testing::StartsWith("inconclusive"));
}

TEST_F(ProcessReports, ACauseDoesNotHideTheRanksOwnFault) {
  Report from_worker = raised_;
  from_worker.causes = {{"concurrent.futures.process._RemoteTraceback", "TimeoutError: timed out", {}}};
  EXPECT_THAT(diagnosis_with(text_of(1, {from_worker})), testing::StartsWith("crash: rank 1"));

  Report of_hardware = raised_;
  of_hardware.message = "uncorrectable ECC error";
  of_hardware.causes = {{"RuntimeError", "NCCL error: unhandled cuda error", {}}};
  EXPECT_THAT(diagnosis_with(text_of(1, {of_hardware})), testing::StartsWith("crash: rank 1"));
}

TEST_F(ProcessReports, AFailedCheckpointIsTheFaultOfTheRankThatItLists) {
  const Report failed{.event = Report::Kind::exception,
                      .time = at_second(10),
                      .type = "torch.distributed.checkpoint.api.CheckpointException",
                      .message =
                          "CheckpointException ranks:dict_keys([1])\nTraceback (most recent call last): (RANK 1)\n"
                          "  File \"save.py\", line 8, in write\nOSError: No space left\n"};
  for (const int rank : {0, 1}) put(std::to_string(rank), text_of(rank, {failed}));
  EXPECT_THAT(
      run_warptape({"diagnose", path()}).output,
      testing::AllOf(testing::StartsWith("crash: rank 1 of 2"), testing::HasSubstr("after OSError: No space left")));
  // A checkpoint that rank 0 had no part in has numbers of its own.
  std::filesystem::remove(path("0"));
  std::filesystem::remove(path("1"));
  EXPECT_THAT(diagnosis_with(text_of(1, {failed})), testing::StartsWith("inconclusive"));
}

TEST_F(ProcessReports, ACheckpointsListCountsEvenIfItsTracebacksAreCut) {
  const Report failed{
      .event = Report::Kind::exception,
      .time = at_second(10),
      .type = "CheckpointException",
      .message = "CheckpointException ranks:dict_keys([0, 1])\nTraceback (most recent call last): (RANK 0)\n  Fi"};
  for (const int rank : {0, 1}) put(std::to_string(rank), text_of(rank, {failed}));
  EXPECT_THAT(run_warptape({"diagnose", path()}).output, testing::StartsWith("crash: ranks 0-1 of 2"));
}

TEST_F(ProcessReports, AStageThatWaitsForItsNeighbourIsAVictim) {
  const auto standing_in = [](int rank, const std::string& frame) {
    return text_of(rank, {{.event = Report::Kind::stacks,
                           .time = at_second(200),
                           .threads = {{10 + rank, 10 + rank, "futex", {frame}}},
                           .still_ns = 150'000'000'000,
                           .timeout_ns = 120'000'000'000}});
  };
  put("0", standing_in(0, "_wait_batch_p2p (/lib/torch/distributed/pipelining/schedules.py:683)"));
  put("1", standing_in(1, "load (data.py:7)"));
  EXPECT_THAT(run_warptape({"diagnose", path()}).output, testing::StartsWith("hang: rank 1 of 2"));
}

TEST_F(ProcessReports, AnExceptionBeforeANormalExitWasHandled) {
  EXPECT_THAT(diagnosis_with(text_of(1, {raised_, {.event = Report::Kind::exit, .time = at_second(11), .status = 0}})),
              testing::StartsWith("inconclusive"));
}

TEST_F(ProcessReports, AFailureSoonAfterSigtermIsPartOfTheShutdown) {
  const Report request{.event = Report::Kind::signal, .time = at_second(9), .signal = SIGTERM};
  EXPECT_THAT(diagnosis_with(text_of(1, {request, raised_})), testing::StartsWith("inconclusive"));
  Report late = raised_;
  late.time = at_second(500);
  EXPECT_THAT(diagnosis_with(text_of(1, {request, late})), testing::StartsWith("crash: rank 1"));
}

TEST_F(ProcessReports, CarriageReturnsAndALineThatIsCutShortDoNoHarm) {
  std::string text;
  for (const char letter : text_of(1, {raised_})) text += letter == '\n' ? "\r\n" : std::string(1, letter);
  EXPECT_THAT(diagnosis_with("\xef\xbb\xbf" + text + R"({"event":"go)"), testing::StartsWith("crash: rank 1"));
  EXPECT_EQ(stats_of({path()}).at("problems").at("damaged_records"), 1);
}

}  // namespace
}  // namespace warptape::test
