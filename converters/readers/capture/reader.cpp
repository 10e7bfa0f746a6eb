#include "readers/capture/reader.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "model/partial_sink.hpp"
#include "model/worker.hpp"
#include "readers/capture/collected.hpp"
#include "readers/capture/dump_merger.hpp"
#include "readers/capture/index_pass.hpp"
#include "readers/capture/npkit_contexts.hpp"
#include "readers/capture/overview.hpp"
#include "readers/capture/pairing.hpp"
#include "readers/capture/skipped_totals.hpp"
#include "readers/capture/work_logger.hpp"

namespace warptape::readers {
namespace {

using capture::ChunkType;

class CaptureSource final : public model::Source {
 public:
  CaptureSource(const SessionFiles& files, const Context& context) : catalog_(context.texts) {
    if (files.capture) parts_.push_back({files.capture->open, false});
    for (const auto& [time, dump] : files.dumps) parts_.push_back({dump.open, true});
    for (Part& part : parts_) read_notes(part);
    catalog_.finish();
    if (catalog_.process.writer.empty()) guess_start();
    DumpMerger merger;
    IndexPass index(catalog_, executions_);
    log.tables = context.tables;
    CollectedPass collected(catalog_, log);
    damaged_chunks_ += read_events(merger, [&](const capture::EventBlock& block) {
      index.add(block);
      collected.add(block);
    });
    find_collectives(index);
    CollectedOutput& found = collected.finish();
    summarise(std::move(found.clock_errors_ns), index.npkit_ticks());
    summarise_collector();
    summary.shortfall = executions_.shortfall;
    summarise_end(files);
    // Only the collectives needed the lists of ranks, and those of all sources together can be large.
    catalog_.groups.clear();
    release();
  }

  [[nodiscard]] bool is_closed() const { return catalog_.ending.has_value(); }

  void emit(model::Sink& sink, model::Problems& problems) override {
    Overview overview(catalog_, executions_);
    overview.add_tracks(sink);
    EventContext context(catalog_, sink, problems);
    OpenChannels open;
    SkippedTotals skipped(catalog_, executions_, sink, problems);
    DumpMerger merger;
    CollectedPass collected(catalog_, sink);
    model::PartialSink partial(sink, catalog_.texts);
    NpkitContexts npkit(catalog_, has_lost_events() ? partial : sink, problems);
    read_events(merger, [&](const capture::EventBlock& block) {
      collected.add(block);
      std::span<const capture::Event> rest = block.events;
      for (const capture::Run& run : block.runs) {
        const std::span<const capture::Event> events = rest.first(run.count);
        rest = rest.subspan(run.count);
        if (run.channel.unit == detail::Unit::context) npkit.add(block.device, run, events);
        if (catalog_.is_instrumented(run.channel)) pair_events(open, context, skipped, block.device, run, events);
      }
    });
    const auto has_newest = [&](u32 device, u32 ring) {
      return !(catalog_.is_full() || catalog_.process.keeps_last) || merger.is_in_dump(device, ring);
    };
    for (auto& [ring, pairing] : open) has_newest(ring.first, ring.second) ? pairing.end_open() : pairing.end_unseen();
    npkit.finish(has_newest);
    overview.emit_kernels(sink, flow_ends_);
    skipped.emit_noted();
    HeldFile& found = collected.finish();
    // The vendor's library holds its records back, so a process that has not ended well may lack many.
    const bool lacks_activity = found.problems[model::Problem::activity_lost] != 0 ||
                                found.problems[model::Problem::activity_gaps] != 0 ||
                                (!is_closed() && has_collector(capture::kActivityCollector));
    found.trace.close(found.problems);
    found.trace.emit(has_lost_events() || lacks_activity ? partial : sink);
    problems += found.problems;
    problems[model::Problem::records_overwritten] += merger.records_overwritten();
    add_own_problems(problems, overview.launches_summed());
    release();
  }

 private:
  struct Part {
    Open open;
    bool is_dump;
    size_t size = 0;  ///< In bytes, when the file was first read.
  };
  using Use = std::function<void(const capture::EventBlock&)>;

  using OpenChannels = std::map<std::pair<u32, u32>, Pairing>;  ///< By device and ring.

  void find_collectives(IndexPass& index) {
    CollectiveFinder finder(catalog_);
    index.finish({!parts_.front().is_dump && !catalog_.process.keeps_last, damaged_chunks_ != 0},
                 [&](const NamedWork& work) { finder.add(work); });
    WorkLogger logger(catalog_, log);
    flow_ends_ = std::move(finder).finish(executions_,
                                          [&](const Work& work, const EntryNote* entry) { logger.add(work, entry); });
    // Entries are numbered from 1.
    const SortedTable<FlightEntry>& entries = catalog_.entries.by_id();
    log.recorder.is_whole = entries.size() != 0 && entries[entries.size() - 1].note.id == entries.size();
  }

  /// A job may have thousands of sources, and only one at a time is read.
  void release() {
    catalog_.release();
    executions_.release();
    flow_ends_.release();
    log.close();
  }

  void pair_events(OpenChannels& open, EventContext& context, SkippedTotals& skipped, u32 device,
                   const capture::Run& run, std::span<const capture::Event> events) const {
    const std::pair<u32, u32> ring(device, run.channel.ring);
    auto pairing = open.find(ring);
    if (pairing == open.end() || pairing->second.channel() != run.channel) {
      if (pairing != open.end()) {
        pairing->second.end_unseen();
        open.erase(pairing);
      }
      const std::optional<Execution> execution = executions_.find(device, run.channel);
      if (!execution) return skipped.add_hidden(device, run, events);
      if (!execution->shown.has(run.channel)) return;
      pairing = open.try_emplace(ring, context, *execution, run.channel).first;
    }
    pairing->second.add(run, events);
    if (run.closed != 0) open.erase(pairing);
  }

  [[nodiscard]] bool has_collector(std::string_view name) const {
    return std::ranges::any_of(catalog_.collectors, [&](const auto& each) { return each.second.string() == name; });
  }

  /// For collectors and NPKit's calls, which do not say which of their events were lost.
  [[nodiscard]] bool has_lost_events() const {
    return damaged_chunks_ != 0 || catalog_.is_full() || std::ranges::any_of(catalog_.devices, [&](const auto& device) {
             return catalog_.count_of(device.first, model::Problem::events_lost) != 0;
           });
  }

  void add_own_problems(model::Problems& all, u64 launches_summed) const {
    model::Problems problems;
    problems[model::Problem::channels_cut] += executions_.channels_cut;
    problems[model::Problem::launches_in_doubt] += executions_.in_doubt;
    problems[model::Problem::launches_skipped] += executions_.discarded.size();
    catalog_.add_problems(problems);
    problems[model::Problem::launches_summed] = launches_summed;
    // The count is from the last checkpoint, so a process that was killed may have noted more.
    uint64_t& skipped = problems[model::Problem::launches_skipped];
    skipped -= std::min<uint64_t>(skipped, launches_summed);
    problems[model::Problem::damaged_chunks] += damaged_chunks_;
    if (!parts_.front().is_dump && !is_closed()) ++problems[model::Problem::captures_not_closed];
    if (parts_.back().is_dump && (parts_.front().is_dump || catalog_.process.keeps_last))
      ++problems[model::Problem::last_moments_only];
    all += problems;
  }

  void read_notes(Part& part) {
    capture::ChunkReader chunks([&, read = part.open()](char* buffer, size_t size) {
      const size_t done = read(buffer, size);
      part.size += done;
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
  }

  // For a capture that has lost the note which says when its session began.
  void guess_start() {
    capture::ChunkReader chunks(parts_.front().open());
    while (const std::optional<capture::Chunk> chunk = chunks.next()) {
      if (chunk->device != 0) continue;
      catalog_.process.host_time = chunk->first_time;
      break;
    }
  }

  /// Returns how many chunks were damaged.
  u64 read_events(DumpMerger& merger, const Use& use) const {
    u64 damaged = 0;
    for (const Part& part : parts_) damaged += read_events(part, merger, use);
    return damaged;
  }

  u64 read_events(const Part& part, DumpMerger& merger, const Use& use) const {
    capture::ChunkReader chunks([left = part.size, read = part.open()](char* buffer, size_t size) mutable {
      const size_t done = read(buffer, std::min(size, left));
      left -= done;
      return done;
    });
    merger.begin_file();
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
      for (capture::EventBlock& block : blocks) {
        if (parts_.back().is_dump) merger.trim(block, part.is_dump);
        use(block);
      }
      blocks = next.get();
    }
    return chunks.damaged() + undecodable;
  }

  void summarise(std::map<u32, double> errors, const IndexPass::NpkitTicks& npkit_ticks) {
    const capture::Process& process = catalog_.process;
    std::set<int> ranks = {process.rank};
    for (const auto& [id, group] : catalog_.groups) ranks.insert(group.rank);
    log.for_each([&](const model::Collective& each, std::string_view /*own_details*/) { ranks.insert(each.rank); });
    for (const auto& [kernel, tracks] : executions_.kernels) ranks.insert(kernel.rank);
    for (const auto& [owner, ticks] : npkit_ticks) ranks.insert(owner.first);
    summary = {.kind = model::SourceKind::capture,
               .attempt = process.attempt,
               .format = "capture",
               .job = process.job,
               .host = process.host,
               .pid = process.pid,
               .start_ticks = process.start_ticks,
               .ranks = {ranks.begin(), ranks.end()},
               .start = catalog_.wall_time(steady_time(process.host_time)),
               // The boot id alone will not do: clones of one running machine share it.
               .clock = process.boot_id.empty() ? "" : process.boot_id + process.host,
               .wall_offset = catalog_.wall_time(0),
               .capture = std::filesystem::path(process.capture).filename(),
               .seen_until = catalog_.wall_time(catalog_.last_noted)};
    for (const auto& [id, group] : catalog_.groups) {
      if (group.ranks.empty()) continue;
      // Each of a job's ranks lists the same members.
      const std::string_view bytes(reinterpret_cast<const char*>(group.ranks.data()),
                                   std::span(group.ranks).size_bytes());
      summary.groups[group.name] = {
          group.description,
          log.tables->members.of(std::hash<std::string_view>()(bytes), [&ranks = group.ranks] { return ranks; })};
    }

    const auto see_error = [&](u32 device, double ns) { errors[device] = std::max(errors[device], ns); };
    for (const Execution each : executions_.by_start()) see_error(each.device, each.clock_error_ns);
    for (const auto& [owner, ticks] : npkit_ticks)
      see_error(owner.second, catalog_.device(owner.second).clock.worst_error_ns(ticks.begin, ticks.end));
    const auto whole_ns = [](double ns) { return static_cast<uint64_t>(std::min(std::ceil(ns), model::kMaxNs)); };
    for (const auto& [id, device] : catalog_.devices) {
      const capture::Device& noted = device.description;
      const double step =
          static_cast<double>(device.step_ticks) * 1e9 / static_cast<double>(std::max<u64>(noted.ticks_per_second, 1));
      summary.devices.push_back({noted.name, noted.uuid, noted.pci_address, whole_ns(step), whole_ns(errors[id])});
    }
  }

  void summarise_end(const SessionFiles& files) {
    if (is_closed()) summary.end = {model::ProcessEnd::Kind::closed, summary.seen_until};
    if (!is_closed() && files.has_died) summary.end = {model::ProcessEnd::Kind::vanished, summary.seen_until};
    summary.is_running = files.is_running;
    if (files.dumped_at != 0) summary.dumped_at = catalog_.wall_time(steady_time(files.dumped_at));
    if (files.timed_out_at != 0) summary.timed_out_at = catalog_.wall_time(steady_time(files.timed_out_at));
    if (files.core_requested_at != 0)
      summary.core_requested_at = catalog_.wall_time(steady_time(files.core_requested_at));
  }

  // The collectors differ in how well they know the rank. PyTorch is told it, NCCL takes it from its first
  // communicator, and CUDA starts before either knows it.
  void summarise_collector() {
    constexpr std::array kByTrust = {capture::kActivityCollector, capture::kNcclCollector, capture::kTorchCollector};
    for (const auto& [probe, name] : catalog_.collectors) {
      const auto* const known = std::ranges::find(kByTrust, name.string());
      if (known == kByTrust.end()) continue;
      summary.rank_trust = static_cast<int>(known - kByTrust.begin()) + 1;
      summary.sees_collectives = *known == capture::kNcclCollector && damaged_chunks_ == 0 &&
                                 (parts_.back().is_dump || (is_closed() && !catalog_.process.keeps_last));
    }
  }

  std::vector<Part> parts_;
  Catalog catalog_;
  Executions executions_;
  model::PagedVector<FlowEnd> flow_ends_;
  u64 damaged_chunks_ = 0;
};

}  // namespace

std::unique_ptr<model::Source> open_session(const SessionFiles& files, const Context& context) {
  auto source = std::make_unique<CaptureSource>(files, context);
  if (!source->is_closed() && !files.missing_box.empty())
    context.report_damage(files.missing_box + "; run `warptape dump` on its folder there to save the box into it");
  return source;
}

}  // namespace warptape::readers
