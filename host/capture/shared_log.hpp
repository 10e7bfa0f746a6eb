// The newest records of some kind, in memory that holds no pointer. Any thread may append, and a reader never waits,
// so it can be read beside a stuck thread, from another process, or after its writer has died.
//
// Invariant: only the thread that set a bit of a slot's stamp writes to the slot. A record is whole if, after it was
// copied, the stamp still has its id and the ring of words has not come round to it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "capture/chunk.hpp"

namespace warptape::capture {

/// The part of a record that may change after it is appended. Each word changes whole.
struct Status {
  u64 started = 0;
  u64 completed = 0;
  u64 duration_ns = 0;
  u64 deadline = 0;
  u64 flags = 0;
};

class SharedLog {
 public:
  /// Both are powers of two.
  struct Capacity {
    u64 records;
    u64 words;

    [[nodiscard]] constexpr size_t bytes() const { return sizeof(Head) + records * sizeof(Slot) + words * sizeof(u64); }
  };

  class Writer {
   public:
    static constexpr u64 words_for(std::string_view text) { return 1 + (text.size() + 7) / 8; }

    Writer(u64* ring, u64 mask, u64 position) : ring_(ring), mask_(mask), position_(position) {}

    void put(u64 word) { __atomic_store_n(&ring_[position_++ & mask_], word, __ATOMIC_RELEASE); }
    void put_text(std::string_view text) {
      put(text.size());
      for (size_t done = 0; done < text.size(); done += 8) {
        u64 word = 0;
        for (size_t index = std::min(done + 8, text.size()); index-- > done;)
          word = word << 8 | static_cast<unsigned char>(text[index]);
        put(word);
      }
    }
    /// For a struct of whole words.
    template <class Plain>
    void put_plain(const Plain& plain) {
      u64 words[sizeof plain / sizeof(u64)];
      static_assert(sizeof words == sizeof plain);
      std::memcpy(words, &plain, sizeof plain);
      for (const u64 word : words) put(word);
    }

   private:
    u64* ring_;
    u64 mask_;
    u64 position_;
  };

  /// A copy of a record. Taking more than it has throws FormatError.
  struct Copy {
    u64 id = 0;
    Status status;
    std::vector<u64> words;
    size_t taken = 0;

    u64 take() { return take_plain<u64>(); }
    std::string take_text();
    template <class Plain>
    Plain take_plain() {
      Plain plain;
      std::memcpy(static_cast<void*>(&plain), take_bytes(sizeof plain), sizeof plain);
      return plain;
    }

   private:
    const char* take_bytes(u64 size);
  };

  /// `memory` was zeroed before its first use.
  SharedLog(std::byte* memory, Capacity capacity);

  /// `fill(writer)` puts exactly `size` words. Returns the record's id, from 1. Zero: it is too large, or a thread that
  /// has stopped holds its slot.
  template <class Fill>
  u64 append(u64 size, const Status& status, const Fill& fill) {
    if (size > most_words()) return 0;
    const u64 id = __atomic_add_fetch(&head_->last_id, 1, __ATOMIC_RELAXED);
    Slot& slot = slot_of(id);
    if (!claim(slot, id, kWriting)) return 0;
    const u64 position = __atomic_fetch_add(&head_->words, size, __ATOMIC_ACQ_REL);
    Writer writer(ring_, capacity_.words - 1, position);
    fill(writer);
    __atomic_store_n(&slot.position, position, __ATOMIC_RELEASE);
    __atomic_store_n(&slot.size, size, __ATOMIC_RELEASE);
    publish(slot, id, status);
    return id;
  }

  /// Calls `change(status)`, unless the record has been overwritten.
  template <class Change>
  void update(u64 id, const Change& change) {
    Slot& slot = slot_of(id);
    if (id == 0 || !claim(slot, id, kUpdating)) return;
    Status status = status_of(slot);
    change(status);
    publish(slot, id, status);
  }

  /// Each gives nothing for a record that has been overwritten, or is still being appended.
  [[nodiscard]] std::optional<Status> status(u64 id) const;
  [[nodiscard]] std::optional<Copy> read(u64 id) const;
  /// Oldest first, of the `most` newest.
  [[nodiscard]] std::vector<Copy> read_all(u64 most = ~u64{0}) const;

  [[nodiscard]] u64 last_id() const { return __atomic_load_n(&head_->last_id, __ATOMIC_ACQUIRE); }
  /// No record before it is left.
  [[nodiscard]] u64 first_id() const {
    const u64 last = last_id();
    return last - std::min(last, capacity_.records) + 1;
  }
  [[nodiscard]] u64 most_words() const { return capacity_.words / 4; }
  /// Whether a record could be appended with none overwritten.
  [[nodiscard]] bool has_room(u64 size) const;

 private:
  /// A stamp is the id times four, with one of these while the slot is held.
  static constexpr u64 kWriting = 1;
  static constexpr u64 kUpdating = 2;

  struct alignas(64) Head {
    u64 last_id;
    u64 words;  ///< Ever taken.
  };
  struct alignas(64) Slot {
    u64 stamp;
    u64 position;
    u64 size;
    Status status;
  };

  [[nodiscard]] Slot& slot_of(u64 id) const { return slots_[id & (capacity_.records - 1)]; }
  static bool claim(Slot& slot, u64 id, u64 purpose);
  static void publish(Slot& slot, u64 id, const Status& status);
  static Status status_of(const Slot& slot);
  static bool holds(const Slot& slot, u64 id);

  Capacity capacity_;
  Head* head_;
  Slot* slots_;
  u64* ring_;
};

}  // namespace warptape::capture
