// Where a session keeps its ledger: in a black box if it can, or else in memory of its own.
#pragma once

#include <warptape/settings.hpp>

#include "capture/ledger.hpp"
#include "runtime/black_box.hpp"

namespace warptape::runtime {

class LedgerHome {
 public:
  /// Gives `process` the box's path.
  LedgerHome(const Settings& settings, capture::Process& process);
  LedgerHome(const LedgerHome&) = delete;
  LedgerHome& operator=(const LedgerHome&) = delete;
  /// A box that has had no pool holds no evidence, and goes.
  ~LedgerHome();

  [[nodiscard]] capture::Ledger& ledger() { return ledger_; }
  /// Null if there is none.
  [[nodiscard]] BlackBox* box() { return box_.get(); }
  void remove_box() const noexcept;

 private:
  std::unique_ptr<BlackBox> box_;
  std::unique_ptr<capture::Mapping> own_memory_;
  capture::Ledger ledger_;
};

}  // namespace warptape::runtime
