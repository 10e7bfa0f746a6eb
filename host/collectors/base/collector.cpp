#include "collectors/base/collector.hpp"

#include <unordered_set>
#include <warptape/device/site.hpp>

#include "runtime/core.hpp"

namespace warptape::collectors {

Settings Collector::settings() noexcept {
  Settings settings;
  settings.recording = Recording::off;
  runtime::Breaker().guard([&] { settings = Settings::from_environment(); });
  settings.backend = Backend::cpu;
  // A ring for each of 50 threads.
  settings.memory_bytes = size_t{16} << 20;
  settings.ring_bytes = size_t{256} << 10;
  // These belong to the program's own session.
  settings.dump_signal = 0;
  settings.socket_directory.clear();
  settings.flight_prefix.clear();
  return settings;
}

Collector::Collector(std::string_view name, bool has_entries, const Settings& chosen) noexcept : session_(chosen) {
  if (core() == nullptr) return;
  probe_ = core()->probe({name, capture::LaunchKind::collector, {}, {}});
  if (!has_entries) core()->attempt([&] { core()->dumper().omit_pickles(); });
}

u32 Collector::text(std::string_view whole) noexcept {
  constexpr size_t kLongestText = 1024;
  constexpr size_t kMostTexts = 1 << 16;
  const std::string_view kept = whole.substr(0, std::min(kLongestText, whole.find('\0')));
  if (kept.empty()) return 0;
  const u32 id = std::max(static_cast<u32>(std::hash<std::string_view>()(kept)) & detail::kSiteIdMask, 1U);
  runtime::Breaker().guard([&] {
    static auto& mutex = *new std::mutex;
    static auto& known = *new std::unordered_set<u32>;
    const std::lock_guard lock(mutex);
    if (known.size() == kMostTexts || !known.insert(id).second) return;
    // It is a call site with no file.
    const std::string site = std::string(kept) + '\0' + '\0';
    warptape_register_site(id, 0, 0, site.data(), static_cast<unsigned>(site.size()));
  });
  return id;
}

u32 Collector::follow_gpu() noexcept { return core() != nullptr ? core()->follow_gpu() : 0; }

void Collector::before_dump(std::function<void()> action) noexcept {
  if (core() != nullptr) core()->attempt([&] { core()->dumper().set_prelude(std::move(action)); });
}

void Collector::watch_for(std::function<std::string()> stall) noexcept {
  if (core() != nullptr) core()->attempt([&] { core()->watch().set_stall_check(std::move(stall)); });
}

}  // namespace warptape::collectors
