// Converts a sample of each format after the edits that the input asks for. Most of a capture's go in under its
// checksums.
#include <fcntl.h>
#include <fuzzer/FuzzedDataProvider.h>

#include <array>
#include <warptape/device.hpp>
#include <warptape/npkit/record.hpp>
#include <warptape/session.hpp>

#include "analysis/stats.hpp"
#include "capture/black_box.hpp"
#include "capture/control_file.hpp"
#include "capture/process_report.hpp"
#include "diagnosis/annotations.hpp"
#include "readers/capture/reader.hpp"
#include "readers/database/gpu_database.hpp"
#include "readers/flight_dump.hpp"
#include "readers/gpu_core/reader.hpp"
#include "readers/kineto/reader.hpp"
#include "readers/log/job_log.hpp"
#include "readers/npkit/dump.hpp"
#include "readers/process_report.hpp"
#include "readers/rocprof.hpp"
#include "support/collected_sample.hpp"
#include "support/log_lines.hpp"
#include "support/packing.hpp"
#include "support/sample.hpp"
#include "support/staged_core.hpp"
#include "writers/chrome_json.hpp"
#include "writers/diagnosis_report.hpp"
#include "writers/perfetto.hpp"
#include "writers/report/forms.hpp"

namespace warptape::test {
namespace {

std::vector<capture::Chunk> sample_chunks() {
  std::vector<capture::Chunk> chunks;
  capture::ChunkReader reader(readers::open_file(sample_path()));
  while (std::optional<capture::Chunk> chunk = reader.next()) chunks.push_back(std::move(*chunk));
  return chunks;
}

void edit(std::string& bytes, FuzzedDataProvider& input) {
  const auto place = input.ConsumeIntegralInRange<size_t>(0, bytes.size());
  if (input.ConsumeBool()) {
    const auto removed = input.ConsumeIntegralInRange<size_t>(0, 10);
    bytes.replace(place, removed, input.ConsumeRandomLengthString(32));
  } else if (const size_t number = bytes.find_first_of("0123456789", place); number != std::string::npos) {
    constexpr std::array kExtremes = {
        "0", "1", "2", "-1", "2147483647", "4294967295", "9223372036854775807", "18446744073709551615", "1e300"};
    bytes.replace(number, bytes.find_first_not_of("0123456789", number) - number, input.PickValueInArray(kExtremes));
  }
}

std::string edited_capture(FuzzedDataProvider& input) {
  static const std::vector<capture::Chunk> kSample = sample_chunks();
  std::vector<capture::Chunk> chunks = kSample;
  while (input.ConsumeBool()) {
    capture::Chunk& chunk = chunks.at(input.ConsumeIntegralInRange<size_t>(0, chunks.size() - 1));
    if (input.ConsumeIntegralInRange(0, 15) == 0) {
      chunks.push_back(chunk);
    } else {
      edit(chunk.content, input);
    }
  }
  std::string bytes = capture::file_header();
  for (const capture::Chunk& chunk : chunks) bytes += seal(chunk);
  while (input.ConsumeBool()) edit(bytes, input);
  return bytes;
}

/// The edits go to the words, times and types of the collectors' structs, or lose one.
std::string edited_collected(FuzzedDataProvider& input) {
  CollectedSample sample;
  while (input.ConsumeBool()) {
    capture::Event& event = sample.events[input.ConsumeIntegralInRange<size_t>(0, sample.events.size() - 1)];
    const u64 bits = u64{input.ConsumeIntegral<u32>()} << input.ConsumeIntegralInRange(0, 32);
    switch (input.ConsumeIntegralInRange(0, 2)) {
      case 0: event.payload ^= static_cast<u32>(bits); break;
      case 1: event.time ^= bits; break;
      default: event.site ^= static_cast<u32>(bits);
    }
  }
  return sample.capture();
}

/// A black box with a little of everything in it.
std::span<std::byte> sample_box() {
  constexpr u32 kRingShift = 11;
  const size_t session_log_bytes = capture::SessionLog::bytes_for(4);
  static const capture::Mapping kMemory(session_log_bytes + sizeof(detail::Pool) + (4 << kRingShift));
  capture::SessionLog session_log(capture::SessionLog::start(kMemory.bytes(), 4));
  session_log.add_permanent({.processes = {{.writer = "fuzzer"}}});
  session_log.add_permanent({.groups = {{1, "world", {0, 1}}}});
  session_log.add(capture::ClockSample{1, 1000, 2000, 3000, 32});
  session_log.add(capture::Launch{1, capture::LaunchKind::repeated, "kernel", 0, 0, 1});
  capture::EntryHead head{.group = 1, .sequence = 1};
  const std::vector<capture::Tensor> tensors(2, {{3, 4}, "Float"});
  capture::append_entry<capture::Tensor>(session_log.entries(), head, "all_reduce", tensors, tensors, {.started = 5});
  session_log.add_captured(session_log.newest_entries().at(0));

  const size_t offset = session_log_bytes + (-sizeof(detail::Pool) & ((1 << kRingShift) - 1));
  const detail::Tier tier{2 << 16, kRingShift};
  session_log.add(capture::PoolLayout{offset, 1, 1, {{{}, {}, {}, tier}}});
  const Probe probe{
      {.cpu_pool = reinterpret_cast<detail::Pool*>(kMemory.data() + offset), .probe = 1, .tiers = {{}, {}, {}, tier}}};
  for (const int events : {3, 100, 5}) {
    auto channel = probe.open();
    channel.on_collective({1}, 1);
    for (int event = 0; event < events; ++event) {
      WARPTAPE_SCOPE(channel, "scope", peer(1), step(event));
    }
    WARPTAPE_BEGIN(channel, "open");
    ParkedChannel left_open{};
    if (events == 5) channel.park(left_open);
  }
  auto lean = probe.open<Mode::lean>();
  for (int event = 0; event < 3; ++event) {
    WARPTAPE_SCOPE(lean, "outer");
    WARPTAPE_BEGIN(lean, "pair", signals(1), awaits(1));
    WARPTAPE_SCOPE(lean, "inner");
  }
  return kMemory.bytes();
}

/// The edits go to the words that are in use, and are taken back.
std::string dump_of_edited_box(FuzzedDataProvider& input) {
  static const std::span<std::byte> kBox = sample_box();
  static const std::vector<std::pair<u32*, u32>> kWords = [] {
    std::vector<std::pair<u32*, u32>> words;
    const std::span all(reinterpret_cast<u32*>(kBox.data()), kBox.size() / sizeof(u32));
    for (size_t index = 0; index < all.size(); ++index) {
      if (all[index] != 0 || all[index ^ 1] != 0) words.emplace_back(&all[index], all[index]);
    }
    return words;
  }();
  for (const auto& [word, value] : kWords) *word = value;
  while (input.ConsumeBool())
    *kWords[input.ConsumeIntegralInRange<size_t>(0, kWords.size() - 1)].first ^= input.ConsumeIntegral<u32>();
  std::string dump;
  capture::write_black_box(kBox, [&](std::string_view bytes) { dump += bytes; });
  return dump;
}

using Sources = std::vector<std::unique_ptr<model::Source>>;

std::string edited(std::string bytes, FuzzedDataProvider& input) {
  while (input.ConsumeBool()) edit(bytes, input);
  return bytes;
}

std::string sample_text(const std::string& name) {
  return readers::read_whole(readers::open_file("samples/" + name), 1 << 24);
}

void read_edited_live_file(FuzzedDataProvider& input) {
  const int memory = memfd_create("live", MFD_CLOEXEC);
  const capture::File file("/proc/self/fd/" + std::to_string(memory), O_RDWR);
  close(memory);
  file.write(edited(
      line_of(capture::Process{"fuzzer"}) + line_of(capture::Request{1, "a"}) + line_of(capture::Answer{1, "b", "c"}),
      input));
  size_t offset = 0;
  read_control_lines(file, offset);
  if (offset > file.size()) std::abort();
}

void add_npkit(Sources& sources, FuzzedDataProvider& input, model::Texts& texts) {
  const std::string header = edited(
      "#define NPKIT_EVENT_TIME_SYNC_CPU 1\n#define NPKIT_EVENT_TIME_SYNC_GPU 2 /* a */\n#define NPKIT_EVENT_A 3 // b\n"
      "#define NPKIT_EVENT_EXECUTOR_OP_BASE_ENTRY 4\n#define NPKIT_EVENT_EXECUTOR_OP_BASE_EXIT 7\n",
      input);
  std::map<readers::NpkitFileName, readers::InputFile> files;
  const auto add = [&](const std::string& name, std::string bytes) {
    if (const auto parsed = readers::parse_npkit_file_name(name))
      files.emplace(*parsed, readers::file_in_memory(name, std::move(bytes)));
  };
  add("gpu_clock_rate_rank_0", edited("1980000", input));
  add("cpu_clock_period_num_rank_0", edited("1", input));
  add("cpu_clock_period_den_rank_0", edited("1000000000", input));
  add(input.ConsumeBool() ? "gpu_events_rank_0_buf_0" : "cpu_events_rank_0_channel_0",
      input.ConsumeRemainingBytesAsString());
  sources.push_back(readers::open_npkit_rank(
      files, std::make_shared<readers::NpkitEvents>(readers::parse_npkit_header(header, texts)), texts));
}

/// Any records at all, in two of NPKit's buffers. A site comes through the parser of compiled kernels' symbols.
std::string capture_of_npkit(FuzzedDataProvider& input) {
  register_sites(edited("4SiteILj1ELj2ELy3ELj4EJLy5ELy6EEE", input));
  const capture::Notes notes{
      .processes = {{.writer = "fuzzer"}},
      .sites = {{npkit::kHeaderSite,
                 {"#define NPKIT_EVENT_A_ENTRY 1\n#define NPKIT_EVENT_A_EXIT 2\n#define NPKIT_EVENT_B 3"}}},
      .launches = {{1, capture::LaunchKind::collector}}};
  capture::EventBlock block;
  while (input.ConsumeBool()) {
    const auto ring = input.ConsumeIntegralInRange<u32>(0, 1);
    const capture::Channel channel{
        .ring = ring, .probe = 1, .unit = detail::Unit::context, .role = ring * npkit::kOfProxy};
    block.runs.push_back(
        {channel, input.ConsumeIntegralInRange<u64>(0, 3), 0, 0, input.ConsumeIntegralInRange<u64>(0, 1)});
    for (; input.ConsumeBool(); ++block.runs.back().count) {
      const auto site = input.ConsumeIntegral<u32>();
      block.events.push_back({input.ConsumeIntegral<u64>() >> site % 64, site & 0x81f, input.ConsumeIntegral<u32>()});
    }
  }
  return capture::file_header() + seal(encode(notes, 0, 1)) + seal(encode(block));
}

std::string edited_report(int rank, FuzzedDataProvider& input) {
  using enum capture::ProcessEvent::Kind;
  const std::vector<std::string> frames = {"_try_get_data (/torch/utils/data/dataloader.py:1)", "main (train.py:2)"};
  const std::vector<std::string> worker = {"fetch (/torch/utils/data/_utils/fetch.py:1)",
                                           "_worker_loop (/torch/utils/data/_utils/worker.py:2)"};
  const std::vector<capture::ProcessEvent> events = {
      {.event = stacks,
       .time = 9'000'000'000,
       .threads = {{7, 7, "poll", frames}, {8, 8, "read", worker}},
       .still_ns = 5'000'000'000,
       .timeout_ns = 1},
      {.event = exception, .time = 9'000'000'001, .type = "ValueError", .message = "bad", .frames = frames},
      {.event = signal, .time = 9'000'000'002, .signal = 15, .sender = "srun"},
      {.event = gone, .time = 9'000'000'003, .status = 1}};
  std::string text = line_of(capture::ReportedProcess{.rank = rank, .world_size = 2, .pid = 7, .time = 1});
  for (const capture::ProcessEvent& event : events) text += input.ConsumeBool() ? line_of(event) : "";
  return edited(text, input);
}

std::vector<model::JobLog> edited_logs(FuzzedDataProvider& input) {
  static const std::vector<std::string> kParts = {lines::raises(1),
                                                  lines::raises(0, lines::kLostPeer),
                                                  lines::traceback("KeyError: 1"),
                                                  lines::times_out(0),
                                                  lines::times_out(1, "BROADCAST"),
                                                  lines::is_at(2, 9, 9),
                                                  lines::stops(2),
                                                  lines::gives_up(2, -9),
                                                  lines::sees_failure(1, 1),
                                                  "1: \x1b[1m[1,1]<stderr>: NCCL WARN a\r",
                                                  "srun: error: b: task 1: Killed\n",
                                                  "2026-01-02 03:04:05 Process name: [[1,1],2]\nExit code: 1\n"};
  std::vector<model::JobLog> logs;
  do {
    std::string text;
    while (input.ConsumeBool()) text += kParts[input.ConsumeIntegralInRange<size_t>(0, kParts.size() - 1)];
    logs.push_back(readers::read_job_log(readers::file_in_memory("slurm-1.out", edited(text, input))));
  } while (input.ConsumeBool());
  return logs;
}

/// The edits go to the values, or else to the file's bytes.
readers::InputFile edited_database(FuzzedDataProvider& input) {
  std::string bytes = database_of(edited(sample_text(input.ConsumeBool() ? "nsight.sql" : "rocpd.sql"), input));
  while (input.ConsumeBool() && !bytes.empty())
    bytes[input.ConsumeIntegralInRange<size_t>(0, bytes.size() - 1)] = input.ConsumeIntegral<char>();
  return readers::file_in_memory("", bytes);
}

/// Its offsets must stay valid, so bytes are changed in place.
readers::InputFile edited_core(FuzzedDataProvider& input) {
  static const std::string kCore = [] {
    StagedCore core = StagedCore::of_every_kind();
    core.blocks.erase(core.blocks.begin(), core.blocks.begin() + 8);
    return core.bytes();
  }();
  // Its tables begin after its cubins, most of which are zeroed.
  static const std::string kRealCore = [] {
    std::string whole = readers::read_whole(readers::open_file("samples/core/spin.nvcudmp.gz"), 1 << 20);
    const size_t cubin = whole.find("\177ELF", 1);
    return whole.erase(1024, cubin - 1024);
  }();
  std::string bytes = input.ConsumeBool() ? kCore : kRealCore;
  while (input.ConsumeBool())
    bytes[input.ConsumeIntegralInRange<size_t>(0, bytes.size() - 1)] = input.ConsumeIntegral<char>();
  if (input.ConsumeBool()) bytes.resize(input.ConsumeIntegralInRange<size_t>(0, bytes.size()));
  return readers::file_in_memory(edited("core_1_host_2.nvcudmp", input), bytes);
}

Sources open_some(FuzzedDataProvider& input, const readers::Context& context) {
  static const std::string kPickle = sample_text("flight/nccl_missing_rank/pickle/nccl_trace_rank_0");
  static const std::string kJsonDump = sample_text("flight/gloo_healthy/json/trace_1.json");
  static const std::string kRocprof = sample_text("rocprofv3.json");
  const std::string kineto =
      R"({"distributedInfo": {"rank": 1}, "baseTimeNanoseconds": 1798192000000000000, "traceEvents": [
      {"ph": "X", "cat": "cuda_runtime", "name": "launch", "pid": 1, "tid": 1, "ts": 900000000, "dur": 2, "args": {"correlation": 4}},
      {"ph": "s", "id": 4, "pid": 1, "tid": 1, "ts": 900000000}, {"ph": "C", "name": "c", "ts": 5, "args": {"a": 1.5}},
      {"ph": "B", "name": "b", "pid": "[TP01] 1", "ts": 0}, {"ph": "E", "pid": "[TP02] 1", "ts": 3},
      {"ph": "M", "name": "process_labels", "pid": 1, "args": {"labels": "MTIA 1"}},
      {"ph": "X", "cat": "kernel", "name": "ncclAllReduce", "ts": 900000005, "dur": 9, "args": {"correlation": 4, "Process Group Name": "0", "Seq": 7}}]})";
  Sources sources;
  switch (input.ConsumeIntegralInRange(0, 12)) {
    case 0:
      sources.push_back(readers::open_session({readers::file_in_memory("", edited_capture(input))}, context));
      break;
    case 1:
      sources.push_back(readers::open_flight_dump(readers::file_in_memory("1", edited(kJsonDump, input)), context));
      break;
    case 2:
      sources.push_back(readers::open_rocprof(readers::file_in_memory("", edited(kRocprof, input)), context));
      break;
    case 3: add_npkit(sources, input, context.texts); break;
    case 4:
      sources.push_back(readers::open_session({readers::file_in_memory("", edited_capture(input)),
                                               {{1, readers::file_in_memory("", edited_capture(input))}}},
                                              context));
      break;
    case 5:
      read_edited_live_file(input);
      sources.push_back(
          readers::open_session({{}, {{1, readers::file_in_memory("", dump_of_edited_box(input))}}}, context));
      break;
    case 6:
      sources.push_back(readers::open_session({readers::file_in_memory("", edited_collected(input))}, context));
      sources.push_back(readers::open_flight_dump(
          readers::file_in_memory("0", edited(CollectedSample::flight_dump(), input)), context));
      break;
    case 7:
      sources.push_back(readers::open_session({readers::file_in_memory("", capture_of_npkit(input))}, context));
      break;
    case 8:
      for (int rank = 0; rank < 2; ++rank)
        sources.push_back(
            readers::open_process_report(readers::file_in_memory("", edited_report(rank, input)), context));
      break;
    case 9: {
      const readers::InputFile file = edited_database(input);
      readers::Context own = context;
      for (const int process : readers::processes_in_gpu_database(file)) {
        own.process = process;
        sources.push_back(readers::open_gpu_database(file, own));
      }
      break;
    }
    case 10: break;
    case 11: sources.push_back(readers::open_gpu_core(edited_core(input), context)); break;
    default:
      for (const char* rank : {"0", "1"})
        sources.push_back(readers::open_flight_dump(readers::file_in_memory(rank, edited(kPickle, input)), context));
      sources.push_back(readers::open_kineto(readers::file_in_memory("", edited(kineto, input)), context));
  }
  return sources;
}

void convert_some(FuzzedDataProvider input) {
  model::Texts texts;
  const int output = input.ConsumeIntegralInRange(0, 3);
  Sources sources;
  try {
    sources = open_some(input, {texts, [](const std::string& /*damage*/) {}});
  } catch (const std::runtime_error&) {
    return;
  }
  const bool has_only_logs = sources.empty();
  timeline::Timeline timeline({.sources = std::move(sources), .logs = edited_logs(input)}, texts);
  if (output == 0 && !has_only_logs) {
    analysis::compute_stats(timeline, {.by_role = true, .subtracts_cost = true});
    writers::report_html(analysis::compute_report(timeline));
  } else if (output == 3 || has_only_logs) {
    const diagnosis::Diagnosis diagnosis = diagnosis::diagnose(timeline);
    writers::diagnosis_json(diagnosis);
    writers::diagnosis_html(diagnosis);
    diagnosis::mark_findings(diagnosis, timeline);
  } else {
    (output == 1 ? writers::write_chrome_json : writers::write_perfetto)(timeline, [](std::string_view /*bytes*/) {});
  }
}

}  // namespace
}  // namespace warptape::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  warptape::test::convert_some({data, size});
  return 0;
}
