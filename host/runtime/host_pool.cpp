#include "runtime/host_pool.hpp"

#include "runtime/breaker.hpp"

namespace warptape::runtime {

std::optional<BoxPart> room_in_black_box(const PoolRequest& request, const Geometry& geometry) try {
  if (request.box == nullptr) return std::nullopt;
  return request.box->add_pool(geometry.pool_bytes() + geometry.alignment(), request.ordinal != PoolRequest::kHost);
} catch (const std::runtime_error& error) {
  warn_of_no_black_box(error.what());
  return std::nullopt;
}

void HostPool::read(std::span<const Range> first, std::span<const Range> then) {
  const auto* from = reinterpret_cast<const Record*>(pool_);
  auto* to = reinterpret_cast<Record*>(copy_.data());
  for (const auto ranges : {first, then}) {
    for (const Range range : ranges) {
      for (size_t i = range.offset / sizeof(Record); i * sizeof(Record) < range.offset + range.size; ++i)
        to[i] = cpu::load_whole(from + i);
    }
    barrier_.fetch_add(1);
  }
}

void HostPool::write(size_t offset, std::span<const u32> words) {
  u32* to = reinterpret_cast<u32*>(reinterpret_cast<std::byte*>(pool_) + offset);
  for (const u32 word : words) platform::store_release(to++, word);
}

void HostPool::set_recording(u32 session) {
  for (detail::Switch& each : pool_->switches) platform::store_release(&each.session, session);
}

}  // namespace warptape::runtime
