#include "cli/console.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace warptape::cli {
namespace {

std::string_view meaning_of(const std::string& problem) {
  static const std::map<std::string_view, std::string_view> kMeanings = {
      {"captures_not_closed", "the process still runs or was killed, so its last events may be missing"},
      {"channels_full", "these keep their oldest events, and will count the rest only when they close"},
      {"channels_refused", "no ring was free; raise WARPTAPE_MEMORY_MIB, or open fewer channels"},
      {"damaged_chunks", "parts of a capture are cut short or corrupt, and were skipped"},
      {"devices_without_clock", "a GPU's clock samples are missing, so its events are placed only roughly"},
      {"duplicate_inputs", "a second copy of a capture was left out"},
      {"events_lost", "rings filled before they were read; record less, or raise WARPTAPE_MEMORY_MIB"},
      {"events_with_colliding_names",
       "two call sites share an id, so their events show both names; rename or move one"},
      {"events_without_names", "the kernel was compiled at run time, or its library cannot see warptape_register_site"},
      {"notes_dropped", "the disk fell behind, so some launches have no name"},
      {"pairs_in_doubt", "after a loss, an end may have taken the wrong begin; give such pairs a warptape::key"},
      {"picks_outside_table", "warptape::pick had an index past its table of names"},
      {"scopes_outliving_channel", "the channel was parked or closed inside them, so they have no end"},
      {"span_begins_lost", "an end has no begin: that was lost, or has another name or key"},
      {"span_ends_lost", "these spans are drawn as unfinished, up to the loss"},
      {"too_many_open_spans", "a channel had more than 1024 scopes or pairs open"},
      {"tracing_switched_off", "the session failed early and said why on standard error"},
      {"unknown_launches", "the notes that name these kernels are missing"},
      {"unknown_records", "a newer Warptape may be able to read these"},
      {"unreadable_inputs", "these files were left out"},
  };
  const auto found = kMeanings.find(problem);
  return found == kMeanings.end() ? "a newer Warptape counted these" : found->second;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe(text);
  std::ranges::replace_if(safe, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }, '?');
  return safe;
}

void say(std::string_view message) { fmt::print(stderr, "warptape: {}\n", printable(message)); }

void warn_of(const model::Problems& problems) {
  for (const auto& [name, count] : problems) say(fmt::format("warning: {} = {}: {}", name, count, meaning_of(name)));
}

}  // namespace warptape::cli
