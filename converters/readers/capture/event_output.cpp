#include "readers/capture/event_output.hpp"

#include <algorithm>
#include <cmath>
#include <warptape/device/site.hpp>

namespace warptape::readers {

using detail::Meaning;

std::optional<model::Value> WholeEvent::field(Meaning wanted) const {
  std::optional<model::Value> found;
  payload.for_each_field(site->schema, [&](Meaning meaning, model::Value value) {
    if (meaning == wanted) found = value;
  });
  return found;
}

uint64_t WholeEvent::bytes() const {
  if (!site->has_bytes) return 0;
  constexpr u64 kOnlyUnsignedBytes =
      static_cast<u64>(Meaning::bytes) << 4 | static_cast<u64>(detail::NumberType::uint32);
  if (site->schema == kOnlyUnsignedBytes) return payload.words[0];
  const model::Value value = field(Meaning::bytes).value_or(int64_t{0});
  const int64_t* const count = std::get_if<int64_t>(&value);
  return count != nullptr && *count > 0 ? *count : 0;
}

EventContext::EventContext(Catalog& notes, model::Sink& output, model::Problems& counts)
    : catalog(notes),
      sink(output),
      wall_offset(notes.wall_time(0)),
      reads_args(output.reads_args()),
      problems(counts),
      source_key(notes.texts.intern("source")),
      bandwidth_key(notes.texts.intern("bandwidth_gb_s")),
      blank_arg{source_key, {}},
      run_hash(detail::mix(std::hash<std::string>()(notes.process.job), notes.process.attempt)),
      no_role(notes.texts.intern("")) {
  for (const char* key : {"", "bytes", "peer", "step", "value", "key"}) field_keys.push_back(notes.texts.intern(key));
}

namespace {

model::Channel model_channel(EventContext& context, const Execution& execution, const capture::Channel& channel) {
  const Catalog::Device& device = context.catalog.device(execution.device);
  return {.place = {channel.role != 0 ? context.catalog.sites.find(channel.role).name : context.no_role,
                    execution.number, channel.processor, context.slots.take()},
          .track = execution.tracks->channel_track(Opener(channel, execution.device), channel.ring, execution.lane),
          .start = device.clock.host_time(channel.opened) + context.wall_offset,
          .end = 0,
          .launch_start = execution.start + context.wall_offset,
          .launch_end = execution.end + context.wall_offset,
          .launch_id = execution.id & UINT32_MAX,
          .block = {channel.block_x, channel.block_y, channel.block_z},
          .sms = execution.device != 0 ? device.description.processors : 0,
          .lost_ns = 0,
          .is_partial = execution.shown.is_partial,
          .may_lack_others = execution.shown.may_lack_channels || execution.may_be_several,
          .is_unfinished = execution.ticks.unfinished};
}

int awaited_rank(const WholeEvent& begin) {
  if (!begin.site->is_wait || !begin.site->has_peer) return -1;
  const model::Value value = begin.field(Meaning::peer).value_or(int64_t{-1});
  const int64_t* const rank = std::get_if<int64_t>(&value);
  return rank != nullptr && *rank >= 0 && *rank <= INT32_MAX ? static_cast<int>(*rank) : -1;
}

}  // namespace

EventOutput::EventOutput(EventContext& context, const Execution& execution, const capture::Channel& channel)
    : context_(&context),
      channel_(model_channel(context, execution, channel)),
      category_(execution.launch.kind == capture::LaunchKind::host ? model::Category::host : model::Category::device),
      share_of_kernel_(1 / static_cast<double>(std::max<uint64_t>(execution.channels, 1))),
      is_partial_(execution.shown.is_partial) {
  collective_ = context.catalog.entries.name_of(execution.launch.collective);
  model::Texts& texts = context.catalog.texts;
  const auto add = [&](std::string_view key, u32 number) { place_.push_back({texts.intern(key), int64_t{number}}); };
  if (execution.device != 0) add("sm", channel.processor);
  if (is_partial_) add("partial", 1);
  if (!execution.tracks->is_folded()) return;

  // The track's name does not say who this is.
  if (Opener(channel, execution.device).host_thread) {
    add("thread", channel.block_x);
  } else {
    const u32 warp_size = std::max(context.catalog.device(execution.device).description.warp_size, 1U);
    add("block_x", channel.block_x);
    if (channel.block_y != 0) add("block_y", channel.block_y);
    if (channel.block_z != 0) add("block_z", channel.block_z);
    add("warp", channel.thread / warp_size);
    if (channel.unit == detail::Unit::thread) add("lane", channel.thread % warp_size);
  }
  if (channel.role != 0) place_.push_back({texts.intern("role"), context.catalog.sites.find(channel.role).name});
}

void EventOutput::on_collective(u32 group, u32 sequence) {
  collective_ = context_->catalog.entries.name_of(group, sequence);
}

// A wait that has not ended has had no signal.
std::span<const model::Flow> EventOutput::flows_of(const WholeEvent& begin, SpanEnd how) {
  context_->flows.clear();
  begin.payload.for_each_field(begin.site->schema, [&](Meaning meaning, model::Value value) {
    if (meaning != Meaning::signals && (meaning != Meaning::awaits || how != SpanEnd::recorded)) return;
    const auto* const whole = std::get_if<int64_t>(&value);
    const auto* const large = std::get_if<uint64_t>(&value);
    if (whole == nullptr && large == nullptr) return;
    const u64 token = whole != nullptr ? static_cast<u64>(*whole) : *large;
    context_->flows.push_back(
        {detail::mix(context_->run_hash, token) | u64{1} << 63, meaning == Meaning::awaits, true});
  });
  return context_->flows;
}

// The value is stored in place. Copying an Arg that has just been built stalls the processor, because the copy's wide
// loads must wait for the narrower stores.
template <class T>
[[gnu::always_inline]] inline void EventOutput::add_arg(model::Text key, T value) {
  model::Arg& arg = context_->args.emplace_back(context_->blank_arg);
  arg.key = key;
  arg.value.emplace<T>(value);
}

// A field replaces an earlier one with the same meaning.
void EventOutput::add_fields(const WholeEvent& event) {
  std::vector<model::Arg>& args = context_->args;
  event.payload.for_each_field(event.site->schema, [&](Meaning meaning, auto number) {
    if (meaning >= Meaning::signals) return;
    const model::Text key = context_->field_keys[static_cast<size_t>(meaning)];
    if (const auto earlier = std::ranges::find(args, key, &model::Arg::key); earlier != args.end()) args.erase(earlier);
    add_arg(key, number);
  });
}

void EventOutput::add_origin(const WholeEvent& event) {
  for (const model::Arg& arg : place_) context_->args.push_back(arg);
  add_arg(context_->source_key, event.site->source);
}

void EventOutput::span(u32 lane, const WholeEvent& begin, int64_t end, SpanEnd how, const Surroundings& around) {
  if (how == SpanEnd::lost) ++context_->problems[model::Problem::span_ends_lost];
  if (how == SpanEnd::doubtful) ++context_->problems[model::Problem::pairs_in_doubt];
  const WholeEvent& sized =
      around.end_event != nullptr && around.end_event->site->has_bytes ? *around.end_event : begin;
  const uint64_t bytes = how == SpanEnd::recorded ? sized.bytes() : 0;
  std::span<const model::Arg> args;
  std::span<const model::Flow> flows;
  if (context_->reads_args) {
    add_span_args(begin, end - begin.time, bytes, how, around.end_event);
    args = context_->args;
    if (begin.site->has_flows) flows = flows_of(begin, how);
  }
  // With a member left out, GCC first clears the whole, which takes as long as all the rest.
  context_->sink.span({.row = {channel_.track, lane},
                       .category = category_,
                       .name = begin.site->name,
                       .start = begin.time + context_->wall_offset,
                       .end = end + context_->wall_offset,
                       .unfinished = how >= SpanEnd::never,
                       .args = args,
                       .flows = flows,
                       .parent_follows = around.parent_follows,
                       .inside = around.inside,
                       .bytes = bytes,
                       .bus_bytes = 0,
                       .is_measured = true,
                       .is_partial = is_partial_,
                       .is_wait = begin.site->is_wait,
                       .collective = category_ == model::Category::device ? begin.collective : nullptr,
                       .share_of_collective = share_of_kernel_,
                       .place = kernel_place(),
                       .awaited_rank = awaited_rank(begin),
                       .work = model::GpuWork::none});
}

void EventOutput::total(const WholeEvent& event, const Sums& sums, bool is_doubtful) {
  std::vector<model::Arg>& args = context_->args;
  args.clear();
  if (context_->reads_args) {
    model::Texts& texts = context_->catalog.texts;
    sums.add_args(args, texts);
    if (is_doubtful && !is_partial_) add_arg(texts.intern("partial"), int64_t{1});
    add_origin(event);
  }
  channel_.is_partial |= is_doubtful;
  const model::Time time = event.time + context_->wall_offset;
  context_->sink.total({{.row = {channel_.track, 0},
                         .category = category_,
                         .name = event.site->name,
                         .start = time,
                         .end = time,
                         .args = args,
                         .inside = {.children_ns = sums.children_ns},
                         .bytes = sums.bytes,
                         .is_partial = is_partial_ || is_doubtful,
                         .is_wait = event.site->is_wait,
                         .collective = category_ == model::Category::device ? event.collective : nullptr,
                         .share_of_collective = share_of_kernel_,
                         .place = kernel_place()},
                        sums.count,
                        sums.ns,
                        event.site->is_wait && event.site->has_peer});
}

void EventOutput::end_channel(int64_t time, int64_t lost_ns, bool is_whole) {
  channel_.lost_ns = lost_ns;
  channel_.end = std::max(channel_.start, time + context_->wall_offset);
  channel_.is_partial |= !is_whole;
  if (category_ == model::Category::device) context_->sink.channel(channel_);
  context_->slots.release(channel_.place.slot);
}

void EventOutput::add_span_args(const WholeEvent& begin, int64_t ns, uint64_t bytes, SpanEnd how,
                                const WholeEvent* end_event) {
  std::vector<model::Arg>& args = context_->args;
  args.clear();
  add_fields(begin);
  if (end_event != nullptr) add_fields(*end_event);
  if (bytes != 0 && ns > 0) add_arg(context_->bandwidth_key, model::bandwidth(bytes, ns));
  if (how == SpanEnd::lost || how == SpanEnd::doubtful) {
    model::Texts& texts = context_->catalog.texts;
    args.push_back({texts.intern("end"), texts.intern(how == SpanEnd::lost ? "lost" : "doubtful")});
  }
  add_origin(begin);
}

void EventOutput::mark(const WholeEvent& event) {
  context_->args.clear();
  if (context_->reads_args) {
    add_fields(event);
    add_origin(event);
  }
  context_->sink.mark(
      {{channel_.track, 0}, category_, event.site->name, event.time + context_->wall_offset, context_->args});
}

void EventOutput::counter(const WholeEvent& event) {
  // A site with no name has no schema either. Its word is still worth showing.
  const model::Value value = event.field(Meaning::value).value_or(int64_t{event.payload.words[0]});
  context_->sink.counter(channel_.track, event.site->name, event.time + context_->wall_offset, value);
}

void EventOutput::still_open(int64_t time, size_t spans, bool has_lost) {
  model::Texts& texts = context_->catalog.texts;
  context_->args = place_;
  std::ranges::copy(context_->catalog.still_open_args(spans, has_lost), std::back_inserter(context_->args));
  context_->sink.mark(
      {{channel_.track, 0}, category_, texts.intern(model::kStillOpen), time + context_->wall_offset, context_->args});
}

void EventOutput::loss(int64_t time, u64 records) {
  model::Texts& texts = context_->catalog.texts;
  context_->args = place_;
  context_->args.push_back({texts.intern("records"), uint64_t{records}});
  context_->sink.mark({{channel_.track, 0},
                       category_,
                       texts.intern(model::kRecordsLost),
                       time + context_->wall_offset,
                       context_->args});
}

}  // namespace warptape::readers
