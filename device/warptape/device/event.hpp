// What the macros expand to.
#pragma once

#include <warptape/device/channel.hpp>
#include <warptape/device/fields.hpp>
#include <warptape/device/site.hpp>

namespace warptape::detail {

template <class ChannelReference, class EventArguments, u32 kCategories>
struct Compiled;
template <class AnyChannel, class EventArguments, u32 kCategories>
struct Compiled<AnyChannel&, EventArguments, kCategories> {
  static constexpr bool kValue = AnyChannel::kEnabled && (kCategories >> EventArguments::shape().category & 1) != 0;
};

template <u32 kWord, Mode kMode, class... Parts>
WARPTAPE_INLINE void write_continuations(BasicChannel<kMode>& channel, const Arguments<Parts...>& all) {
  constexpr Shape kShape = Arguments<Parts...>::shape();
  if constexpr (kWord < kShape.fields + kShape.wide_fields) {
    u32 rest = 0;
    for (u32 word = kWord; word < kShape.fields + kShape.wide_fields; ++word) rest |= all.words[word];
    if (kWord < kShape.fields || rest != 0) {
      channel.write_continuation(all.words[kWord], all.words[kWord + 1]);
      write_continuations<kWord + 2>(channel, all);
    }
  }
}

template <Kind kKind, class Literals, class EventArguments>
WARPTAPE_INLINE constexpr void check_arguments() {
  constexpr Shape kShape = EventArguments::shape();
  static_assert(kShape.picks == (Literals::get().names > 1), "a table of names and warptape::pick go together");
  static_assert(is_begin(kKind) || kShape.meanings >> static_cast<u32>(Meaning::signals) == 0,
                "signals and awaits go on a scope, a wait or a begin");
  static_assert(is_begin(kKind) || kShape.site_flags == 0, "warptape::waiting goes on a scope or a begin");
}

/// An index outside the table of names is recorded as the id that follows the table's last name.
template <class Literals>
WARPTAPE_INLINE u32 picked_name(u32 pick) {
  constexpr u32 kNames = Literals::get().names;
  return pick < kNames ? pick : kNames;
}

template <Kind kKind, bool kCompiled, Mode kMode, class Literals, class... Parts>
WARPTAPE_INLINE void write_event(BasicChannel<kMode>& channel, Literals /*literals*/, const Arguments<Parts...>& all) {
  check_arguments<kKind, Literals, Arguments<Parts...>>();
  if constexpr (kCompiled) {
    constexpr Shape kShape = Arguments<Parts...>::shape();
    constexpr bool kHasFields = kMode != Mode::lean || kKind != Kind::scope_begin;
    const u32 id = site_of<Literals, (kHasFields ? kShape.schema : 0) | kShape.site_flags>();
    channel.template write<kKind>(site_word(id + picked_name<Literals>(all.pick), kKind), all.words[0]);
    if constexpr (kHasFields) write_continuations<1>(channel, all);
  }
}

template <bool kCompiled, Mode kMode>
class Scope {
 public:
  WARPTAPE_INLINE explicit Scope(BasicChannel<kMode>& channel) : channel_(channel) {}
  Scope(const Scope&) = delete;
  Scope(Scope&&) = delete;
  Scope& operator=(const Scope&) = delete;
  Scope& operator=(Scope&&) = delete;
  WARPTAPE_INLINE ~Scope() {
    if constexpr (kCompiled) channel_.write_scope_end();
  }

  WARPTAPE_INLINE void show_if_long() {}

 private:
  BasicChannel<kMode>& channel_;
};

/// A scope in totals mode.
template <class Literals, class EventArguments>
class SummedScope {
 public:
  WARPTAPE_INLINE SummedScope(BasicChannel<Mode::totals>& channel, const EventArguments& all)
      : channel_(channel), all_(all), covered_(channel.begin_total()), start_(platform::low_now()) {
    check_arguments<Kind::scope_begin, Literals, EventArguments>();
  }
  SummedScope(const SummedScope&) = delete;
  SummedScope(SummedScope&&) = delete;
  SummedScope& operator=(const SummedScope&) = delete;
  SummedScope& operator=(SummedScope&&) = delete;
  WARPTAPE_INLINE ~SummedScope() {
    const u32 ticks = platform::low_now() - start_;
    const u32 inner_ticks = channel_.end_total(covered_, ticks);
    if (is_shown_) channel_.write_scope_end();
    if (!is_shown_ || channel_.keeps_only_sums()) add<0>({1, ticks, inner_ticks, all_.byte_count(), 0});
  }

  /// For a spin, which has time to spare. One that lasts long becomes an ordinary span, so that a dump shows it.
  WARPTAPE_INLINE void show_if_long() {
    constexpr u32 kLongTicks = 1 << 20;
    const u32 age = platform::low_now() - start_;
    if (is_shown_ || age < kLongTicks) return;
    is_shown_ = true;
    channel_.write_late_begin(age, site_word(id() + picked_name<Literals>(all_.pick), Kind::scope_begin),
                              all_.words[0]);
    write_continuations<1>(channel_, all_);
  }

 private:
  WARPTAPE_INLINE static u32 id() {
    return site_of<Literals, EventArguments::shape().schema | EventArguments::shape().site_flags>();
  }

  template <u32 kName>
  WARPTAPE_INLINE void add(SiteTotal own) {
    own.id = id() + kName;
    if (picked_name<Literals>(all_.pick) == kName)
      channel_.template add_total<total_slot(Literals::counter(), kName)>(own);
    if constexpr (EventArguments::shape().picks && kName < Literals::get().names) add<kName + 1>(own);
  }

  BasicChannel<Mode::totals>& channel_;
  EventArguments all_;
  u32 covered_;
  u32 start_;
  bool is_shown_ = false;
};

template <Kind kKind, bool kCompiled, Mode kMode, class Literals, class EventArguments>
WARPTAPE_INLINE auto open_scope(BasicChannel<kMode>& channel, Literals literals, const EventArguments& all) {
  if constexpr (kCompiled && kMode == Mode::totals) {
    return SummedScope<Literals, EventArguments>(channel, all);
  } else {
    write_event<kKind, kCompiled>(channel, literals, all);
    return Scope<kCompiled, kMode>(channel);
  }
}

template <bool kCompiled, Mode kMode, class Literals, class EventArguments>
struct Wait {
  BasicChannel<kMode>& channel;
  EventArguments own;

  // All lanes stay in one loop. A lane that left a loop of its own could be held at the loop's exit until the others
  // were done, and so could not record the end of its scope.
  template <class Holds>
  WARPTAPE_INLINE void until(const Holds& holds) const {
    bool waits = !holds();
    for (u32 lane = platform::first_lane_with(waits); lane != platform::kNoLane;) {
      EventArguments theirs = own;
      if constexpr (kCompiled) {
        constexpr Shape kShape = EventArguments::shape();
        for (u32 word = 0; word != kShape.fields + kShape.wide_fields; ++word)
          theirs.words[word] = platform::word_of_lane(own.words[word], lane);
        if (kShape.picks) theirs.pick = platform::word_of_lane(own.pick, lane);
      }
      auto scope = open_scope<Kind::scope_begin, kCompiled>(channel, Literals{}, theirs);
      for (const u32 shown = lane; lane == shown; lane = platform::first_lane_with(waits)) {
        platform::pause();
        scope.show_if_long();
        waits = waits && !holds();
      }
    }
  }
};

template <Kind kKind, bool kCompiled, Mode kMode, class Literals, class EventArguments>
WARPTAPE_INLINE auto make_wait(BasicChannel<kMode>& channel, Literals /*literals*/, const EventArguments& all) {
  return Wait<kCompiled, kMode, Literals, EventArguments>{channel, all};
}

template <bool kCompiled, class Literals>
WARPTAPE_INLINE Role role(Literals /*literals*/) {
  if constexpr (kCompiled) {
    return {site_word(site_of<Literals, 0>(), Kind::mark)};
  } else {
    return {};
  }
}

}  // namespace warptape::detail
