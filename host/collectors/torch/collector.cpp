// Saves PyTorch's own flight entries and the process's report beside the captures: before each dump, and when the
// process ends.
#include "collectors/base/collector.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <list>
#include <nlohmann/json.hpp>
#include <utility>

#include "capture/file.hpp"
#include "collectors/torch/detached_call.hpp"
#include "collectors/torch/end_signals.hpp"
#include "collectors/torch/gloo_results.hpp"
#include "collectors/torch/import_guard.hpp"
#include "collectors/torch/interpreter.hpp"
#include "collectors/torch/process_reporter.hpp"
#include "collectors/torch/recorder.hpp"
#include "collectors/torch/stall_check.hpp"
#include "os/environment.hpp"
#include "os/wall_time.hpp"

namespace warptape::collectors::torch {
namespace {

using std::chrono::milliseconds;

/// Adds the keys that tell a reader the run and the time of the dump. The pickle's dictionary is on the top of the
/// stack at its STOP opcode, so more opcodes can be inserted there.
std::string with_identity(std::string pickle, nlohmann::json origin) {
  if (!pickle.ends_with('.')) throw std::runtime_error("its dump is not a pickle");
  pickle.pop_back();
  const auto add_number = [&](std::string_view opcode, u64 number, int bytes) {
    pickle += opcode;
    for (; bytes > 0; --bytes, number >>= 8) pickle += static_cast<char>(number);
  };
  const auto add_text = [&](const std::string& text) {
    add_number("X", text.size(), 4);
    pickle += text;
  };
  origin["time"] = runtime::wall_time();
  add_text("warptape");
  pickle += "}(";
  for (const auto& [key, value] : origin.get_ref<const nlohmann::json::object_t&>()) {
    add_text(key);
    value.is_string() ? add_text(value) : add_number("\x8a\x08", value, 8);
  }
  return pickle + "us.";
}

struct FollowedBackend {
  FollowedBackend(Backend own, std::string own_extension)
      : kind(own), name(name_of(own)), extension(std::move(own_extension)), recorder(find_recorder(own)) {}

  Backend kind;
  std::string name;
  std::string extension;  ///< The extension of the back end's file.
  std::optional<TorchRecorder> recorder;
  std::optional<StallCheck> stall_check;
  DetachedCall with_stacks;
  DetachedCall without_stacks;
  std::mutex file_mutex;
  std::atomic<u64> version_on_disk = 0;  ///< Odd if the file has stacks, and zero if there is no file.
  std::string empty_pickle;              ///< Set if the latest dump found the recorder empty.
  std::atomic<bool> has_found_nothing = false;
  bool has_warned_of_stacks = false;

  [[nodiscard]] bool is_nccl() const { return kind != Backend::gloo; }

  void write(std::filesystem::path capture_path, const std::string& pickle) const {
    capture::write_atomically(capture_path.replace_extension(extension),
                              [&](const capture::Write& part) { part(pickle); });
  }

  [[nodiscard]] bool awaits_stacks() const {
    const u64 version = version_on_disk;
    return version != 0 && version % 2 == 0 && !with_stacks.wait(runtime::in({}));
  }
};

/// One for each process, never destroyed.
class TorchFollower final : public Collector {
 public:
  // A forked child has its parent's follower, but none of its threads.
  static TorchFollower& of_this_process() {
    static std::atomic<TorchFollower*> current = nullptr;
    TorchFollower* known = current;
    if (known != nullptr && known->pid_ == getpid()) return *known;
    auto fresh = std::make_unique<TorchFollower>();
    return current.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
  }

  /// Called when the process has a process group, or has begun to make one. `backend` is one of the group's, if known.
  void follow(std::optional<Backend> backend, bool has_group) {
    // One of PyTorch's threads may come here first. The main thread must wait until that one has hooked the
    // interpreter, since it may not run Python again if its first collective hangs.
    const std::lock_guard following(follow_mutex_);
    // The job's threads come here for each group, and must not wait for a dump that holds `mutex_`.
    if (has_group) has_group_ = true;
    const unsigned bit = backend ? bit_of(*backend) : 1U;
    if ((noticed_.fetch_or(bit | 1U) & bit) != 0) return;
    const std::lock_guard lock(mutex_);
    if (has_ended_) return;
    if (backend && !backends_.emplace_back(*backend, extension_for(*backend)).recorder) {
      runtime::warn(
          fmt::format("PyTorch's {} flight entries are left out: this version exports no dump function of a known type",
                      name_of(*backend)));
    }
    if (std::exchange(has_begun_, true)) return;
    const auto on_rank = [](int rank) noexcept {
      runtime::ErrorLatch().guard([&] { of_this_process().open_late(rank); });
    };
    const auto on_failure = [](const capture::ProcessEvent& exception) { of_this_process().note_failure(exception); };
    const auto on_exit = [] { of_this_process().leave_python(); };
    settings_ = default_settings();
    has_python_ = settings_.recording != Recording::off && hook_interpreter({on_rank, on_failure, on_exit});
    if (!has_python_ || runtime::has_own_rank()) return open();
    // torch.multiprocessing.spawn puts no rank in the environment. The main thread reports the rank when it next runs
    // Python. If that has not happened within a minute, the session opens without it.
    runtime::start_background_thread("warptape-torch", [this] {
      std::this_thread::sleep_for(std::chrono::minutes(1));
      runtime::ErrorLatch().guard([this] { open_late(-1); });
    }).detach();
  }

  /// Called on the job's thread, just before PyTorch stops recording a group that the job destroys.
  void leave_group() {
    wait_for_gloo();
    left_group_at_ = runtime::wall_time();
  }

  void start(CollectorSession& session) override {
    session_ = &session;
    is_saving_ = session.is_open();
    if (!session.is_open() || !has_python_) return;
    try {
      reporter_ = new ProcessReporter(session.process(), settings_.timeout);
      delay_end_signals();
    } catch (const std::exception& error) {
      runtime::warn("how this process ends will not be recorded: ", error.what());
    }
  }

  void flush(capture::DumpTrigger /*trigger*/) override {
    const std::lock_guard lock(mutex_);
    if (has_ended_) return;
    if (reporter_ != nullptr) reporter_->save_stacks();
    save(milliseconds(1100));
    save_empty_dump();
    if (reporter_ != nullptr) reporter_->add_native_stack();
    warn_if_no_entries();
    for (FollowedBackend& each : backends_) {
      if (each.awaits_stacks() && !std::exchange(each.has_warned_of_stacks, true))
        runtime::warn(
            fmt::format("PyTorch's {} flight entries are saved without stacks, which wait for Python", each.name));
    }
  }

  // If Python's exit hook has run, this finds nothing left to do.
  void stop() override { end(false); }

  std::optional<capture::DumpCause> find_stall() override {
    if (const std::optional<capture::ProcessEvent> signal = take_end_signal()) save_before_signal(*signal);
    const std::lock_guard lock(mutex_);
    if (has_ended_) return std::nullopt;
    u64 changes = 0;
    for (FollowedBackend& each : backends_) {
      if (each.recorder && !each.stall_check) each.stall_check.emplace(each.kind, *each.recorder, settings_.timeout);
      if (!each.stall_check) continue;
      if (const std::optional<milliseconds> waited = each.stall_check->poll()) {
        return capture::DumpCause{capture::DumpTrigger::timeout,
                                  fmt::format("rank {}: no {} collective has progressed in {} ms", settings_.rank,
                                              each.is_nccl() ? "NCCL" : "Gloo", waited->count())};
      }
      changes += each.stall_check->changes();
    }
    if (reporter_ == nullptr || !reporter_->has_become_idle(changes)) return std::nullopt;
    return capture::DumpCause{capture::DumpTrigger::idle,
                              fmt::format("rank {}: its main thread has stood still for {} ms, with no collective",
                                          settings_.rank, settings_.timeout.count())};
  }

  capture::Progress progress(bool with_groups) override {
    const std::lock_guard lock(mutex_);
    capture::Progress progress;
    for (const FollowedBackend& each : backends_) {
      if (!each.stall_check) continue;
      progress.changes += each.stall_check->changes();
      if (with_groups) std::ranges::move(each.stall_check->calls(), std::back_inserter(progress.groups));
    }
    return progress;
  }

 private:
  static unsigned bit_of(Backend backend) { return 2U << static_cast<unsigned>(backend); }

  void wait_for_gloo() {
    if ((noticed_ & bit_of(Backend::gloo)) != 0 && is_saving_) gloo_results_.wait();
  }

  // The extension has no digit, since the last number in a dump's name is taken as its rank. Few jobs use more than one
  // of NCCL's back ends.
  [[nodiscard]] std::string extension_for(Backend backend) const {
    if (backend == Backend::gloo) return "gloo.pickle";
    constexpr std::array kExtensions = {"nccl.pickle", "nccl-second.pickle", "nccl-third.pickle"};
    return kExtensions.at(static_cast<size_t>(std::ranges::count_if(backends_, &FollowedBackend::is_nccl)));
  }

  // The signal's handler holds up the process meanwhile, perhaps with the GIL or another lock.
  void save_before_signal(const capture::ProcessEvent& signal) {
    const EndSignalRelease release;
    reporter_->add(signal);
    const std::lock_guard lock(mutex_);
    if (has_ended_) return;
    reporter_->save_stacks();
    save(milliseconds(600));
    save_empty_dump();
  }

  // The launcher ends the other ranks once this process has gone, so they are asked to dump now.
  void note_failure(const capture::ProcessEvent& exception) {
    std::unique_lock lock(mutex_);
    if (reporter_ == nullptr || has_ended_ || others_have_noticed_) return;
    others_have_noticed_ = runtime::in(milliseconds(400));
    lock.unlock();
    reporter_->add(exception);
    session_->request_job_dump(
        {capture::DumpTrigger::failure, fmt::format("rank {} raised {}", settings_.rank, exception.type)});
  }

  void leave_python() {
    wait_for_gloo();
    end();
    if (reporter_ != nullptr) reporter_->add({.event = capture::ProcessEvent::Kind::script_end});
    if (others_have_noticed_) std::this_thread::sleep_until(*others_have_noticed_);
  }

  void open_late(int rank) {
    const std::lock_guard lock(mutex_);
    if (!has_begun_ || has_ended_ || session_ != nullptr) return;
    if (rank >= 0) settings_.rank = rank;
    open();
  }

  void open() {
    // PyTorch holds the entries, so a black box or a keeper would save nothing.
    settings_.black_box = settings_.keeper = false;
    start_collector(*this, capture::kTorchCollector, {settings_});
  }

  // Every job has Gloo's recorder, so that one may be empty beside NCCL's. A recorder that is missing or does not
  // answer gets a separate message.
  void warn_if_no_entries() {
    const bool has_nccl = std::ranges::any_of(backends_, &FollowedBackend::is_nccl);
    const bool is_empty = std::ranges::all_of(backends_, [&](const FollowedBackend& each) {
      return each.is_nccl() != has_nccl || (each.has_found_nothing && each.version_on_disk == 0);
    });
    if (!is_empty || !has_group_ || std::exchange(has_warned_of_no_entries_, true)) return;
    runtime::warn(fmt::format(
        "rank {} has a PyTorch process group, but PyTorch gave NO {}FLIGHT ENTRIES. If it has made collectives, they "
        "are missing: TORCH_FR_BUFFER_SIZE must not be 0, and the back end must be NCCL (PyTorch 2.7 to 2.16, with no "
        "blocking wait before 2.15) or Gloo (from 2.8)",
        settings_.rank, has_nccl ? "NCCL " : ""));
  }

  // After this, the interpreter would kill any thread that asks for the GIL, so no such thread is started.
  void end(bool python_lives = true) {
    const EndSignalRelease nothing_left_to_save;
    is_saving_ = false;
    std::unique_lock lock(mutex_);
    if (std::exchange(has_ended_, true) || session_ == nullptr || !session_->is_open()) return;
    has_python_ = has_python_ && python_lives;
    // The launcher's SIGTERM may stop this thread at any moment, long before the stacks have come.
    version_ += 2;
    for (FollowedBackend& each : backends_) {
      if (each.recorder && has_python_) each.without_stacks.start(writing(each, false, version_));
    }
    const runtime::Deadline deadline = runtime::in(milliseconds(5000));
    for (const FollowedBackend& each : backends_) static_cast<void>(each.with_stacks.wait(deadline));
    save(milliseconds(5000));
    for (const FollowedBackend& each : backends_) {
      // If PyTorch answers at all, its stacks are merely slow: there may be many, or another thread has the GIL.
      if (each.without_stacks.wait(deadline) && has_python_)
        static_cast<void>(each.with_stacks.wait(runtime::in(std::chrono::minutes(1))));
      if (each.awaits_stacks())
        runtime::warn(
            fmt::format("PyTorch's {} flight entries have no stacks, as Python did not give them", each.name));
      if (each.stall_check) each.stall_check->wait(deadline);
    }
    warn_if_no_entries();
    lock.unlock();
    session_->session().close();
  }

  // Writes an empty dump, so that a rank with no collectives is not mistaken for a rank that left no dump. All back
  // ends must be empty, because an NCCL job also has Gloo's recorder, which answers while NCCL's is blocked.
  void save_empty_dump() {
    bool is_empty = true;
    for (FollowedBackend& each : backends_) {
      // A thread that holds the mutex is writing entries, and the disk may hang.
      const std::unique_lock lock(each.file_mutex, std::try_to_lock);
      const std::string pickle = lock ? std::exchange(each.empty_pickle, {}) : "";
      is_empty = is_empty && !pickle.empty() && each.version_on_disk == 0;
      if (is_empty && &each == &backends_.back()) each.write(session_->session().capture_path(), pickle);
    }
  }

  // Stacks need the GIL. If they are slow to come, the entries are saved without stacks, and saved again if the stacks
  // arrive.
  void save(milliseconds timeout) {
    const runtime::Deadline deadline = runtime::in(timeout);
    const runtime::Deadline short_deadline = runtime::in(timeout / 4);
    version_ += 2;
    for (FollowedBackend& each : backends_) {
      if (each.recorder && has_python_) each.with_stacks.start(writing(each, true, version_ + 1));
    }
    for (FollowedBackend& each : backends_) {
      if (each.recorder && !(has_python_ && each.with_stacks.wait(short_deadline)))
        each.without_stacks.start(writing(each, false, version_));
    }
    for (const FollowedBackend& each : backends_) {
      const bool has_stacks = each.with_stacks.wait(deadline);
      if (!each.without_stacks.wait(deadline) && !(has_python_ && has_stacks)) {
        runtime::warn(fmt::format("PyTorch has not given its {} flight entries in {} ms; they are saved if it does",
                                  each.name, timeout.count()));
      }
    }
  }

  std::function<void()> writing(FollowedBackend& backend, bool with_stacks, u64 first_version) const {
    return [this, &backend, with_stacks, first_version, &session = *session_] {
      const bool can_have_stacks = with_stacks && forbid_imports_on_this_thread();
      for (u64 version = first_version;;) {
        nlohmann::json origin = session.dump_origin();
        if (const int64_t time = left_group_at_; time != 0) origin["left_group"] = time;
        const std::string pickle = with_identity(backend.recorder->pickle(can_have_stacks), std::move(origin));
        const std::lock_guard lock(backend.file_mutex);
        if (pickle.find("profiling_name") == std::string::npos) {
          backend.empty_pickle = pickle;
          backend.has_found_nothing = true;
          return;
        }
        if (version >= backend.version_on_disk) {
          backend.version_on_disk = version;
          return backend.write(session.session().capture_path(), pickle);
        }
        if (!with_stacks) return;
        // A later dump was saved without stacks while this call waited for them, so fetch the entries again.
        version = backend.version_on_disk + 1;
      }
    };
  }

  int pid_ = getpid();
  std::atomic<unsigned> noticed_ = 0;  ///< A bit for any group, and then one for each back end.
  std::mutex follow_mutex_;

  std::atomic<bool> has_group_ = false;
  std::atomic<bool> is_saving_ = false;  ///< The session is open, and the last entries have not been saved yet.
  std::atomic<int64_t> left_group_at_ = 0;
  GlooResults gloo_results_;

  std::mutex mutex_;  ///< Every wait for PyTorch or Python under this mutex has a timeout.
  CollectorSession* session_ = nullptr;
  ProcessReporter* reporter_ = nullptr;  ///< Null without Python.
  std::list<FollowedBackend> backends_;
  Settings settings_;
  std::optional<runtime::Deadline> others_have_noticed_;  ///< Set if Python has failed.
  bool has_begun_ = false;
  bool has_python_ = false;
  bool has_ended_ = false;
  bool has_warned_of_no_entries_ = false;
  u64 version_ = 0;
};

}  // namespace
}  // namespace warptape::collectors::torch

/// `backend` is PyTorch's name for a back end. Any other text only says that the process has a group, and null
/// that it is setting up its first.
extern "C" __attribute__((visibility("default"))) void warptape_follow_torch(const char* backend) noexcept {
  namespace torch = warptape::collectors::torch;
  warptape::runtime::ErrorLatch().guard([&] {
    torch::TorchFollower::of_this_process().follow(torch::backend_named(backend != nullptr ? backend : ""),
                                                   backend != nullptr);
  });
}

extern "C" __attribute__((visibility("default"))) void warptape_leave_torch_group() noexcept {
  warptape::runtime::ErrorLatch().guard(
      [] { warptape::collectors::torch::TorchFollower::of_this_process().leave_group(); });
}
