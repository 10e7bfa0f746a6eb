#include "readers/npkit/buffer.hpp"

#include <algorithm>
#include <cmath>

namespace warptape::readers {
namespace {

using model::Time;

struct NpkitRecord {
  uint64_t bits;
  uint64_t ticks;

  [[nodiscard]] uint8_t id() const { return static_cast<uint8_t>(bits); }
  [[nodiscard]] int64_t size() const { return static_cast<uint32_t>(bits >> 8); }
  [[nodiscard]] int64_t reserved() const { return static_cast<int64_t>(bits >> 40); }
};

/// NPKit stops recording, and does not say so, when a buffer has this many records.
constexpr uint64_t kGpuCapacity = 1 << 16;
constexpr uint64_t kCpuCapacity = 1 << 21;
/// A record further than this from its rank's start is taken for damage.
constexpr Time kLongestRunNs = Time{30} * 24 * 3600 * 1'000'000'000;
constexpr size_t kMostOpenSlots = 4096;

std::optional<Time> host_time(uint64_t ticks, const NpkitRank& rank) {
  const long double ns = rank.cpu_tick_ns == 1 ? ticks : std::floor(ticks * rank.cpu_tick_ns);
  return ns <= model::kEndOfTime ? std::optional(static_cast<Time>(ns)) : std::nullopt;
}

/// Gives records to the sink with the arguments that NPKit's own script does.
class NpkitOutput {
 public:
  struct Begun {
    NpkitRecord record;
    Time time;
    int64_t sequence;
    uint32_t lane;
    model::Inside inside;
  };

  NpkitOutput(const NpkitBuffer& buffer, const NpkitRank& rank, model::Texts& texts, model::Sink& sink)
      : events_(*rank.events), sink_(sink), reads_args_(sink.reads_args()), is_on_gpu_(buffer.is_on_gpu) {
    const std::string number = std::to_string(buffer.index);
    track_ =
        sink.add_track({rank.rank, {is_on_gpu_ ? "GPU" : "proxy", (is_on_gpu_ ? "buffer " : "channel ") + number}});
    args_ = {{texts.intern("rank"), int64_t{rank.rank}},
             {texts.intern(is_on_gpu_ ? "buf_idx" : "channel"), int64_t{buffer.index}}};
    for (const char* key : {"seq", is_on_gpu_ ? "rsvd_0" : "slot", "size_0", "size", "bw (GB/s)", "rsvd"})
      args_.push_back({texts.intern(key), {}});
  }

  Begun begin(NpkitRecord record, Time time, uint32_t lane) {
    return {record, time, sequences_[record.id()]++, lane, {}};
  }

  /// With no exit, the span is unfinished.
  void span(const Begun& begun, Time end, const NpkitRecord* exit, bool parent_follows = false) {
    size_t args = 0;
    if (reads_args_) args = exit == nullptr ? set_entry(begun) : set_exit(begun, end, *exit);
    sink_.span({.row = {track_, begun.lane},
                .category = category(),
                .name = name_of(begun.record),
                .start = begun.time,
                .end = end,
                .unfinished = exit == nullptr,
                .args = {args_.data(), args},
                .parent_follows = parent_follows,
                .inside = begun.inside,
                .bytes = exit == nullptr ? 0 : static_cast<uint64_t>(exit->size())});
  }

  void mark(NpkitRecord record, Time time) {
    sink_.mark({{track_, 0}, category(), name_of(record), time, {args_.data(), set_entry(begin(record, time, 0))}});
  }

 private:
  [[nodiscard]] model::Category category() const {
    return is_on_gpu_ ? model::Category::device : model::Category::proxy;
  }
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only unknown ids have no name.
  [[nodiscard]] model::Text name_of(NpkitRecord record) const { return *events_[record.id()].name; }

  // Each returns how many arguments there are.
  size_t set_entry(const Begun& begun) {
    args_[2].value = begun.sequence;
    args_[3].value = begun.record.reserved();
    args_[4].value = begun.record.size();
    return 5;
  }
  size_t set_exit(const Begun& begun, Time end, NpkitRecord exit) {
    set_entry(begun);
    args_[5].value = exit.size();
    args_[6].value = model::bandwidth(static_cast<uint64_t>(exit.size()), end - begun.time);
    args_[7].value = exit.reserved();
    return is_on_gpu_ ? 8 : 7;
  }

  const NpkitEvents& events_;
  model::Sink& sink_;
  bool reads_args_;
  bool is_on_gpu_;
  uint32_t track_ = 0;
  std::vector<model::Arg> args_;
  std::array<int64_t, 256> sequences_{};
};

/// A block's events nest. Its clock counts cycles, and is tied to the host's by the record after each host time.
class GpuPairing {
 public:
  GpuPairing(const NpkitRank& rank, NpkitOutput& output, model::Problems& problems)
      : rank_(rank), output_(output), problems_(problems), base_time_(rank.start) {}

  void add(NpkitRecord record, const NpkitEvent& event) {
    if (event.role == NpkitEvent::Role::cpu_sync) return sync(record);
    if (!has_base_ticks_) base_ticks_ = record.ticks;
    has_base_ticks_ = true;
    if (event.role == NpkitEvent::Role::gpu_sync) return;
    const double ns =
        std::floor(static_cast<double>(static_cast<int64_t>(record.ticks - base_ticks_)) * rank_.gpu_tick_ns);
    if (!(std::abs(ns) < static_cast<double>(kLongestRunNs))) {
      ++problems_["damaged_records"];
      return;
    }
    if (!has_host_time_) ++unplaced_;
    Time time = base_time_ + static_cast<Time>(ns);
    if (!open_.empty() && time < now_) {
      ++problems_["times_out_of_order"];
      time = now_;
    }
    if (event.role == NpkitEvent::Role::mark) return output_.mark(record, time);
    const auto same = std::ranges::find(open_, event.family, [&](const NpkitOutput::Begun& begun) {
      return (*rank_.events)[begun.record.id()].family;
    });
    if (event.role == NpkitEvent::Role::entry) {
      // Nothing that NPKit times calls itself, so the one before never ended.
      unwind(same - open_.begin());
      begin(record, time);
    } else if (same == open_.end()) {
      ++problems_["span_begins_lost"];
    } else {
      unwind(same - open_.begin() + 1);
      now_ = time;
      pop(&record);
    }
  }

  void finish() {
    unwind(0);
    problems_["events_without_sync"] += unplaced_;
    if (busy_ns_ > 2 * host_ns_ + 1e5) ++problems_["npkit_gpu_rate_doubtful"];
  }

 private:
  void sync(NpkitRecord record) {
    const std::optional<Time> time = host_time(record.ticks, rank_);
    if (!time || std::abs(*time - rank_.start) > kLongestRunNs) {
      ++problems_["damaged_records"];
      return;
    }
    if (has_host_time_ && now_ > base_time_) {
      busy_ns_ += static_cast<double>(now_ - base_time_);
      host_ns_ += static_cast<double>(*time - base_time_);
    }
    base_time_ = *time;
    has_host_time_ = true;
    has_base_ticks_ = false;
  }

  // A GPU that runs above its nominal rate stretches a launch over the start of the next. That one takes another lane.
  void begin(NpkitRecord record, Time time) {
    if (open_.empty()) {
      lane_ = static_cast<uint32_t>(std::ranges::find_if(lane_ends_, [&](Time end) { return end <= time; }) -
                                    lane_ends_.begin());
      if (lane_ == kMostOpenSlots) {
        ++problems_["times_out_of_order"];
        time = lane_ends_[--lane_];
      }
      if (lane_ == lane_ends_.size()) lane_ends_.push_back(time);
    }
    now_ = time;
    open_.push_back(output_.begin(record, time, lane_));
  }

  void unwind(size_t depth) {
    while (open_.size() > depth) pop(nullptr);
  }

  void pop(const NpkitRecord* exit) {
    const NpkitOutput::Begun& begun = open_.back();
    NpkitOutput::Begun* const outer = open_.size() > 1 ? &open_[open_.size() - 2] : nullptr;
    output_.span(begun, now_, exit, outer != nullptr && outer->time == begun.time);
    if (outer != nullptr) outer->inside.add_child(now_ - begun.time, begun.inside);
    lane_ends_[lane_] = now_;
    open_.pop_back();
  }

  const NpkitRank& rank_;
  NpkitOutput& output_;
  model::Problems& problems_;
  Time base_time_;
  uint64_t base_ticks_ = 0;
  bool has_base_ticks_ = false;
  bool has_host_time_ = false;
  uint64_t unplaced_ = 0;
  double busy_ns_ = 0;  ///< From each sync to the last event before the next, and to that next.
  double host_ns_ = 0;
  Time now_ = 0;
  std::vector<NpkitOutput::Begun> open_;
  std::vector<Time> lane_ends_;
  uint32_t lane_ = 0;
};

/// The proxy's spans overlap. An exit ends the entry of its name and slot.
class ProxyPairing {
 public:
  ProxyPairing(const NpkitRank& rank, NpkitOutput& output, model::Problems& problems)
      : rank_(rank), output_(output), problems_(problems) {}

  void add(NpkitRecord record, const NpkitEvent& event) {
    const std::optional<Time> time = host_time(record.ticks, rank_);
    if (!time || std::abs(*time - rank_.start) > kLongestRunNs) {
      ++problems_["damaged_records"];
      return;
    }
    now_ = std::max(now_, *time);
    if (event.role != NpkitEvent::Role::entry && event.role != NpkitEvent::Role::exit)
      return output_.mark(record, *time);
    const int64_t key = record.reserved() << 8 | event.family;
    const auto same = std::ranges::find(open_, key, &Open::key);
    if (event.role == NpkitEvent::Role::entry) {
      if (same != open_.end() || open_.size() == kMostOpenSlots)
        end(same != open_.end() ? same : open_.begin(), *time, nullptr);
      begin(key, record, *time);
    } else if (same == open_.end()) {
      ++problems_["span_begins_lost"];
    } else {
      end(same, *time, &record);
    }
  }

  void finish() {
    while (!open_.empty()) end(open_.begin(), now_, nullptr);
  }

 private:
  struct Open {
    int64_t key;
    NpkitOutput::Begun begun;
  };

  // The proxy reads a clock that another thread updates, so its times can fall a little.
  void begin(int64_t key, NpkitRecord record, Time time) {
    auto lane = static_cast<size_t>(std::ranges::find_if(lane_ends_, [&](Time end) { return end <= time; }) -
                                    lane_ends_.begin());
    if (lane == 2 * kMostOpenSlots) {
      ++problems_["times_out_of_order"];
      lane = std::ranges::min_element(lane_ends_) - lane_ends_.begin();
      time = lane_ends_[lane];
    }
    lane_ends_.resize(std::max(lane_ends_.size(), lane + 1));
    lane_ends_[lane] = INT64_MAX;
    open_.push_back({key, output_.begin(record, time, static_cast<uint32_t>(lane))});
  }

  void end(std::vector<Open>::iterator open, Time time, const NpkitRecord* exit) {
    if (time < open->begun.time) ++problems_["times_out_of_order"];
    lane_ends_[open->begun.lane] = time = std::max(time, open->begun.time);
    output_.span(open->begun, time, exit);
    open_.erase(open);
  }

  const NpkitRank& rank_;
  NpkitOutput& output_;
  model::Problems& problems_;
  Time now_ = 0;
  std::vector<Open> open_;
  std::vector<Time> lane_ends_;
};

template <class Pairing>
uint64_t pair_records(const Read& read, uint64_t capacity, const NpkitRank& rank, NpkitOutput& output,
                      model::Problems& problems) {
  Pairing pairing(rank, output, problems);
  constexpr size_t kBatch = 4096;
  const auto records = std::make_unique_for_overwrite<NpkitRecord[]>(kBatch);
  uint64_t all = 0;
  uint64_t syncs = 0;
  for (size_t bytes = kBatch * sizeof(NpkitRecord); bytes == kBatch * sizeof(NpkitRecord);) {
    bytes = read(reinterpret_cast<char*>(records.get()), bytes);
    for (const NpkitRecord record : std::span(records.get(), bytes / sizeof(NpkitRecord))) {
      const NpkitEvent& event = (*rank.events)[record.id()];
      if (event.role == NpkitEvent::Role::unknown) {
        ++problems["npkit_ids_unknown"];
      } else {
        pairing.add(record, event);
      }
      syncs += event.role >= NpkitEvent::Role::cpu_sync ? 1 : 0;
    }
    all += bytes / sizeof(NpkitRecord);
    if (bytes % sizeof(NpkitRecord) != 0) ++problems["damaged_records"];
  }
  pairing.finish();
  if (all == capacity) ++problems["npkit_buffers_full"];
  return all - syncs;
}

}  // namespace

std::optional<Time> NpkitBuffer::first_time(const NpkitRank& rank) const {
  std::array<NpkitRecord, 256> records{};
  const size_t count = file.open()(reinterpret_cast<char*>(records.data()), sizeof records) / sizeof(NpkitRecord);
  for (const NpkitRecord record : std::span(records).first(count)) {
    const NpkitEvent::Role role = (*rank.events)[record.id()].role;
    if (is_on_gpu ? role == NpkitEvent::Role::cpu_sync : role != NpkitEvent::Role::unknown)
      return host_time(record.ticks, rank);
  }
  return std::nullopt;
}

uint64_t NpkitBuffer::emit(const NpkitRank& rank, model::Texts& texts, model::Sink& sink,
                           model::Problems& problems) const {
  NpkitOutput output(*this, rank, texts, sink);
  return is_on_gpu ? pair_records<GpuPairing>(file.open(), kGpuCapacity, rank, output, problems)
                   : pair_records<ProxyPairing>(file.open(), kCpuCapacity, rank, output, problems);
}

}  // namespace warptape::readers
