// How a process ended, and where its threads stood.
#pragma once

#include <csignal>
#include <memory>

#include "model/trace.hpp"

namespace warptape::model {

struct ProcessEnd {
  enum class Kind : uint8_t {
    unknown,     ///< It may still run.
    closed,      ///< It closed its sessions as it exited, with a status that is not known.
    vanished,    ///< It left a black box, and nothing else is known.
    exited,      ///< With the status in `code`.
    exception,   ///< With an exception that nobody caught.
    crashed,     ///< By a signal that it caused itself, such as SIGSEGV or SIGABRT.
    killed,      ///< By SIGKILL, or in some other way that left it no time to say so.
    terminated,  ///< It was told to end, by its launcher, the scheduler or the user.
  };
  static constexpr std::array<std::string_view, 8> kKindNames = {"unknown",   "closed",  "vanished", "exited",
                                                                 "exception", "crashed", "killed",   "terminated"};
  /// What an exception is about.
  enum class Fault : uint8_t {
    program,
    communication,
    hardware,
    unlike_rank_0,         ///< DDP found that the rank's model differs from that of the first rank.
    listed_by_checkpoint,  ///< A distributed checkpoint failed, on the member of its group that has the rank's number.
  };

  Kind kind = Kind::unknown;
  Time time = 0;
  int code = 0;  ///< An exit status, or a signal's number. Zero if the signal is not known.
  Fault fault = Fault::program;
  std::string sender;  ///< The program that sent the signal, if that is known.
  std::string type;    ///< Of an exception, as are the next two.
  std::string message;
  std::string stack;  ///< One frame a line, the innermost first.
  std::string cause;  ///< The type and the message of the exception that led to it. Empty if there was none.

  [[nodiscard]] bool is_normal() const { return kind == Kind::closed || (kind == Kind::exited && code == 0); }
  [[nodiscard]] bool is_failure() const { return kind != Kind::unknown && kind != Kind::terminated && !is_normal(); }
  /// PyTorch aborts, and scripts exit with a status, when a collective fails. The other ends are never a peer's doing.
  [[nodiscard]] bool may_be_a_reaction() const {
    return kind == Kind::exited || (kind == Kind::crashed && code == SIGABRT);
  }
  /// Another rank's fault ends a process in this way too.
  [[nodiscard]] bool is_communication_error() const { return kind == Kind::exception && fault == Fault::communication; }
};

struct ThreadStack {
  int pid = 0;
  int tid = 0;
  std::string system_call;                   ///< The call that it is blocked in. Empty if it runs.
  std::shared_ptr<const std::string> stack;  ///< One frame a line, the innermost first. Never null.
};

/// What a rank's main thread is doing.
enum class Activity : uint8_t {
  own_code,
  waits_for_ranks,   ///< In torch.distributed.
  waits_for_gpu,     ///< In torch.cuda, or in the GPU's driver.
  waits_for_worker,  ///< For a batch from a DataLoader's worker.
};

/// The Python stacks of a process at a dump.
struct ProcessStacks {
  Time time = 0;
  int64_t still_ns = 0;  ///< For how long the main thread had not moved, and no collective had begun or ended.
  bool has_timed_out = false;
  Activity activity = Activity::own_code;
  std::vector<ThreadStack> threads;  ///< The main thread is the first. Never empty.
  std::vector<ThreadStack> workers;  ///< The main threads of DataLoader workers, in the order in which they started.
  int busy_worker = -1;              ///< The first that is loading a batch.
  std::shared_ptr<const std::string> native_stack;  ///< Of the main thread. Null if it was not read.
};

}  // namespace warptape::model
