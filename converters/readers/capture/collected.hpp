// Turns the structs that collectors wrote into spans and collectives. Each collector has a reader of its own.
#pragma once

#include <cstring>

#include "capture/collected.hpp"
#include "capture/events.hpp"
#include "readers/capture/catalog.hpp"
#include "readers/held_source.hpp"

namespace warptape::readers {

struct Collected {
  u32 type = 0;
  u32 thread = 0;
  model::Time time = 0;
  std::array<u32, capture::kMaxCollectedWords + 1> words{};

  /// The words are as the file had them, so any of them may be nonsense.
  template <class Struct>
  [[nodiscard]] Struct as() const {
    Struct whole;
    std::memcpy(static_cast<void*>(&whole), words.data(), sizeof whole);
    return whole;
  }
};

/// A reader is made once to fill the log and again to give the spans. It must give its flows the same ids both times.
class CollectedReader {
 public:
  virtual ~CollectedReader() = default;

  /// A thread's structs come in order, but the threads in none. Any may have been lost.
  virtual void add(const Collected& record) = 0;
  virtual void finish() = 0;
};

/// What a reader is given, and where it puts its results.
struct CollectedOutput : HeldFile {
  CollectedOutput(Catalog& notes, model::CollectiveLog& first_log)
      : HeldFile{notes.texts, &first_log, 0, false, HeldTrace(false)}, catalog(notes) {}
  CollectedOutput(Catalog& notes, const model::Sink& sink)
      : HeldFile{notes.texts, nullptr, 0, sink.reads_args(), HeldTrace(true)}, catalog(notes) {}

  /// Of a number from CollectorSession::text.
  model::Text text(u32 id);
  /// The index in `trace.tracks` of the process's track with that path.
  u32 track(const std::vector<std::string>& path) { return track(catalog.process.rank, path); }
  /// The same for one of several ranks in the process.
  u32 track(int rank, const std::vector<std::string>& path);
  /// What is unfinished is drawn up to here.
  [[nodiscard]] model::Time end() const;

  Catalog& catalog;
  model::Time last_recorded = 0;          ///< The rings of a process that died have records from after its last notes.
  u64 last_flow = u64{1} << 31;           ///< Each new flow takes the next.
  std::map<u32, double> clock_errors_ns;  ///< By device: the widest bound on a time that its clock gave.

 private:
  std::map<std::pair<int, std::vector<std::string>>, u32> tracks_;
};

/// One pass over a capture's events.
class CollectedPass {
 public:
  /// The first pass fills the log, when it is finished.
  CollectedPass(Catalog& catalog, model::CollectiveLog& log) : output_(catalog, log) {}
  /// A later pass holds the spans for the sink.
  CollectedPass(Catalog& catalog, const model::Sink& sink) : output_(catalog, sink) {}

  void add(const capture::EventBlock& block);
  CollectedOutput& finish();

 private:
  /// A struct whose continuations have yet to come.
  struct Partial {
    Collected record;
    u32 known = 0;
    u32 wanted = 0;
    u64 next_record = 0;
    u64 opened = 0;
  };

  void take(Partial& partial, const capture::Event& event);
  void give(const Collected& record);

  CollectedOutput output_;
  std::map<u32, Partial> partials_;  ///< By ring.
  std::map<u32, std::unique_ptr<CollectedReader>> readers_;
};

}  // namespace warptape::readers
