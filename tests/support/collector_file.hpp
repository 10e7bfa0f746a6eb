// A made-up capture of one of `record`'s collectors, with one thread and one GPU.
#pragma once

#include <cstring>
#include <fstream>
#include <utility>

#include "capture/collected.hpp"
#include "capture/events.hpp"
#include "capture/notes.hpp"

namespace warptape::test {

/// Adds the records in which a collector writes one struct.
template <class Struct>
void append_collected(std::vector<capture::Event>& events, u64 time, const Struct& what) {
  constexpr u32 kWords = sizeof what / sizeof(u32);
  std::array<u32, kWords + 1> words{};
  std::memcpy(words.data(), &what, sizeof what);
  events.push_back({time, capture::collected_word(Struct::kType, kWords), words[0]});
  for (u32 word = 1; word < kWords; word += 2)
    events.push_back({words[word], detail::control_word(detail::Control::continuation, 0), words[word + 1]});
}

class CollectorFile {
 public:
  /// The names are numbered from 1. At `end` the session closes, unless `process` says that the file is a dump.
  CollectorFile(const std::string& path, std::string_view collector, const capture::Process& process,
                const std::vector<std::string>& names, u64 end)
      : file_(path, std::ios::binary), closed_(process.dump_time == 0 ? end : 0) {
    capture::Notes notes;
    notes.processes = {process};
    notes.devices = {{0}, {1, 0}};
    notes.launches = {{1, capture::LaunchKind::collector, std::string(collector), process.rank}};
    notes.clock_samples = {{1, 0, 0, 0}, {1, end, end, end}};
    if (closed_ != 0) notes.endings = {{end}};
    for (const std::string& name : names) notes.sites.push_back({static_cast<u32>(notes.sites.size() + 1), {name}});
    file_ << capture::file_header() << seal(encode(notes, 0, end));
  }
  CollectorFile(const CollectorFile&) = delete;
  CollectorFile& operator=(const CollectorFile&) = delete;
  ~CollectorFile() { flush(closed_); }  // NOLINT(bugprone-exception-escape)

  template <class Struct>
  void put(u64 time, const Struct& what) {
    if (events_.size() > 50'000) flush(0);
    append_collected(events_, time, what);
  }

 private:
  void flush(u64 closed) {
    const capture::Run run{{.probe = 1, .block_x = 1}, written_, static_cast<u32>(events_.size()), 0, closed};
    written_ += events_.size();
    file_ << seal(encode(capture::EventBlock{0, {run}, std::exchange(events_, {})}));
  }

  std::ofstream file_;
  u64 closed_;
  u64 written_ = 0;
  std::vector<capture::Event> events_;
};

}  // namespace warptape::test
