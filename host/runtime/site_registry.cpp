#include "runtime/site_registry.hpp"

#include <mutex>
#include <warptape/device/site.hpp>

#include "runtime/breaker.hpp"

namespace warptape::runtime {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<capture::Site> sites;
};

// Never destroyed: sessions write their last notes while the process exits.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

void add_site(capture::Site site, std::string_view text) {
  while (!text.empty()) {
    const std::string& part = site.names.emplace_back(text.substr(0, text.find('\0')));
    text.remove_prefix(std::min(text.size(), part.size() + 1));
  }
  if (site.names.empty()) return;
  site.file = std::move(site.names.back());
  site.names.pop_back();
  const std::lock_guard lock(registry().mutex);
  registry().sites.push_back(std::move(site));
}

}  // namespace

std::vector<capture::Site> sites_after(size_t known) {
  const std::lock_guard lock(registry().mutex);
  return {registry().sites.begin() + static_cast<ptrdiff_t>(known), registry().sites.end()};
}

}  // namespace warptape::runtime

extern "C" void warptape_register_site(unsigned id, unsigned line, unsigned long long schema, const char* text,
                                       unsigned size) noexcept {
  try {
    warptape::runtime::add_site({.id = id, .names = {}, .file = {}, .line = line, .schema = schema}, {text, size});
  } catch (const std::exception& error) {
    warptape::runtime::warn("an event will have no name: ", error.what());
  }
}
