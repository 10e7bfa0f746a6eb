// Ranks called different things for one collective, or a send does not fit its receive. The ranks that made the unusual
// call are at fault, even if the operation completed.
#include <fmt/format.h>

#include <ranges>

#include "diagnosis/rule_table.hpp"
#include "model/ranges.hpp"

namespace warptape::diagnosis::rules {
namespace {

std::string call_text(const model::Call& call) {
  const std::string name = call.is_p2p() ? call.name.substr(call.name.find(':') + 1) : call.work;
  if (call.elements == 0) return call.dtype.empty() ? name : fmt::format("{} of {}", name, call.dtype);
  if (call.result_elements != 0)
    return fmt::format("{} of {} {} into {}", name, call.elements, call.dtype, call.result_elements);
  return fmt::format("{} of {} {}", name, call.elements, call.dtype);
}

std::string side_text(const Mismatch::Side& side) {
  return fmt::format("{} called {}", model::ranks_text(side.ranks), call_text(*side.call));
}

std::string mismatch_text(const Mismatch& mismatch) {
  constexpr size_t kMaxShown = 3;
  std::string text;
  for (const Mismatch::Side& side : mismatch.others | std::views::take(kMaxShown))
    text += (text.empty() ? "" : ", and ") + side_text(side);
  if (mismatch.others.size() > kMaxShown) text += ", and others differ too,";
  text += " where " + side_text(mismatch.expected);
  if (mismatch.has_finished) text += "; it completed, so its results are wrong";
  if (mismatch.is_reordered) text += "; the next was the one left out, so the order differs";
  if (mismatch.expected.first_rank->process.was_told_to_end_by(mismatch.expected.first_entry->arrived))
    text += "; the job had already been told to end";
  return text;
}

Difference difference_in(const Mismatch& mismatch) {
  const model::Call& expected = *mismatch.expected.call;
  const model::Call& other = *mismatch.others.front().call;
  if (mismatch.is_reordered) return Difference::order;
  if (other.work != expected.work) return Difference::operation;
  return other.dtype != expected.dtype ? Difference::dtype : Difference::size;
}

}  // namespace

void call_mismatch(const Facts& facts, Conclusions& conclusions) {
  for (const Mismatch& mismatch : facts.mismatches().all) {
    const Mismatch::Side& other = mismatch.others.front();
    conclusions.add({.kind = Finding::Kind::mismatch,
                     .culprits = mismatch.outliers,
                     .summary = mismatch_text(mismatch),
                     .subject = Subject(facts.evidence(), *other.first_rank, *other.first_entry),
                     .waiting = mismatch.waiting,
                     .figures = {{"times", mismatch.times}},
                     .differs_in = difference_in(mismatch),
                     .advice = mismatch.is_tie
                                   ? "neither side has more ranks, and the job does both elsewhere, so both are named"
                                   : ""});
  }
  for (const Wait& wait : facts.graph().waits) {
    if (!facts.is_mismatched(wait)) continue;
    conclusions.mark_explained(wait);
    conclusions.add_roots(wait.waiting);
    conclusions.mark_stopped();
  }
}

}  // namespace warptape::diagnosis::rules
