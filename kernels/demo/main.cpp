// The program that `warptape demo` runs: warptape-demo CAPTURE_FOLDER RANKS FAULT FAULT_RANK
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "demo/processes.hpp"

namespace warptape::demo {
namespace {

constexpr std::array<std::string_view, 5> kFaultNames = {"none", "hang", "slow", "trap", "kill"};

Settings demo_settings(const std::string& folder, Fault fault) {
  Settings settings = Settings::from_environment();
  settings.recording = Recording::on;
  settings.keep = Keep::all;
  settings.directory = folder;
  settings.job = "demo";
  settings.rank = 0;
  if (fault != Fault::none && fault != Fault::slow) settings.timeout = std::chrono::seconds(3);
  return settings;
}

void run(const std::string& folder, u32 ranks, Fault fault, u32 fault_rank) {
  const u32 one_tile_a_warp = ranks * kernels::Inbox::kChunk * kBlocks * kWarpsPerBlock;
  const Plan plan{
      ranks, {one_tile_a_warp, one_tile_a_warp, 2 * one_tile_a_warp, 4 * one_tile_a_warp - 1000}, fault, fault_rank};
  Settings settings = demo_settings(folder, fault);
  if (fault == Fault::trap || fault == Fault::kill) return run_as_processes(settings, plan);

  const std::unique_ptr<Machine> machine = choose_machine(settings, ranks, nullptr, true);
  Session session(settings);
  run_all_reduces(*machine, session, plan);
  if (fault == Fault::hang) {
    std::cout << "Rank " << fault_rank << " hung in the last all-reduce on " << machine->description()
              << ", and the watchdog dumped.\n"
              << std::flush;
    // The kernels still hang, and nothing would wait for them in a real job either.
    _exit(0);
  }
  if (!session.is_recording()) throw std::runtime_error("the sums are right, but they were not traced");
  std::cout << "Ran " << plan.counts.size() << " all-reduces with " << ranks << (ranks == 1 ? " rank" : " ranks")
            << " on " << machine->description() << ". Every sum is right.\n";
  if (fault == Fault::slow) std::cout << "Rank " << fault_rank << " spent 30 ms in \"planted fault\" before each.\n";
}

}  // namespace
}  // namespace warptape::demo

int main(int argc, char** argv) try {
  namespace demo = warptape::demo;
  const auto* const fault =
      argc == 5 ? std::ranges::find(demo::kFaultNames, std::string_view(argv[3])) : demo::kFaultNames.end();
  if (fault == demo::kFaultNames.end()) throw std::invalid_argument("run it through `warptape demo`");
  demo::run(argv[1], static_cast<warptape::u32>(std::stoul(argv[2])),
            static_cast<demo::Fault>(fault - demo::kFaultNames.begin()),
            static_cast<warptape::u32>(std::stoul(argv[4])));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "warptape-demo: " << error.what() << '\n';
  return 1;
}
