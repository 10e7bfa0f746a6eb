#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <warptape/settings.hpp>

#include "capture/ledger.hpp"
#include "runtime/breaker.hpp"

namespace warptape {
namespace {

using Variables = std::initializer_list<const char*>;

std::optional<std::string_view> text_of(const char* variable) {
  const char* const text = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): only setenv makes it unsafe.
  return text != nullptr && *text != '\0' ? std::optional<std::string_view>(text) : std::nullopt;
}

void ignore(const char* variable, std::string_view text, std::string_view expected) {
  runtime::warn(fmt::format("ignoring {}={}: expected {}", variable, text, expected));
}

/// The first of the variables that holds a number in range.
std::optional<int> number_of(Variables variables, int most = INT_MAX) {
  for (const char* variable : variables) {
    const std::optional<std::string_view> text = text_of(variable);
    if (!text) continue;
    int number = 0;
    const auto [end, error] = std::from_chars(text->begin(), text->end(), number);
    if (error == std::errc() && end == text->end() && number >= 0 && number <= most) return number;
    ignore(variable, *text, fmt::format("a whole number from 0 to {}", most));
  }
  return std::nullopt;
}

/// The enumerator at the place of the variable's word.
template <class Enum>
void choose(Enum& setting, const char* variable, std::initializer_list<std::string_view> words) {
  const std::optional<std::string_view> text = text_of(variable);
  if (!text) return;
  const auto* const found = std::ranges::find(words, *text);
  if (found == words.end()) {
    ignore(variable, *text, fmt::format("one of {}", fmt::join(words, ", ")));
  } else {
    setting = static_cast<Enum>(found - words.begin());
  }
}

void choose_switch(bool& setting, const char* variable) {
  int word = setting ? 1 : 0;
  choose(word, variable, {"off", "on", "0", "1"});
  setting = word % 2 == 1;
}

int dump_signal() {
  constexpr const char* kVariable = "WARPTAPE_DUMP_SIGNAL";
  const std::string_view text = text_of(kVariable).value_or("0");
  if (text.front() >= '0' && text.front() <= '9') return number_of({kVariable}, SIGRTMAX).value_or(0);
  for (const auto& [name, number] :
       {std::pair("USR1", SIGUSR1), {"USR2", SIGUSR2}, {"QUIT", SIGQUIT}, {"HUP", SIGHUP}}) {
    if (text.substr(text.starts_with("SIG") ? 3 : 0) == name) return number;
  }
  ignore(kVariable, text, "USR1, USR2, QUIT, HUP or a signal's number");
  return 0;
}

void read_evidence_settings(Settings& settings) {
  choose(settings.keep, "WARPTAPE_KEEP", {"all", "last"});
  if (const auto mib = number_of({"WARPTAPE_CAPTURE_MIB"})) settings.capture_bytes = static_cast<size_t>(*mib) << 20;
  choose_switch(settings.black_box, "WARPTAPE_BLACK_BOX");
  if (const auto directory = text_of("WARPTAPE_BLACK_BOX_DIR")) settings.black_box_directory = *directory;
  if (const auto entries = number_of({"WARPTAPE_FLIGHT_ENTRIES"}, capture::Ledger::kMostEntries))
    settings.flight_entries = static_cast<size_t>(*entries);
  choose_switch(settings.stacks, "WARPTAPE_STACKS");
  if (const auto ms = number_of({"WARPTAPE_TIMEOUT_MS"})) settings.timeout = std::chrono::milliseconds(*ms);
  settings.flight_prefix = text_of("WARPTAPE_FLIGHT_PREFIX").value_or("");
  settings.dump_signal = dump_signal();
  settings.socket_directory = text_of("WARPTAPE_SOCKET_DIR").value_or("");
}

std::string job_name() {
  for (const char* variable :
       {"WARPTAPE_JOB", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE"}) {
    // "none" is torchrun's default.
    if (const auto text = text_of(variable); text && text != "none") return std::string(*text);
  }
  return {};
}

// When Slurm requeues a job, torchrun counts from zero again.
int restart_attempt() {
  constexpr int kPerRequeue = 1000;
  const int requeues = number_of({"SLURM_RESTART_COUNT"}, INT_MAX / kPerRequeue / 2).value_or(0);
  const std::optional<int> restarts = number_of({"TORCHELASTIC_RESTART_COUNT"}, INT_MAX / 2);
  return number_of({"WARPTAPE_ATTEMPT"}).value_or(restarts ? requeues * kPerRequeue + *restarts : requeues);
}

}  // namespace

Settings Settings::from_environment() {
  Settings settings;
  choose(settings.recording, "WARPTAPE_RECORDING", {"on", "stopped", "off"});
  choose(settings.backend, "WARPTAPE_BACKEND", {"auto", "gpu", "cpu"});
  if (const auto directory = text_of("WARPTAPE_DIR")) settings.directory = *directory;
  if (const auto mib = number_of({"WARPTAPE_MEMORY_MIB"}, 4096))
    settings.memory_bytes = static_cast<size_t>(*mib) << 20;
  if (const auto kib = number_of({"WARPTAPE_RING_KIB"}, 1 << 14)) settings.ring_bytes = static_cast<size_t>(*kib) << 10;
  settings.rank =
      number_of({"WARPTAPE_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}).value_or(0);
  settings.job = job_name();
  settings.attempt = restart_attempt();
  read_evidence_settings(settings);
  return settings;
}

}  // namespace warptape
