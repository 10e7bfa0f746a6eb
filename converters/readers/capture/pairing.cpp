#include "readers/capture/pairing.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace warptape::readers {
namespace {

using detail::Control;
using detail::Kind;

/// For scopes and for pairs, in one channel. Past it, a new scope is left out, and the oldest pair is left unfinished.
constexpr size_t kMaxOpen = 1024;

model::Problem problem_of(SiteInfo::Error error) {
  switch (error) {
    case SiteInfo::Error::collision: return model::Problem::events_with_colliding_names;
    case SiteInfo::Error::outside_table: return model::Problem::picks_outside_table;
    default: return model::Problem::events_without_names;
  }
}

}  // namespace

Pairing::Pairing(EventContext& context, const Execution& execution, const capture::Channel& channel)
    : context_(&context),
      device_(&context.catalog.device(execution.device)),
      channel_(channel),
      output_(context, execution, channel),
      now_(device_->clock.host_time(channel.opened)),
      is_summed_(execution.is_summed && channel.sample > detail::kLastSample) {}

void Pairing::add(const capture::Run& run, std::span<const capture::Event> events) {
  if (run.first != next_record_) lean_ ? lean_->lose(run.first - next_record_) : lose(run.first - next_record_);
  next_record_ = run.first + run.count;
  const LeanTimes::Use use = lean_user();
  for (const capture::Event& event : events) {
    if (!lean_ && capture::is_lean(event.site)) lean_.emplace(context_->lean, *device_, context_->problems, now_);
    if (lean_) {
      lean_->add(event, use);
      if (capture::is_lean(event.site) && (event.time & detail::kLeanAtOpen) != 0)
        lean_->add_time(channel_.opened, use);
      continue;
    }
    if (capture::has_time(event.site) && !clock_.holds(event.time)) clock_ = device_->clock.piece_at(event.time);
    take(event, clock_.host_time(event.time));
  }
  if (run.dropped != 0) lose(run.dropped);
  if (run.closed == 0) return;
  if (lean_) lean_->add_time(run.closed, use);
  finish_lean();
  settle_pending(true);
  now_ = std::max(now_, device_->clock.host_time(run.closed));
  context_->problems[model::Problem::scopes_outliving_channel] += scopes_.size();
  end_all(SpanEnd::never);
  end_channel(true);
}

LeanTimes::Use Pairing::lean_user() {
  return [this](const capture::Event& event, u64 lost, int64_t time) { lost != 0 ? lose(lost) : take(event, time); };
}

void Pairing::finish_lean() {
  if (lean_) lean_->finish(lean_user());
}

void Pairing::end_unseen() {
  finish_lean();
  end_lost();
  end_channel(false);
}

void Pairing::end_lost() {
  settle_pending(false);
  end_all(SpanEnd::lost);
}

void Pairing::end_open() {
  // What it has dropped since, it tells only when it closes.
  if (channel_.room != 0 && next_record_ == channel_.room) {
    ++context_->problems[model::Problem::channels_full];
    end_unseen();
    return;
  }
  finish_lean();
  settle_pending(true);
  now_ = std::max(now_, device_->read_until);
  const size_t spans = scopes_.size() + pairs_.size();
  end_all(SpanEnd::never);
  output_.still_open(now_, spans, has_lost_);
  end_channel(false);
}

void Pairing::lose(u64 records) {
  has_lost_ = true;
  if (!lost_since_) lost_since_ = now_;
  end_lost();
  output_.loss(now_, records);
}

void Pairing::end_loss() { lost_ns_ += now_ - std::exchange(lost_since_, std::nullopt).value_or(now_); }

void Pairing::end_channel(bool is_whole) {
  end_loss();
  output_.end_channel(now_, lost_ns_, is_whole);
}

void Pairing::take(const capture::Event& event, int64_t time) {
  if (detail::is_control(event.site, Control::continuation)) {
    if (pending_) pending_->payload.extend(event, pending_words_);
    return;
  }
  if (pending_) settle_pending(true);
  now_ = std::max(now_, time);
  if (lost_since_) end_loss();
  const Kind kind = detail::kind_of(event.site);
  if (kind != Kind::scope_begin && kind != Kind::scope_end && !scopes_.empty()) ++scopes_.back().inside.events;
  if (kind == Kind::scope_end) {
    end_scope();
  } else if (kind < Kind::control) {
    const WholeEvent first{&context_->catalog.sites.find(detail::id_of(event.site)),
                           kind,
                           now_,
                           {{event.payload}, 1},
                           output_.collective()};
    if (first.site->words <= 1) return handle(first);
    pending_ = first;
    pending_words_ = first.site->words;
  } else if (detail::is_control(event.site, Control::collective)) {
    output_.on_collective(detail::data_of(event.site), event.payload);
  } else if (event.site == detail::extended_word(detail::Extension::open_totals)) {
    context_->problems[model::Problem::scopes_outliving_channel] += event.payload;
  } else if (detail::is_extension(event.site, detail::Extension::total)) {
    pending_ = {
        &context_->catalog.sites.find(event.payload & detail::kSiteIdMask), kind, now_, {}, output_.collective()};
    pending_words_ = TotalRecord::words_after(event.site);
    total_ticks_ = event.time;
  } else if (event.site != detail::extended_word(detail::Extension::anchor)) {
    ++context_->problems[model::Problem::unknown_records];
  }
}

// A writer leaves out continuations that hold only zero high words. So if none was lost, the rest is zero.
void Pairing::settle_pending(bool whole) {
  if (!pending_) return;
  Payload& payload = pending_->payload;
  if (pending_->kind == Kind::control) {
    if (payload.known == pending_words_ && !is_summed_) add_total(*pending_);
    return pending_.reset();
  }
  if (whole && payload.known >= Payload::field_count(pending_->site->schema)) payload.known = pending_->site->words;
  handle(*pending_);
  pending_.reset();
}

// The sums have 32 bits, and none can exceed the channel's age.
void Pairing::add_total(const WholeEvent& event) {
  if (event.site->error != SiteInfo::Error::none) ++context_->problems[problem_of(event.site->error)];
  const TotalRecord total(event.payload);
  const u64 age = total_ticks_ - channel_.opened;
  const double tick_ns =
      age == 0 ? 0
               : static_cast<double>(std::max<int64_t>(event.time - device_->clock.host_time(channel_.opened), 0)) /
                     static_cast<double>(age);
  const auto ns_of = [&](u32 ticks) { return std::llround(static_cast<double>(std::min<u64>(ticks, age)) * tick_ns); };
  const bool is_doubtful = age > UINT32_MAX;
  if (is_doubtful) ++context_->problems[model::Problem::totals_in_doubt];
  output_.total(event, {total.count, ns_of(total.ticks), ns_of(std::min(total.ticks, total.inner_ticks)), total.bytes},
                is_doubtful);
}

void Pairing::handle(const WholeEvent& event) {
  if (event.site->error != SiteInfo::Error::none) ++context_->problems[problem_of(event.site->error)];
  switch (event.kind) {
    case Kind::scope_begin:
      if (scopes_.size() == kMaxOpen) {
        ++scopes_left_out_;
        ++context_->problems[model::Problem::too_many_open_spans];
      } else {
        scopes_.push_back({event, {}});
      }
      break;
    case Kind::pair_begin: begin_pair(event); break;
    case Kind::pair_end: end_pair(event); break;
    case Kind::counter: output_.counter(event); break;
    default: output_.mark(event);
  }
}

void Pairing::end_scope() {
  if (scopes_left_out_ != 0) {
    --scopes_left_out_;
  } else if (scopes_.empty()) {
    ++context_->problems[model::Problem::span_begins_lost];
  } else {
    pop_scope(SpanEnd::recorded);
  }
}

void Pairing::pop_scope(SpanEnd how) {
  const OpenScope& scope = scopes_.back();
  OpenScope* const outer = scopes_.size() > 1 ? &scopes_[scopes_.size() - 2] : nullptr;
  output_.span(0, scope.begin, now_, how, {scope.inside, outer != nullptr && outer->begin.time == scope.begin.time});
  if (outer != nullptr) outer->inside.add_child(now_ - scope.begin.time, scope.inside);
  scopes_.pop_back();
}

// Lane 0 is for scopes, which a pair need not nest with.
void Pairing::begin_pair(const WholeEvent& event) {
  if (pairs_.size() == kMaxOpen) {
    output_.span(pairs_.front().lane + 1, pairs_.front().begin, now_, SpanEnd::never);
    pair_lanes_.release(pairs_.front().lane);
    pairs_.erase(pairs_.begin());
    ++context_->problems[model::Problem::too_many_open_spans];
  }
  pairs_.push_back({event, event.field(detail::Meaning::key), pair_lanes_.take()});
}

void Pairing::end_pair(const WholeEvent& event) {
  const std::optional<model::Value> key = event.field(detail::Meaning::key);
  const auto pair = std::ranges::find_if(
      pairs_, [&](const OpenPair& open) { return open.begin.site->name == event.site->name && open.key == key; });
  if (pair == pairs_.end()) {
    ++context_->problems[model::Problem::span_begins_lost];
    return;
  }
  // With no key, the end of a begin that was lost takes the next one, and so on for good.
  output_.span(pair->lane + 1, pair->begin, event.time, has_lost_ && !key ? SpanEnd::doubtful : SpanEnd::recorded,
               {.end_event = &event});
  pair_lanes_.release(pair->lane);
  pairs_.erase(pair);
}

void Pairing::end_all(SpanEnd how) {
  scopes_left_out_ = 0;
  while (!scopes_.empty()) pop_scope(how);
  for (const OpenPair& pair : std::exchange(pairs_, {})) output_.span(pair.lane + 1, pair.begin, now_, how);
  pair_lanes_ = {};
}

}  // namespace warptape::readers
