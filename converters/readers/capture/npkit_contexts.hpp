// The channels that NPKit's calls wrote. They give the trace that NPKit's own files would, in true time.
#pragma once

#include <functional>
#include <memory>

#include "readers/capture/catalog.hpp"
#include "readers/npkit/spans.hpp"

namespace warptape::readers {

class NpkitContexts {
 public:
  NpkitContexts(Catalog& catalog, model::Sink& sink, model::Problems& problems)
      : catalog_(catalog), sink_(sink), problems_(problems) {}

  void add(u32 device, const capture::Run& run, std::span<const capture::Event> events);
  /// `has_newest` says whether the files have what a ring was last given.
  void finish(const std::function<bool(u32 device, u32 ring)>& has_newest);

 private:
  struct Buffer {
    capture::Channel channel;
    std::unique_ptr<NpkitOutput> output;
    std::unique_ptr<NpkitSpans> spans;
    capture::NpkitUnpacker unpacker;
    u64 next_record = 0;
    bool has_lost = false;
  };

  const NpkitEvents& names();
  Buffer open(const capture::Channel& channel);
  void take(Buffer& buffer, const capture::Event& event, model::Time time);
  void lose(Buffer& buffer, u64 records, model::Time time);
  void end_open(Buffer& buffer, model::Time time);

  Catalog& catalog_;
  model::Sink& sink_;
  model::Problems& problems_;
  std::optional<NpkitEvents> names_;
  std::map<std::pair<u32, u32>, Buffer> buffers_;  ///< By device and ring.
  bool has_sync_events_ = false;
  bool has_other_events_ = false;
};

}  // namespace warptape::readers
