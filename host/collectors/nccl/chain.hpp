// Passes NCCL's callbacks on to the user's own plugin too, since NCCL loads only one.
#pragma once

#include <memory>

#include "collectors/nccl/tracer.hpp"

namespace warptape::nccl {

class Chain {
 public:
  /// Null if WARPTAPE_NCCL_CHAIN names no plugin, or, after a message, one that cannot be used.
  static std::unique_ptr<Chain> open(Tracer& tracer, int version);

  void* join(const Joining& joining, int* mask);
  void leave(void* context);
  void* start(void* context, Event& event, int version);
  void stop(void* handle);
  void change(void* handle, int state, StateArguments* arguments);
  /// Calls the other plugin's ncclProfilerProxyTraceDump, if it has one.
  void dump_other(void* context, Logger log) const;
  /// The tracer's part of a context.
  [[nodiscard]] void* own_context(void* context) const;

 private:
  /// The two plugins' handles for one thing. The other is null if that plugin gave none, and the chain's own
  /// address for a communicator that it refused.
  struct Pair {
    void* own = nullptr;
    void* other = nullptr;
  };
  /// How firmly an open event keeps its slot. NCCL never stops a step that it starts anew.
  enum Hold : u32 { kFree, kStep, kFirm };
  struct Slot {
    std::atomic<u32> owner;
    std::atomic<Hold> hold;
    std::atomic<void*> own;
    std::atomic<void*> other;
  };
  /// It keeps the open ones and the newest. NCCL never says when it is done with a parent's handle.
  template <size_t kSize>
  struct Pairs {
    std::atomic<u32> last_id = 0;
    std::array<Slot, kSize> slots{};
  };

  Chain(Tracer& tracer, void* library, const ProfilerV5* other, int version)
      : tracer_(tracer), library_(library), other_(other), version_(version) {}

  /// Whether the other plugin has accepted the communicator. Its context may be null all the same.
  [[nodiscard]] bool has_joined(const Pair& contexts) const {
    return contexts.own != nullptr && contexts.other != this;
  }

  template <class Table>
  void* add(Table& table, Pair pair, Hold hold = kFree);
  template <class Table>
  Pair find(const Table& table, const void* packed) const;
  [[nodiscard]] u64 wanted() const;

  Tracer& tracer_;
  void* library_;
  const ProfilerV5* other_;  ///< If `version_` is 4, its `init` has that version's order.
  int version_;
  int other_mask_ = 0;  ///< That plugin keeps its address, and may change it at any time.
  std::atomic<int> own_mask_ = 0;
  std::atomic<int*> mask_ = nullptr;
  Pairs<1 << 16> contexts_;
  Pairs<1 << 16> tasks_;
  Pairs<1 << 18> events_;
};

}  // namespace warptape::nccl
