// Inputs that a test makes up, and what the commands say of them.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/program.hpp"
#include "support/trace.hpp"

namespace warptape::test {

class InputTest : public testing::Test {
 protected:
  std::string path(const std::string& name = {}) const { return folder_.path / name; }
  std::string put(const std::string& name, const std::string& bytes) const {
    write_file(path(name), bytes);
    return path(name);
  }

  /// Each expects the command to succeed.
  static Trace trace_of(std::vector<std::string> arguments) {
    const ScratchFolder output;
    arguments.insert(arguments.begin(), {"convert", "-o", output.path / "trace.json"});
    const Outcome outcome = run_warptape(std::move(arguments));
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return parse_trace(read_file(output.path / "trace.json"));
  }

  static nlohmann::json stats_of(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"stats", "--json"});
    const Outcome outcome = run_warptape(std::move(arguments));
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return nlohmann::json::parse(outcome.output);
  }

  static nlohmann::json row_of(const nlohmann::json& stats, const std::string& name) {
    for (const nlohmann::json& row : stats.at("rows")) {
      if (row.at("name") == name) return row;
    }
    throw std::runtime_error("no row is named " + name);
  }

  static void expect_refusal_of(std::vector<std::string> arguments, const std::string& cause) {
    arguments.insert(arguments.begin(), "stats");
    const Outcome outcome = run_warptape(std::move(arguments));
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.errors, testing::HasSubstr(cause));
  }

  enum NpkitId : uint8_t { kGpuSync = 1, kCpuSync, kOuterEntry, kOuterExit, kInnerExit, kInnerEntry };
  struct NpkitEvent {
    uint8_t id;
    uint64_t ticks;
    uint64_t size = 0;
    uint64_t reserved = 0;
  };
  static constexpr int64_t kNpkitStart = 1'800'000'000'000'000'001;

  /// One file of rank 0 of a dump in `folder`, with the rest of the dump. The GPU's tick is 1 ns.
  std::string put_npkit(const std::string& folder, const std::vector<NpkitEvent>& events,
                        const std::string& name = "gpu_events_rank_0_buf_0") const {
    std::string bytes;
    for (const NpkitEvent& event : events) {
      const std::array words = {event.id | event.size << 8 | event.reserved << 40, event.ticks};
      bytes.append(reinterpret_cast<const char*>(words.data()), sizeof words);
    }
    put(folder + "/" + name, bytes);
    put(folder + "/gpu_clock_rate_rank_0", "1000000.000000");
    put(folder + "/cpu_clock_period_num_rank_0", "1");
    put(folder + "/cpu_clock_period_den_rank_0", "1000000000");
    put(folder + "/npkit_event.h",
        "#ifndef NPKIT_EVENT_H_\r\n#define NPKIT_EVENT_H_\r\n#define NPKIT_EVENT_INVALID 0x0\r\n"
        "#define NPKIT_EVENT_TIME_SYNC_GPU 0x1\n#define NPKIT_EVENT_TIME_SYNC_CPU 2 // the host\n"
        "/* #define NPKIT_EVENT_OLD_ENTRY 3 */\n#define NPKIT_EVENT_OUTER_ENTRY (3)\n#  define NPKIT_EVENT_OUTER_EXIT "
        "4u\n"
        "#define NPKIT_EVENT_INNER_EXIT 5\n#define NPKIT_EVENT_INNER_ENTRY 6\n"
        "#define NPKIT_EVENT_EXECUTOR_OP_BASE_ENTRY 0x1D\n#define NPKIT_EVENT_EXECUTOR_OP_BASE_EXIT 0x37\n#endif");
    return path(folder);
  }

 private:
  ScratchFolder folder_;
};

}  // namespace warptape::test
