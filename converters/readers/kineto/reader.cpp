#include "readers/kineto/reader.hpp"

#include <algorithm>
#include <set>

#include "readers/gpu_work.hpp"
#include "readers/json/document.hpp"
#include "readers/kineto/nccl_kernels.hpp"
#include "readers/kineto/threads.hpp"

namespace warptape::readers {
namespace {

using model::Category;

Category category_of(std::string_view word) {
  for (const Category own : {Category::device, Category::collective, Category::kernel, Category::proxy}) {
    if (word == name_of(own)) return own;
  }
  if (word == "gpu_user_annotation") return Category::device;
  return word == "Kernel" || word == "Memcpy" || word == "Memset" || word.starts_with("gpu_") ? Category::kernel
                                                                                              : Category::host;
}

struct Fields {
  explicit Fields(Json event) {
    constexpr std::array<std::string_view, 9> kKeys = {"ph", "cat", "name", "pid", "tid", "ts", "dur", "args", "id"};
    std::array<Json, kKeys.size()> values;
    event.pick(kKeys, values);
    std::tie(phase, category, name, process, thread, time, length, args, id) = std::tuple_cat(values);
  }

  Json phase, category, name, process, thread, time, length, args, id;
};

/// One pass over a file. Times are relative to its base until finish().
class KinetoPass {
 public:
  explicit KinetoPass(HeldFile& found) : found_(found), texts_(found.texts), event_{.name = texts_.intern("")} {}

  void read(const InputFile& file) {
    bool has_list = false;
    Document document({"traceEvents", ""}, [&](std::string_view /*list*/, Json event) {
      has_list = true;
      add(event);
    });
    document.read_json(file.open(), Document::BrokenItems::skip);
    found_.damage = document.damage();
    if (found_.damage.empty() && !has_list && !document.root()["traceEvents"])
      throw std::runtime_error("it has no traceEvents; export it again");
    damaged() += document.root()["traceEvents"].items().size() + document.skipped_items();
    // Other numbers in a trace's name are times and process ids.
    finish(document.root(), rank_after_word(file.path));
  }

 private:
  uint64_t& damaged() { return found_.problems[model::Problem::damaged_records]; }

  void add(Json json) {
    const Fields event(json);
    const char phase = event.phase.view().size() == 1 ? event.phase.view()[0] : '?';
    if (phase == 'M') return threads_.add_metadata(json);
    const int64_t time = event.time.integer().value_or(INT64_MIN);
    const int64_t length = phase == 'X' ? event.length.integer().value_or(-1) : 0;
    const bool is_event = event.name.is_text() && (phase == 'X' || phase == 'B' || phase == 'i' || phase == 'I');
    const bool is_known = is_event || phase == 's' || phase == 'f' || phase == 'C' || phase == 'E';
    if (!is_known || time < -model::kEndOfTime / 2 || length < 0 || time > model::kEndOfTime - length) {
      ++damaged();
    } else if (phase == 's' || phase == 'f') {
      add_flow(event, time, phase == 'f');
    } else if (phase == 'C') {
      add_counters(event, time);
    } else if (phase == 'E') {
      end_span(event, time);
    } else {
      add_event(event, phase, time, time + length);
    }
  }

  void add_flow(const Fields& event, model::Time time, bool arrives) {
    if (!found_.trace.keeps_events()) return;
    const TraceThreads::Thread& thread = threads_.of(event.process, event.thread);
    // The ids of the flows to collectives are the odd ones.
    const uint64_t id =
        flow_ids_.try_emplace(event.id.hash(event.category.hash(thread.part)), 2 * flow_ids_.size() + 2).first->second;
    found_.trace.add(HeldTrace::LooseFlow{thread.track, time, {id, arrives}});
  }

  void add_counters(const Fields& event, model::Time time) {
    for (const auto& [key, value] : event.args.members()) {
      const std::string name = event.name.text() + (key == "value" ? "" : " " + std::string(key));
      if (!value.real()) continue;
      found_.trace.add({.kind = HeldTrace::Kind::counter,
                        .category = Category::host,
                        .track = threads_.of(event.process, event.thread).track,
                        .name = texts_.intern(name),
                        .start = time,
                        .end = time,
                        .args = {{texts_.intern(key), value_of(value)}}});
    }
  }

  model::Value value_of(Json value) {
    if (const auto whole = value.integer()) return *whole;
    if (const auto real = value.real()) return *real;
    return value.is_text() ? texts_.intern(value.view()) : texts_.intern(value.text());
  }

  void add_event(const Fields& event, char phase, model::Time start, model::Time end) {
    constexpr size_t kMaxHeldBack = 1 << 12;
    const std::string_view word = event.category.view();
    TraceThreads::Thread& thread = threads_.of(event.process, event.thread, word == "gpu_user_annotation");
    event_.category = category_of(word);
    event_.is_transfer = word == "gpu_memcpy" || word == "gpu_memset";
    thread.is_on_gpu |= event_.category != Category::host;
    thread.has_kernels |= word == "kernel" || word == "Kernel";
    if (found_.summary.pid == 0 && (word == "cpu_op" || word == "cuda_runtime"))
      found_.summary.pid = static_cast<int>(event.process.integer().value_or(0));
    if (word == "cpu_op") note_operator(event.args["External id"].integer().value_or(0));
    // The profiler's own span says when it ran, and is no work.
    const bool is_span = phase == 'B' || (phase == 'X' && word != "Trace");
    event_.kind = event.args["unfinished"].is_true() ? HeldTrace::Kind::unfinished_span : HeldTrace::Kind::span;
    if (!is_span) event_.kind = HeldTrace::Kind::mark;
    event_.is_partial = event.args["partial"].integer() == 1;
    event_.track = thread.track;
    event_.name = texts_.intern(event.name.view());
    event_.start = start;
    event_.end = is_span ? end : start;
    event_.bytes = static_cast<uint64_t>(std::max<int64_t>(event.args["bytes"].integer().value_or(0), 0));
    set_args(event.args, word);
    event_.flows.clear();
    if (phase == 'B' && thread.begun.size() < kMaxHeldBack) return thread.begun.push_back(event_);
    if (start != 0) link_to_collective(event.args, thread.part);
    if (start == 0 && at_zero_.size() < kMaxHeldBack) {
      at_zero_.push_back(event_);
    } else {
      found_.trace.add(event_);
    }
  }

  void note_operator(int64_t id) {
    if (id <= 0) return;
    model::Summary& summary = found_.summary;
    summary.first_operator = summary.first_operator == 0 ? id : std::min(summary.first_operator, id);
    summary.last_operator = std::max(summary.last_operator, id);
  }

  void set_args(Json args, std::string_view word) {
    event_.args.clear();
    if (!found_.keeps_args) return;
    for (const auto& [key, value] : args.members()) {
      if (key != "unfinished") event_.args.push_back({texts_.intern(key), value_of(value)});
    }
    if (!word.empty() && word != name_of(event_.category))
      event_.args.push_back({texts_.intern("kind"), texts_.intern(word)});
  }

  void link_to_collective(Json args, uint32_t part) {
    const int64_t correlation = args["correlation"].integer().value_or(-1);
    if (correlation < 0) return;
    if (found_.log != nullptr && event_.category == Category::host) nccl_.add_launch({part, correlation}, event_.start);
    if (event_.category != Category::kernel || !is_nccl_kernel(event_.name.string())) return;
    event_.flows.push_back({2 * collectives_++ + 1, true});
    if (found_.log != nullptr) nccl_.add(event_, args, {part, correlation}, found_);
  }

  void end_span(const Fields& event, model::Time time) {
    std::vector<HeldTrace::Event>& begun = threads_.of(event.process, event.thread).begun;
    if (begun.empty() || time < begun.back().start) return static_cast<void>(++damaged());
    begun.back().end = time;
    found_.trace.add(begun.back());
    begun.pop_back();
  }

  // A profiler gives the time zero to an event whose time it has lost. But zero is also where some traces begin.
  void add_held_back(bool is_own) {
    constexpr model::Time kMinGapNs = 60'000'000'000;
    HeldTrace& trace = found_.trace;
    const model::Time first = trace.first_start();
    const model::Time last = trace.last_end();
    const bool is_far = !is_own && trace.size() != 0 && first > kMinGapNs && first / 100 > last - first;
    for (const HeldTrace::Event& event : at_zero_) is_far ? static_cast<void>(++damaged()) : trace.add(event);
    for (TraceThreads::Thread& thread : threads_.all()) {
      for (HeldTrace::Event& event : thread.begun) {
        event.kind = HeldTrace::Kind::unfinished_span;
        event.end = std::max(event.start, last);
        trace.add(event);
      }
    }
  }

  void finish(Json root, int named_rank) {
    const bool is_own = static_cast<bool>(root["warptape"]);
    add_held_back(is_own);
    model::Summary& summary = found_.summary;
    found_.trace.time_base = valid_time(root["baseTimeNanoseconds"].integer()).value_or(0);
    summary.start = found_.trace.start();
    summary.finish = found_.trace.end();
    summary.kind = is_own ? model::SourceKind::own_trace : model::SourceKind::profile;
    summary.format = is_own ? "Warptape trace" : "Kineto";
    summary.host = root["host_name"].text();
    summary.fingerprint = found_.trace.size();
    // Some files give their base last, so one that is cut short has none.
    constexpr model::Time kYear2000 = 946'684'800'000'000'000;
    summary.knows_date = summary.start == 0 || summary.start > kYear2000;
    const auto rank = static_cast<int>(
        std::clamp<int64_t>(root["distributedInfo"]["rank"].integer().value_or(named_rank), -1, INT32_MAX));
    found_.trace.tracks = threads_.tracks(rank, is_own);
    std::set<int> ranks;
    for (const HeldTrace::Track& track : found_.trace.tracks) ranks.insert(track.rank);
    summary.ranks = {ranks.lower_bound(0), ranks.end()};
    // Our own trace already has a span for each collective.
    if (!is_own) std::move(nccl_).fill_log(threads_.ranks_of_parts(rank), found_);
  }

  HeldFile& found_;
  model::Texts& texts_;
  HeldTrace::Event event_;  ///< That is being read. It is a member, so that its lists keep their memory.
  TraceThreads threads_;
  NcclKernels nccl_;
  std::vector<HeldTrace::Event> at_zero_;
  std::unordered_map<uint64_t, uint64_t> flow_ids_;  ///< By the hash of the part, the category and the id.
  uint64_t collectives_ = 0;
};

}  // namespace

bool looks_like_kineto(std::string_view start) {
  const auto has = [&](const char* key) { return has_json_key(start, key); };
  return first_json_letter(start) == '[' ? has("ph") && has("pid")
                                         : has("traceEvents") || has("deviceProperties") || has("distributedInfo");
}

bool looks_like_own_trace(std::string_view start) { return has_json_key(start.substr(0, 32), "warptape"); }

std::unique_ptr<model::Source> open_kineto(const InputFile& file, const Context& context) {
  return std::make_unique<HeldSource>(file, context,
                                      [](const InputFile& input, HeldFile& found) { KinetoPass(found).read(input); });
}

}  // namespace warptape::readers
