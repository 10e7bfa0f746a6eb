#include "readers/capture/reader.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "model/worker.hpp"
#include "readers/capture/overview.hpp"
#include "readers/capture/pairing.hpp"

namespace warptape::readers {
namespace {

using capture::ChunkType;

class CaptureSource final : public model::Source {
 public:
  CaptureSource(Open open, model::Texts& texts)
      : open_(std::move(open)), catalog_(texts), survey_(catalog_), overview_(catalog_, survey_) {
    read_notes();
    if (catalog_.process.writer.empty()) guess_start();
    damaged_chunks_ += read_events([&](const capture::EventBlock& block) { survey_.add(block); });
    survey_.finish();
    collectives = overview_.find_collectives();
    summarise();
  }

  void emit(model::Sink& sink, model::Problems& problems) override {
    overview_.add_tracks(sink);
    EventContext context(catalog_, sink, problems);
    std::map<std::pair<u32, u32>, Pairing> open;
    read_events([&](const capture::EventBlock& block) {
      std::span<const capture::Event> rest = block.events;
      for (const capture::Run& run : block.runs) {
        const std::pair<u32, u32> ring(block.device, run.channel.ring);
        auto pairing = open.find(ring);
        if (pairing == open.end() || pairing->second.channel() != run.channel) {
          if (pairing != open.end()) pairing->second.end_unseen();
          pairing = open.insert_or_assign(
                            ring, Pairing(context, survey_.execution_of(block.device, run.channel), run.channel))
                        .first;
        }
        pairing->second.add(run, rest.first(run.count));
        rest = rest.subspan(run.count);
        if (run.closed != 0) open.erase(pairing);
      }
    });
    for (auto& [ring, pairing] : open) pairing.end_open();
    overview_.emit_kernels(sink);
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
    // Another thread decodes the next batch meanwhile.
    const auto decode_batch = [&] {
      constexpr size_t kBatchBytes = 1 << 18;
      std::vector<capture::EventBlock> blocks;
      for (size_t bytes = 0; bytes < kBatchBytes;) {
        const std::optional<capture::Chunk> chunk = chunks.next();
        if (!chunk) break;
        if (chunk->type != ChunkType::events) continue;
        try {
          blocks.push_back(capture::decode_events(*chunk));
          bytes += chunk->content.size();
        } catch (const capture::FormatError&) {
          ++undecodable;
        }
      }
      return blocks;
    };
    model::Worker worker;
    for (std::vector<capture::EventBlock> blocks = decode_batch(); !blocks.empty();) {
      auto next = worker.start(decode_batch);
      for (const capture::EventBlock& block : blocks) use(block);
      blocks = next.get();
    }
    return chunks.damaged() + undecodable;
  }

  void summarise() {
    const capture::Process& process = catalog_.process;
    std::set<int> ranks = {process.rank};
    for (const auto& [id, group] : catalog_.groups) ranks.insert(group.rank);
    for (const auto& [kernel, tracks] : survey_.kernels()) ranks.insert(kernel.rank);
    summary = {.format = "capture",
               .job = process.job,
               .attempt = process.attempt,
               .host = process.host,
               .pid = process.pid,
               .ranks = {ranks.begin(), ranks.end()},
               .start = catalog_.wall_time(steady_time(process.host_time)),
               // The boot id alone will not do: clones of one running machine share it.
               .clock = process.boot_id.empty() ? "" : process.boot_id + process.host,
               .wall_offset = catalog_.wall_time(0)};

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
      summary.devices.push_back({noted.name, noted.uuid, noted.pci_address, whole_ns(step), whole_ns(errors[id])});
    }
  }

  Open open_;
  size_t size_ = 0;
  Catalog catalog_;
  Survey survey_;
  Overview overview_;
  u64 damaged_chunks_ = 0;
};

}  // namespace

std::unique_ptr<model::Source> open_capture(const InputFile& file, const Context& context) {
  return std::make_unique<CaptureSource>(file.open, context.texts);
}

}  // namespace warptape::readers
