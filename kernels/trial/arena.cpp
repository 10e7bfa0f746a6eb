#include "trial/arena.hpp"

#include <cstddef>
#include <vector>

namespace warptape::trial {
namespace {

class CpuArena final : public Arena {
 public:
  void* prepare(const Trial& trial, u32 rank) override {
    memory_ = std::vector<std::byte>(trial.elements(rank) * size_of(trial.type));
    elements_ = {trial, rank, memory_.data()};
    for (u64 index = trial.elements(rank); index-- > 0;) elements_.fill(index);
    return memory_.data();
  }

  u64 count_wrong() override {
    u64 wrong = 0;
    for (u64 index = elements_.trial.elements(elements_.rank); index-- > 0;) wrong += elements_.is_wrong(index) ? 1 : 0;
    return wrong;
  }

 private:
  std::vector<std::byte> memory_;
  Elements elements_{};
};

}  // namespace

std::unique_ptr<Arena> make_arena(bool on_gpu) { return on_gpu ? gpu_arena() : std::make_unique<CpuArena>(); }

}  // namespace warptape::trial
