// A pool of rings on a GPU or in host memory, as the rest of the runtime sees it.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <warptape/device/channel.hpp>
#include <warptape/stream.hpp>

#include "capture/mapping.hpp"
#include "capture/notes.hpp"
#include "runtime/black_box.hpp"
#include "runtime/clock_kernel.hpp"
#include "runtime/geometry.hpp"

namespace warptape::runtime {

/// Bytes of a pool, counted from its start. Both are multiples of four.
struct Range {
  size_t offset;
  size_t size;
};

/// Starts the device's half of a clock burst.
class ClockLink {
 public:
  virtual ~ClockLink() = default;
  virtual Mailbox& mailbox() = 0;
  /// Does not wait for the kernel.
  virtual void launch(Burst burst) = 0;
};

/// Tells when a stream reaches a point, for kernels that record nothing.
class StreamTimer {
 public:
  using Event = void*;

  virtual ~StreamTimer() = default;
  /// From a pool.
  virtual Event record(Stream stream) = 0;
  virtual bool has_passed(Event event) = 0;
  virtual u64 elapsed_ns(Event start, Event end) = 0;
  virtual void give_back(Event event) = 0;
  /// A kernel that opens a channel and closes it. Unlike an event, it shows each replay of a graph.
  virtual void launch_marker(const Probe& probe, Stream stream) = 0;
};

/// Every call throws if the device has failed. None waits for a kernel of the user's, but the driver may make it.
class Device {
 public:
  virtual ~Device() = default;

  capture::Device description;
  Geometry geometry;
  u32 warps_per_processor = 0;
  detail::Pool* pool = nullptr;          ///< Where kernels find it.
  detail::Pool* host_pool = nullptr;     ///< Where the host does, if it is in host memory.
  const detail::Pool* mirror = nullptr;  ///< Where reads leave their copy, with the rings after it.
  u64 box_offset = 0;                    ///< Of the pool, if it is in a black box.
  std::atomic<u64> in_driver_since = 0;  ///< While a read or a write waits for the driver.

  /// Copies to the mirror, all of `first` before any of `then`. Each list ascends. Bytes between may be copied too.
  virtual void read(std::span<const Range> first, std::span<const Range> then) = 0;

  /// Copies many small ranges to the mirror with the help of a kernel. Returns false if that could not run soon.
  virtual bool read_packed(std::span<const Range> /*ranges*/) { return false; }

  /// A copy of the pool that another process makes. It needs no call to the driver in this one.
  [[nodiscard]] virtual std::unique_ptr<capture::Mapping> read_from_outside() const {
    throw std::runtime_error("no other process can read this kind of GPU");
  }

  virtual void write(size_t offset, std::span<const u32> words) = 0;

  /// Sets Pool::switches, at once or in the order of a stream.
  virtual void set_recording(u32 session, std::optional<Stream> stream) = 0;

  /// Whether the pool still exists. A reset of the device frees it.
  [[nodiscard]] virtual bool is_alive() const { return true; }

  /// Throws if a kernel has failed, which ends the whole context, unless read() would.
  virtual void check_health() {}

  /// Both are null for the host.
  virtual ClockLink* clock_link() { return nullptr; }
  virtual StreamTimer* stream_timer() { return nullptr; }
};

struct PoolRequest {
  static constexpr int kHost = -1;

  int ordinal;
  size_t memory_bytes;
  size_t ring_bytes;
  BlackBox* box = nullptr;  ///< If it has no room, the pool is an ordinary one.

  bool operator==(const PoolRequest&) const = default;
};

std::unique_ptr<Device> open_host_device(const PoolRequest& request);

// The folder `gpu` defines these.

bool has_gpu();
/// The calling thread's GPU. Throws, with the reason, if there is none.
int current_gpu();
/// Whether the calling thread uses a GPU already, and current_gpu() is more than a default.
bool has_chosen_gpu();
std::unique_ptr<Device> open_gpu(const PoolRequest& request);
/// Whether work put on the stream goes into a graph.
bool is_capturing(Stream stream);
/// On the calling thread's GPU. It is never freed.
void* allocate_on_gpu(size_t bytes);
/// Lets every GPU reach these pages, unless it can already.
void keep_pinned(std::span<std::byte> pages);
/// It waits for no kernel.
void copy_to_gpu(void* to, const void* from, size_t bytes);

}  // namespace warptape::runtime
