// The command line, with inputs as users really keep them.
#include <gmock/gmock.h>
#include <zlib.h>

#include <regex>

#include "support/inputs.hpp"
#include "support/sample.hpp"

namespace warptape::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class Command : public InputTest {
 protected:
  Outcome convert(const std::string& input) const { return run_warptape({"convert", input, "-o", path("out.json")}); }

  std::string trace_text(const std::string& input) const {
    const Outcome outcome = convert(input);
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return read_file(path("out.json"));
  }

  void expect_refusal(const Outcome& outcome, const std::string& culprit, const std::string& cause) const {
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.errors,
                AllOf(HasSubstr(culprit), HasSubstr(cause), testing::MatchesRegex("warptape: [^\n]*\n")));
    EXPECT_THAT(outcome.output, IsEmpty());
    EXPECT_FALSE(std::filesystem::exists(path("out.json")));
  }

  const std::string sample_ = read_file(sample_path());
};

TEST_F(Command, ConvertsACaptureOfFormatVersionTwo) {
  EXPECT_THAT(convert(sample_path(2)).output, HasSubstr("out.json: 22 spans"));
  expect_sample(parse_trace(read_file(path("out.json"))));
}

TEST_F(Command, ConvertsACaptureOfFormatVersionOne) {
  const Outcome outcome = convert(sample_path(1));
  EXPECT_THAT(outcome.output, HasSubstr("out.json: 22 spans"));
  EXPECT_THAT(outcome.errors, HasSubstr("warning: events_lost = "));
  const Trace trace = parse_trace(read_file(path("out.json")));
  expect_sample(trace);
  EXPECT_THAT(trace.of("host"), testing::Contains(testing::Field(&Event::name, "events_lost")));
}

TEST_F(Command, GivesOneTraceHoweverTheCaptureIsKept) {
  const std::string clean = trace_text(sample_path());
  EXPECT_EQ(trace_text(put("$(my) 'file'.txt", sample_)), clean);

  gzFile packed = gzopen(path("packed").c_str(), "wb");
  gzfwrite(sample_.data(), 1, sample_.size(), packed);
  gzclose(packed);
  EXPECT_EQ(trace_text(path("packed")), clean);

  put("job/deep/down/capture", sample_);
  put("job/.DS_Store", std::string(100, '\0'));
  put("job/empty.txt", "");
  put("job/trace.json", clean);
  std::filesystem::create_symlink("nowhere", path("job/dangling"));
  std::filesystem::create_symlink("deep/down/capture", path("job/latest"));
  std::filesystem::create_directory_symlink("..", path("job/deep/loop"));
  EXPECT_EQ(trace_text(path("job")), clean);
}

TEST_F(Command, WritesGzipByTheEnding) {
  ASSERT_EQ(run_warptape({"convert", sample_path(), "-o", path("out.json.gz")}).status, 0);
  EXPECT_THAT(read_file(path("out.json.gz")), testing::StartsWith("\x1f\x8b"));
  std::string text(1 << 20, '\0');
  gzFile packed = gzopen(path("out.json.gz").c_str(), "rb");
  text.resize(gzfread(text.data(), 1, text.size(), packed));
  gzclose(packed);
  EXPECT_EQ(text, trace_text(sample_path()));
}

TEST_F(Command, CountsInputsThatItLeavesOut) {
  put("job/one", sample_);
  put("job/copy", sample_);
  put("job/cut", sample_.substr(0, 10));
  const Trace trace = parse_trace(trace_text(path("job")));
  EXPECT_THAT(trace.named("send"), SizeIs(2));
  EXPECT_EQ(trace.problem("duplicate_inputs"), 1);
  EXPECT_EQ(trace.problem("unreadable_inputs"), 1);
}

TEST_F(Command, RefusesWhatItCannotUse) {
  expect_refusal(convert(path("absent")), "absent", "No such file");
  expect_refusal(convert(put("empty", "")), "empty", "it is empty");
  expect_refusal(convert(put("a\x1b[2Jb", "hello")), "a?[2Jb", "it is not a Warptape capture");
  expect_refusal(convert(put("dos", std::regex_replace(sample_, std::regex("\n"), "\r\n"))), "dos", "binary mode");
  expect_refusal(convert(put("future", std::string(sample_).replace(12, 1, "c"))), "future", "newer Warptape");
  put("folder/notes.txt", "hello");
  expect_refusal(convert(path("folder")), "folder", "holds no file that is");
  expect_refusal(run_warptape({"convert", sample_path(), "-o", path("out.txt")}), "out.txt", ".json");
  expect_refusal(run_warptape({"convert", sample_path(), "-o", path("no/out.json")}), "no/out.json", "another place");
  expect_refusal(run_warptape({"convert", sample_path()}), "--output", "required");
  expect_refusal(run_warptape({"frobnicate"}), "frobnicate", "no command");
  expect_refusal(run_warptape({"demo", "--ranks", "0"}), "--ranks", "range");
}

TEST_F(Command, TheDemoLeavesOneCaptureAndItsTrace) {
  for (const char* ranks : {"3", "2"}) {
    const Outcome outcome = run_warptape({"demo", "-o", path("demo"), "--ranks", ranks});
    ASSERT_EQ(outcome.status, 0) << outcome.errors;
    EXPECT_THAT(outcome.output, HasSubstr("Every result is right"));
  }
  const std::string text = read_file(path("demo/trace.json"));
  const Trace trace = parse_trace(text);
  EXPECT_THAT(trace.of("collective"), SizeIs(8));
  EXPECT_THAT(trace.problems, IsEmpty());
  EXPECT_EQ(trace_text(path("demo/captures")), text);
}

}  // namespace
}  // namespace warptape::test
