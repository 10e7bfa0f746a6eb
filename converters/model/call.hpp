// What was called, on which tensors and from where. A job repeats a few calls many times, so each is stored once.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "model/operation.hpp"
#include "model/trace.hpp"

namespace warptape::model {

/// The library behind a back end. PyTorch has several back ends for NCCL.
enum class Library : uint8_t { other, nccl, gloo, warptape };

/// The back end of a flight entry that a Warptape session made, unless the user names another.
constexpr std::string_view kOwnBackEnd = "warptape";

struct Call {
  /// Sizes and types are lists such as [[4, 8]] and [Float].
  struct Tensors {
    std::string sizes;
    std::string dtypes;
  };

  Call() = default;
  /// The name is as PyTorch writes it: "nccl:all_reduce", "nccl:send 0->1" or "nccl:recv 0<-1".
  Call(std::string own_name, const Tensors& inputs, const Tensors& outputs, std::string own_stack);

  std::string name;
  std::string stack;     ///< One frame a line, the innermost first.
  std::string back_end;  ///< The part of the name before the colon.
  Library library = Library::other;
  Operation operation = Operation::other;
  int peer = -1;  ///< Of a send or a receive, as a rank of its group.
  bool is_send = false;
  bool closes_batch = false;  ///< It ends a coalesced batch, and has the state and times of the batch's members.

  // What the ranks must agree on. Each is empty or zero where they need not.
  std::string work;
  std::string dtype;
  uint64_t elements = 0;
  uint64_t result_elements = 0;  ///< Only of an all-reduce whose output differs in size from its input.
  uint64_t signature = 0;        ///< A hash of those four.

  [[nodiscard]] bool is_p2p() const { return operation == Operation::point_to_point; }
  [[nodiscard]] bool synchronizes() const { return model::synchronizes(operation); }
  /// Computes the signature.
  void sign();
};

/// The number of elements in all the tensors of a list such as [[4, 8], []].
uint64_t elements_in(std::string_view sizes);

/// The library that a name such as "nccl2:all_reduce" is from.
Library library_of(std::string_view name);

/// Who reported a collective. All three may report the same one, and the timeline then joins their records.
enum class Origin : uint8_t {
  flight_entry,  ///< A framework's flight recorder, or a Warptape session.
  library_call,  ///< A library such as NCCL.
  kernel,        ///< A profiler that saw the library's kernel.
};

/// A call in one group, with what a trace shows of it.
struct CallSite {
  Text name;
  Text group;
  Call call;
  Origin origin = Origin::flight_entry;
  bool is_p2p = false;
  /// Of a library call: if it is a graph's replay, or is queued behind one, it may be reported after later launches.
  bool may_be_late = false;
  std::vector<Arg> details;
  uint64_t hash = 0;  ///< Its key in LogTables::sites.
};

/// Stores each value once, under a hash of its content. Several threads may use it.
template <class T>
class SharedTable {
 public:
  template <class Make>
  std::shared_ptr<const T> of(uint64_t hash, const Make& make) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const T>& known = known_[hash];
    if (!known) known = std::make_shared<const T>(make());
    return known;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<uint64_t, std::shared_ptr<const T>> known_;
};

/// What the logs of a job have in common.
struct LogTables {
  SharedTable<CallSite> sites;
  SharedTable<std::vector<int>> members;
  SharedTable<std::string> stacks;
};

}  // namespace warptape::model
