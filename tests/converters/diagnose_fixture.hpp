// Writes the flight recorder dumps of a small job, and runs `diagnose` on them.
#pragma once

#include "support/inputs.hpp"

namespace warptape::test {

class Diagnose : public InputTest {
 protected:
  using json = nlohmann::json;

  static constexpr int64_t kEpoch = 1'800'000'000'000'000'000;
  static constexpr int64_t kSecond = 1'000'000'000;

  /// One of a rank's calls, in the group of that name. Group "0" has all ranks, and "12" has ranks 1 and 2.
  struct Made {
    std::string group = "0";
    std::string name = "all_reduce";
    std::string state = "completed";
    int size = 64;
    std::string dtype = "Float";
  };
  static Made stuck(const std::string& group, const std::string& name = "all_reduce") {
    return {group, name, "started"};
  }

  /// Each rank makes three good all-reduces, and then its own calls. The watchdog gives up on the unfinished ones.
  void put_job(const std::vector<std::vector<Made>>& ranks, const std::string& folder = "job", int64_t start = kEpoch,
               const json& origin = {}) const {
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      std::vector<Made> calls(3);
      calls.insert(calls.end(), ranks[rank].begin(), ranks[rank].end());
      json dump = dump_of(calls, ranks.size(), start);
      if (!origin.is_null()) dump["warptape"] = origin.at(rank);
      put(folder + "/rank_" + std::to_string(rank), dump.dump());
    }
  }

  static json diagnosis_of(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"diagnose", "--json"});
    const Outcome outcome = run_warptape(std::move(arguments));
    json found = json::parse(outcome.output);
    EXPECT_EQ(outcome.status, found.at("verdict") == "healthy" ? 0 : 1) << outcome.errors;
    return found;
  }

  /// Such as: hang [2].
  static std::string answer_in(const json& found) {
    return found.at("verdict").get<std::string>() + ' ' + found.at("culprits").dump();
  }

  /// Returns the first finding.
  json expect_answer(const std::string& answer) const {
    const json found = diagnosis_of({path()});
    EXPECT_EQ(answer_in(found), answer) << found.dump(1);
    return found.at("findings").empty() ? json() : found.at("findings").at(0);
  }

 private:
  static json dump_of(const std::vector<Made>& calls, size_t world, int64_t time) {
    json dump = {{"version", "2.10"}, {"entries", json::array()}};
    std::map<std::string, std::array<int, 2>> counts;
    for (const Made& call : calls) {
      const bool is_p2p = call.name.starts_with("send") || call.name.starts_with("recv");
      std::array<int, 2>& count = counts[call.group];
      ++count.at(is_p2p ? 1 : 0);
      dump["entries"].push_back({{"record_id", dump["entries"].size()},
                                 {"process_group", {call.group, call.group == "0" ? "default_pg" : "undefined"}},
                                 {"collective_seq_id", count[0]},
                                 {"p2p_seq_id", count[1]},
                                 {"is_p2p", is_p2p},
                                 {"profiling_name", "nccl:" + call.name},
                                 {"time_created_ns", time += kSecond / 100},
                                 {"state", call.state},
                                 {"retired", true},
                                 {"input_sizes", {{call.size}}},
                                 {"output_sizes", {{call.size}}},
                                 {"input_dtypes", {call.dtype}},
                                 {"output_dtypes", {call.dtype}}});
      std::vector<size_t> members;
      for (size_t rank = 0; rank < world; ++rank) {
        if (call.group == "0" || call.group.find(std::to_string(rank)) != std::string::npos) members.push_back(rank);
      }
      dump["pg_config"][call.group] = {{"ranks", json(members).dump()}};
    }
    return dump;
  }
};

}  // namespace warptape::test
