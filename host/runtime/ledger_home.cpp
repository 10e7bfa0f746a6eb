#include "runtime/ledger_home.hpp"

#include "capture/black_box.hpp"
#include "runtime/breaker.hpp"

namespace warptape::runtime {
namespace {

using capture::Ledger;

// A job that restarts again and again would fill the tmpfs, and leave its evidence where no other host can read it.
std::unique_ptr<BlackBox> open_box(const Settings& settings, const std::filesystem::path& capture) try {
  if (!settings.black_box) return nullptr;
  const std::filesystem::path boxes = std::filesystem::absolute(settings.black_box_directory);
  capture::rescue_all(boxes);
  return std::make_unique<BlackBox>(capture::black_box_path(boxes, capture),
                                    Ledger::bytes_for(settings.flight_entries));
} catch (const std::runtime_error& error) {
  warn_of_no_black_box(error.what());
  return nullptr;
}

}  // namespace

LedgerHome::LedgerHome(const Settings& settings, capture::Process& process)
    : box_(open_box(settings, process.capture)),
      own_memory_(box_ ? nullptr : std::make_unique<capture::Mapping>(Ledger::bytes_for(settings.flight_entries))),
      ledger_(Ledger::start(box_ ? box_->ledger() : own_memory_->bytes(), settings.flight_entries)) {
  if (box_) process.black_box = box_->path();
  ledger_.add_lasting({.processes = {process}});
}

LedgerHome::~LedgerHome() {
  if (box_ && !box_->has_pools()) box_->remove();
}

void LedgerHome::remove_box() const noexcept {
  if (box_) box_->remove();
}

}  // namespace warptape::runtime
