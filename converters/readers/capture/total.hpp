// What totals mode adds up for one site: as a record holds it, and as a trace shows it.
#pragma once

#include "readers/capture/site_table.hpp"

namespace warptape::readers {

/// The continuations of a total's record, in ticks of the device's clock.
struct TotalRecord {
  explicit TotalRecord(const Payload& payload)
      : count(payload.words[0]),
        ticks(payload.words[1]),
        inner_ticks(payload.words[2]),
        bytes(u64{payload.words[4]} << 32 | payload.words[3]) {}

  /// How many words follow the record whose site word is `site`.
  static u32 words_after(u32 site) {
    return 2 * std::min(detail::extension_data_of(site), detail::kMaxTotalContinuations);
  }

  u32 count;
  u32 ticks;
  u32 inner_ticks;
  u64 bytes;
};

struct Sums {
  uint64_t count;
  int64_t ns;
  int64_t children_ns;
  uint64_t bytes;

  void add_args(std::vector<model::Arg>& args, model::Texts& texts) const {
    args.push_back({texts.intern("count"), count});
    args.push_back({texts.intern("total_ns"), ns});
    args.push_back({texts.intern("self_ns"), ns - children_ns});
    if (bytes != 0) args.push_back({texts.intern("bytes"), bytes});
  }
};

}  // namespace warptape::readers
