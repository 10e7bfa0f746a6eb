#include <array>
#include <list>
#include <warptape/cpu.hpp>

#include "demo/machine.hpp"

namespace warptape::demo {
namespace {

class CpuMachine final : public Machine {
 public:
  explicit CpuMachine(u32 ranks) : last_launches_(ranks) {}

  [[nodiscard]] std::string description() const override { return "threads of the CPU"; }

  void* allocate(size_t bytes) override { return memory_.emplace_back(bytes / sizeof(Line) + 1).data(); }

  void copy(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }

  [[nodiscard]] Stream stream(u32 /*rank*/) const override { return {}; }

  void launch(const kernels::AllReduce& args, const Probe& probe) override {
    std::jthread& last = last_launches_.at(args.rank);
    last = std::jthread([args, probe, before = std::move(last)]() mutable {
      if (before.joinable()) before.join();
      cpu::launch({{kBlocks}, kWarpsPerBlock}, [&] { kernels::ring_all_reduce(args, probe); });
    });
  }

  void wait() override {
    for (std::jthread& last : last_launches_) last = {};
  }

 private:
  struct alignas(kernels::Inbox) Line {
    std::array<std::byte, alignof(kernels::Inbox)> bytes;
  };

  std::list<std::vector<Line>> memory_;
  std::vector<std::jthread> last_launches_;
};

}  // namespace

std::unique_ptr<Machine> cpu_machine(u32 ranks) { return std::make_unique<CpuMachine>(ranks); }

}  // namespace warptape::demo
