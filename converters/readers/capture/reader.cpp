#include "readers/capture/reader.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "readers/capture/pairing.hpp"

namespace warptape::readers {
namespace {

using capture::ChunkType;

class CaptureSource final : public model::Source {
 public:
  CaptureSource(Open open, model::Texts& texts) : open_(std::move(open)), catalog_(texts), survey_(catalog_) {
    read_notes();
    if (catalog_.process.writer.empty()) guess_start();
    damaged_chunks_ += read_events([&](const capture::EventBlock& block) { survey_.add(block); });
    survey_.finish();
    summarise();
  }

  [[nodiscard]] const model::Summary& summary() const override { return summary_; }

  [[nodiscard]] model::Anchor anchor() const override {
    const capture::Process& process = catalog_.process;
    // The boot id alone will not do: clones of one running machine share it.
    return {process.boot_id.empty() ? "" : process.boot_id + process.host, steady_time(process.host_time),
            std::clamp<int64_t>(process.wall_time, 0, 2 * model::kLatestTime - 1)};
  }

  void emit(model::Sink& sink, int64_t wall_offset, model::Problems& problems) override {
    Overview overview(catalog_, survey_, summary_.ranks, sink, wall_offset);
    EventContext context(catalog_, sink, wall_offset, problems);
    std::map<std::pair<u32, u32>, Pairing> open;
    read_events([&](const capture::EventBlock& block) {
      std::span<const capture::Event> rest = block.events;
      for (const capture::Run& run : block.runs) {
        const std::pair<u32, u32> ring(block.device, run.channel.ring);
        auto pairing = open.find(ring);
        if (pairing == open.end() || pairing->second.channel() != run.channel) {
          if (pairing != open.end()) pairing->second.end_unseen();
          pairing = open.insert_or_assign(ring, Pairing(context, overview,
                                                        survey_.execution_of(block.device, run.channel), run.channel))
                        .first;
        }
        pairing->second.add(run, rest.first(run.count));
        rest = rest.subspan(run.count);
        if (run.closed != 0) open.erase(pairing);
      }
    });
    for (auto& [ring, pairing] : open) pairing.end_open();
    overview.emit();
    catalog_.add_problems(problems);
    problems["damaged_chunks"] += damaged_chunks_;
  }

 private:
  void read_notes() {
    capture::ChunkReader chunks([&, read = open_()](char* buffer, size_t size) {
      const size_t done = read(buffer, size);
      size_ += done;
      return done;
    });
    while (const std::optional<capture::Chunk> chunk = chunks.next(ChunkType::notes)) {
      try {
        catalog_.add(capture::decode_notes(*chunk));
        catalog_.last_noted = std::max(catalog_.last_noted, steady_time(chunk->last_time));
      } catch (const capture::FormatError&) {
        ++damaged_chunks_;
      }
    }
    catalog_.fit_clocks();
  }

  // The note that says when the session began was lost.
  void guess_start() {
    capture::ChunkReader chunks(open_());
    while (const std::optional<capture::Chunk> chunk = chunks.next()) {
      if (chunk->device != 0) continue;
      catalog_.process.host_time = chunk->first_time;
      break;
    }
  }

  /// Returns how many chunks were damaged.
  u64 read_events(const std::function<void(const capture::EventBlock&)>& use) const {
    capture::ChunkReader chunks([left = size_, read = open_()](char* buffer, size_t size) mutable {
      const size_t done = read(buffer, std::min(size, left));
      left -= done;
      return done;
    });
    u64 undecodable = 0;
    while (const std::optional<capture::Chunk> chunk = chunks.next()) {
      if (chunk->type != ChunkType::events) continue;
      capture::EventBlock block;
      try {
        block = capture::decode_events(*chunk);
      } catch (const capture::FormatError&) {
        ++undecodable;
      }
      use(block);
    }
    return chunks.damaged() + undecodable;
  }

  void summarise() {
    const capture::Process& process = catalog_.process;
    std::set<int> ranks = {process.rank};
    for (const auto& [id, group] : catalog_.groups) ranks.insert(group.rank);
    for (const auto& [kernel, tracks] : survey_.kernels()) ranks.insert(kernel.rank);
    summary_ = {process.job, process.attempt, process.host, process.pid, {ranks.begin(), ranks.end()}, anchor().wall,
                {}};

    std::map<u32, double> errors;
    for (const Execution* execution : survey_.executions()) {
      const model::ClockFit& clock = catalog_.device(execution->device).clock;
      double& error = errors[execution->device];
      error = std::max(error, clock.worst_error_ns(execution->activity.begin, execution->activity.end));
    }
    const auto whole_ns = [](double ns) { return static_cast<uint64_t>(std::min(std::ceil(ns), model::kLongestNs)); };
    for (const auto& [id, device] : catalog_.devices) {
      const capture::Device& noted = device.description;
      const double step =
          static_cast<double>(device.step_ticks) * 1e9 / static_cast<double>(std::max<u64>(noted.ticks_per_second, 1));
      summary_.devices.push_back({noted.name, noted.uuid, noted.pci_address, whole_ns(step), whole_ns(errors[id])});
    }
  }

  Open open_;
  size_t size_ = 0;
  Catalog catalog_;
  Survey survey_;
  model::Summary summary_;
  u64 damaged_chunks_ = 0;
};

}  // namespace

std::unique_ptr<model::Source> open_capture(Open open, model::Texts& texts) {
  return std::make_unique<CaptureSource>(std::move(open), texts);
}

}  // namespace warptape::readers
