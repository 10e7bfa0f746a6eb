// The program that `warptape demo` runs: warptape-demo CAPTURE_FOLDER RANKS
#include <iostream>

#include "demo/job.hpp"

namespace warptape::demo {
namespace {

std::unique_ptr<Machine> choose_machine(Settings& settings, u32 ranks) {
  if (settings.backend != Backend::cpu) {
    try {
      return gpu_machine(ranks);
    } catch (const std::runtime_error& error) {
      if (settings.backend == Backend::gpu) throw;
      std::cerr << "warptape: no GPU to use (" << error.what() << "), so the demo runs on the CPU\n";
    }
  }
  settings.backend = Backend::cpu;
  return cpu_machine(ranks);
}

void run(const std::string& folder, u32 ranks) {
  Settings settings = Settings::from_environment();
  settings.recording = Recording::on;
  settings.directory = folder;
  settings.job = "demo";
  settings.rank = 0;
  const std::unique_ptr<Machine> machine = choose_machine(settings, ranks);
  const Session session(settings);
  const u32 one_tile_a_warp = ranks * kernels::Inbox::kChunk * kBlocks * kWarpsPerBlock;
  const std::vector<u32> counts = {one_tile_a_warp, one_tile_a_warp, 2 * one_tile_a_warp, 4 * one_tile_a_warp - 1000};
  run_all_reduces(*machine, session, ranks, counts);
  if (!session.is_recording()) throw std::runtime_error("the sums are right, but they were not traced");
  std::cout << "Ran " << counts.size() << " all-reduces with " << ranks << (ranks == 1 ? " rank" : " ranks") << " on "
            << machine->description() << ". Every sum is right.\n";
}

}  // namespace
}  // namespace warptape::demo

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("run it through `warptape demo`");
  warptape::demo::run(argv[1], static_cast<warptape::u32>(std::stoul(argv[2])));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "warptape-demo: " << error.what() << '\n';
  return 1;
}
