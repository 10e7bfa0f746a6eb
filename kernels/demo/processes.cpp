#include "demo/processes.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <thread>

namespace warptape::demo {
namespace {

constexpr u32 kMostRanks = 8;

/// What the processes share.
struct Board {
  struct alignas(kernels::Inbox) Memory {
    std::array<std::byte, Rank::kInboxBytes> bytes;
  };
  std::array<Memory, kMostRanks> memory;
  std::array<Handle, kMostRanks> inboxes;
  std::atomic<u32> arrivals;
  std::atomic<bool> has_failed;

  /// `meeting` counts from 1.
  void meet(u32 ranks, u32 meeting) {
    for (++arrivals; arrivals < meeting * ranks; std::this_thread::sleep_for(std::chrono::microseconds(200))) {
      if (has_failed) _exit(1);
    }
  }
};

// The process ends with its kernels hung, so nothing is destroyed.
[[noreturn]] void run_process(Settings settings, const Plan& plan, u32 number, Board& board) try {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  settings.rank = static_cast<int>(number);
  Machine& machine = *choose_machine(settings, plan.ranks, board.memory.at(number).bytes.data(), number == 0).release();
  if (number == 0) std::cout << "Running a process for each rank on " << machine.description() << ".\n" << std::flush;
  Session& session = *new Session(settings);
  Rank rank{number, static_cast<kernels::Inbox*>(machine.allocate_shared(Rank::kInboxBytes, board.inboxes.at(number)))};
  board.meet(plan.ranks, 1);
  rank.next_inboxes = plan.ranks == 1
                          ? rank.inboxes
                          : static_cast<kernels::Inbox*>(machine.reach(board.inboxes.at((number + 1) % plan.ranks)));
  run_ranks(machine, session, plan, {rank}, [&] { board.meet(plan.ranks, 2); });
  _exit(0);
} catch (const std::exception& error) {
  std::cerr << "warptape-demo: rank " << number << ": " << error.what() << '\n';
  _exit(1);
}

}  // namespace

void run_as_processes(Settings settings, const Plan& plan) {
  settings.black_box = true;
  settings.memory_bytes = size_t{8} << 20;
  void* const shared = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::bad_alloc();
  Board& board = *static_cast<Board*>(shared);
  pid_t faulty = 0;
  for (u32 number = 0; number < plan.ranks; ++number) {
    const pid_t child = fork();
    if (child == 0) run_process(settings, plan, number, board);
    if (child < 0) board.has_failed = true;
    if (number == plan.fault_rank) faulty = child;
  }
  int status = 0;
  for (pid_t child = wait(&status); child > 0; child = wait(&status)) {
    const bool is_planned = child == faulty ? WIFSIGNALED(status) && board.arrivals == 2 * plan.ranks : status == 0;
    if (!is_planned) board.has_failed = true;
  }
  if (board.has_failed) throw std::runtime_error("a rank ended in a way that was not planned");
  std::cout << "Rank " << plan.fault_rank << (plan.fault == Fault::trap ? " trapped" : " was killed")
            << " in the last all-reduce, and left its black box."
            << (plan.ranks > 1 ? " The others' watchdogs dumped.\n" : "\n");
}

}  // namespace warptape::demo
