#include "diagnosis/end_text.hpp"

#include <fmt/format.h>

#include <csignal>

#include "diagnosis/stack_groups.hpp"

namespace warptape::diagnosis {
namespace {

std::string signal_text(int number) {
  constexpr auto kNames = std::to_array<std::pair<int, const char*>>({{SIGHUP, "SIGHUP"},
                                                                      {SIGINT, "SIGINT"},
                                                                      {SIGQUIT, "SIGQUIT"},
                                                                      {SIGILL, "SIGILL"},
                                                                      {SIGTRAP, "SIGTRAP"},
                                                                      {SIGABRT, "SIGABRT"},
                                                                      {SIGBUS, "SIGBUS"},
                                                                      {SIGFPE, "SIGFPE"},
                                                                      {SIGKILL, "SIGKILL"},
                                                                      {SIGSEGV, "SIGSEGV"},
                                                                      {SIGPIPE, "SIGPIPE"},
                                                                      {SIGTERM, "SIGTERM"},
                                                                      {SIGUSR1, "SIGUSR1"},
                                                                      {SIGUSR2, "SIGUSR2"}});
  for (const auto& [known, name] : kNames) {
    if (known == number) return name;
  }
  return fmt::format("signal {}", number);
}

/// Empty if the message's first line is.
std::string first_line_after(const char* lead, const std::string& message) {
  constexpr size_t kMaxLength = 300;
  const std::string line = message.substr(0, message.find('\n'));
  return line.empty() ? "" : lead + line.substr(0, kMaxLength) + (line.size() > kMaxLength ? "..." : "");
}

std::string exception_text(const model::ProcessEnd& end) {
  return fmt::format("raised {}{}{}{}{}", end.type, end.stack.empty() ? "" : " in ", users_frame_in(end.stack),
                     first_line_after(": ", end.message), first_line_after(", after ", end.cause));
}

}  // namespace

std::string end_text(const model::ProcessEnd& end) {
  using enum model::ProcessEnd::Kind;
  switch (end.kind) {
    case closed: return "exited";
    case exited: return fmt::format("exited with status {}", end.code);
    case exception: return exception_text(end);
    case crashed: return "crashed with " + signal_text(end.code);
    case killed: return end.code != 0 ? "died of " + signal_text(end.code) : "died without warning";
    case terminated: return "received " + signal_text(end.code) + (end.sender.empty() ? "" : " from " + end.sender);
    case vanished: return "died";
    case unknown: break;
  }
  return "stopped recording";
}

}  // namespace warptape::diagnosis
