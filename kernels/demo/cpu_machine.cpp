#include <array>
#include <list>
#include <utility>
#include <warptape/cpu.hpp>

#include "demo/machine.hpp"

namespace warptape::demo {
namespace {

class CpuMachine final : public Machine {
 public:
  CpuMachine(u32 ranks, std::byte* shared) : shared_(shared), last_launches_(ranks) {}

  [[nodiscard]] std::string description() const override { return "the CPU"; }

  void* allocate(size_t bytes) override { return memory_.emplace_back(bytes / sizeof(Line) + 1).data(); }

  void* allocate_shared(size_t bytes, Handle& handle) override {
    std::memcpy(handle.data(), static_cast<const void*>(&shared_), sizeof shared_);
    return std::exchange(shared_, shared_ + bytes);
  }

  void* reach(const Handle& handle) override {
    void* memory = nullptr;
    std::memcpy(static_cast<void*>(&memory), handle.data(), sizeof memory);
    return memory;
  }

  u32* allocate_flag() override { return static_cast<u32*>(allocate(sizeof(u32))); }

  void copy(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }

  [[nodiscard]] Stream stream(u32 /*rank*/) const override { return {}; }

  void launch(const Arguments& args, const Probe& probe) override {
    std::jthread& last = last_launches_.at(args.all_reduce.rank);
    last = std::jthread([args, probe, before = std::move(last)]() mutable {
      if (before.joinable()) before.join();
      cpu::launch({{kBlocks}, kWarpsPerBlock}, [&] { run_rank(args, probe); });
    });
  }

  void wait() override {
    for (std::jthread& last : last_launches_) last = {};
  }

 private:
  struct alignas(kernels::Inbox) Line {
    std::array<std::byte, alignof(kernels::Inbox)> bytes;
  };

  std::byte* shared_;
  std::list<std::vector<Line>> memory_;
  std::vector<std::jthread> last_launches_;
};

}  // namespace

std::unique_ptr<Machine> cpu_machine(u32 ranks, std::byte* shared) {
  return std::make_unique<CpuMachine>(ranks, shared);
}

}  // namespace warptape::demo
