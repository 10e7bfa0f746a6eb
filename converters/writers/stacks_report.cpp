#include "writers/stacks_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "model/ranges.hpp"

namespace warptape::writers {
namespace {

using nlohmann::ordered_json;

/// With the library function that the user's frame has called, if it has called one.
std::string place_text(const std::string& stack) {
  if (stack.empty()) return "outside Python";
  const std::string own = diagnosis::users_frame_in(stack);
  std::string called;
  for (const auto part : std::views::split(stack, '\n')) {
    const std::string frame(part.begin(), part.end());
    if (frame == own) break;
    // Decorators name their inner functions so.
    if (!frame.starts_with("wrapper (")) called = frame.substr(0, frame.find(" ("));
  }
  return "in " + own + (called.empty() ? "" : ", which called " + called);
}

std::string thread_text(const model::ThreadStack& thread) {
  const std::string state = thread.system_call.empty() ? "running" : fmt::format("blocked in {}()", thread.system_call);
  return state + ' ' + place_text(*thread.stack);
}

/// Without its parameters and its library.
std::string function_name_in(std::string frame) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  for (size_t place = 0; (place = frame.find(kAnonymous)) != std::string::npos;) frame.erase(place, kAnonymous.size());
  return frame.substr(0, std::min(frame.find(" ("), frame.find_first_of("(<")));
}

ordered_json threads_json(const std::vector<model::ThreadStack>& threads) {
  ordered_json all = ordered_json::array();
  for (const auto& [pid, tid, system_call, stack] : threads)
    all.push_back({{"pid", pid}, {"tid", tid}, {"system_call", system_call}, {"stack", frames_json(*stack)}});
  return all;
}

}  // namespace

std::string stack_group_text(const diagnosis::StackGroup& group) {
  const model::ProcessStacks& stacks = group.stacks;
  const bool is_one = group.ranks.size() == 1;
  if (stacks.activity == model::Activity::waits_for_worker && stacks.busy_worker >= 0) {
    return fmt::format("{} wait{} for DataLoader worker {}, {}", model::ranks_text(group.ranks), is_one ? "s" : "",
                       stacks.busy_worker, thread_text(stacks.workers.at(stacks.busy_worker)));
  }
  if (stacks.activity == model::Activity::waits_for_gpu) {
    return fmt::format("{} {} {}", model::ranks_text(group.ranks), is_one ? "waits for its GPU" : "wait for their GPUs",
                       place_text(*stacks.threads.front().stack));
  }
  return fmt::format("{} {} {}", model::ranks_text(group.ranks), is_one ? "is" : "are",
                     thread_text(stacks.threads.front()));
}

std::string native_stack_text(const diagnosis::StackGroup& group) {
  constexpr size_t kMaxFunctions = 4;
  if (!group.stacks.native_stack || group.stacks.activity == model::Activity::waits_for_worker) return {};
  std::vector<std::string> functions;
  for (const auto part : std::views::split(*group.stacks.native_stack, '\n')) {
    const std::string frame(part.begin(), part.end());
    // From here on, Python's stack says more.
    if (frame.starts_with("_PyEval_") || frame.starts_with("PyEval_Eval") || functions.size() == kMaxFunctions) break;
    if (!frame.starts_with('?')) functions.push_back(function_name_in(frame));
  }
  return fmt::format("{}", fmt::join(functions, ", called from "));
}

ordered_json frames_json(const std::string& stack) {
  ordered_json frames = ordered_json::array();
  for (const auto frame : std::views::split(stack, '\n')) frames.push_back(std::string(frame.begin(), frame.end()));
  return frames;
}

ordered_json json_of(const diagnosis::StackGroup& group) {
  return {{"ranks", group.ranks},
          {"summary", stack_group_text(group)},
          {"still_ns", group.stacks.still_ns},
          {"threads", threads_json(group.stacks.threads)},
          {"workers", threads_json(group.stacks.workers)},
          {"native_stack", frames_json(group.stacks.native_stack ? *group.stacks.native_stack : "")}};
}

ordered_json json_of(const model::ProcessEnd& end) {
  using enum model::ProcessEnd::Kind;
  ordered_json item = {{"kind", model::ProcessEnd::kKindNames.at(static_cast<size_t>(end.kind))}};
  if (end.kind == exited) item["status"] = end.code;
  if (end.kind != exited && end.code != 0) item["signal"] = end.code;
  if (end.kind == exception)
    item.update({{"type", end.type}, {"message", end.message}, {"stack", frames_json(end.stack)}});
  if (!end.cause.empty()) item["cause"] = end.cause;
  return item;
}

}  // namespace warptape::writers
