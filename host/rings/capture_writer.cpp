#include "rings/capture_writer.hpp"

#include "capture/problem_names.hpp"
#include "rings/site_registry.hpp"

namespace warptape::runtime {

using capture::Notes;
using Content = CaptureFile::Content;

CaptureWriter::CaptureWriter(const capture::Process& process, const Settings& settings,
                             capture::SessionLog& session_log, ErrorLatch& latch, Gather gather)
    : session_log_(session_log),
      latch_(latch),
      gather_(std::move(gather)),
      keeps_all_(settings.keep == Keep::all),
      file_(process.capture, capture::encode({.processes = {process}}, process.host_time, process.host_time),
            settings.capture_bytes, latch),
      is_over_(!keeps_all_),
      thread_("warptape-notes", latch, [this](PeriodicThread::Reason reason) { return step(reason); }) {}

template <class Note>
void CaptureWriter::queue(std::vector<Note> Notes::* list, Note note) {
  if (is_over_) return;
  std::unique_lock lock(mutex_);
  // The rarer kinds of note are needed to read the others, so they have extra room that launches cannot fill.
  if (pending_count_ >= (std::is_same_v<Note, capture::Launch> ? kMaxPending : 2 * kMaxPending)) {
    ++dropped_;
    return;
  }
  (pending_.*list).push_back(std::move(note));
  if (pending_count_++ == 0) pending_since_ = platform::now();
  if (pending_count_ != kBatch) return;
  lock.unlock();
  thread_.wake();
}

// The names must be in the session log before a kernel that uses them can run, and perhaps crash.
void CaptureWriter::note(capture::Launch launch) {
  note_new_sites();
  session_log_.add(launch);
  queue(&Notes::launches, std::move(launch));
}

void CaptureWriter::note(capture::Device device) {
  session_log_.add_permanent({.devices = {device}});
  queue(&Notes::devices, std::move(device));
}

void CaptureWriter::note(capture::Group group) {
  session_log_.add_permanent({.groups = {group}});
  queue(&Notes::groups, std::move(group));
}

void CaptureWriter::note(const capture::ClockSample& sample) {
  session_log_.add(sample);
  queue(&Notes::clock_samples, sample);
}

void CaptureWriter::note(capture::Checkpoint checkpoint) {
  if (const std::lock_guard lock(mutex_); keeps_all_) last_checkpoints_[checkpoint.device] = checkpoint;
  queue(&Notes::checkpoints, std::move(checkpoint));
}

void CaptureWriter::note(const capture::Omission& omission) { queue(&Notes::omissions, omission); }

void CaptureWriter::note(const capture::RunningTotal& total) { queue(&Notes::running_totals, total); }

void CaptureWriter::note_new_sites() {
  if (!has_sites_after(sites_noted_)) return;
  const std::lock_guard lock(sites_mutex_);
  const std::vector<capture::Site> sites = sites_after(sites_noted_);
  for (auto first = sites.begin(); first != sites.end();) {
    const auto end = first + std::min<ptrdiff_t>(sites.end() - first, kBatch);
    session_log_.add_permanent({.sites = {std::exchange(first, end), end}});
  }
  if (const std::lock_guard pending(mutex_); !is_over_)
    pending_.sites.insert(pending_.sites.end(), sites.begin(), sites.end());
  sites_noted_ += sites.size();
}

void CaptureWriter::add(capture::EventBlock& block, capture::EventEncoder& encoder) {
  if (keeps_events()) {
    // Notes go first, so that whenever the process is killed, the events in its file have their notes.
    write_pending(false);
    const capture::EventEncoder::Sealed sealed = encoder.seal(block);
    file_.append(Content::events, sealed.events, std::string(sealed.bytes));
  } else if (keeps_all_) {
    events_past_limit_ += static_cast<u64>(std::ranges::count_if(block.events, [](const capture::Event& event) {
      return !detail::is_control(event.site, detail::Control::continuation);
    }));
  }
  block.runs.clear();
  block.events.clear();
}

Duration CaptureWriter::step(PeriodicThread::Reason reason) {
  write_pending(reason == PeriodicThread::Reason::stop);
  if (reason == PeriodicThread::Reason::stop) write_ending();
  return std::chrono::milliseconds(250);
}

void CaptureWriter::write_pending(bool is_last) {
  note_new_sites();
  const std::lock_guard writing(writing_mutex_);
  if (is_over_) return;
  const bool is_full = file_.is_full();
  const auto write_after_own = [&](const Notes& gathered) {
    std::unique_lock lock(mutex_);
    Notes notes = std::exchange(pending_, {});
    const u64 since = std::exchange(pending_count_, 0) != 0 ? pending_since_ : platform::now();
    lock.unlock();
    if (is_full) notes.checkpoints = {{0, 0, {{capture::problem::kCapturesFull, 1}}}};
    // An entry's group was noted before the entry was made, so it is in `notes` or was written earlier.
    write(notes, since);
    write(gathered, since);
  };
  lost_elsewhere_ = gather_(write_after_own, is_last || is_full);
  is_over_ = is_full;
}

void CaptureWriter::write(const Notes& notes, u64 since) {
  const size_t count = notes.devices.size() + notes.sites.size() + notes.launches.size() + notes.groups.size() +
                       notes.flight_entries.size() + notes.stacks.size() + notes.state_changes.size() +
                       notes.clock_samples.size() + notes.checkpoints.size() + notes.omissions.size() +
                       notes.running_totals.size();
  if (count == 0) return;
  file_.append(Content::notes, count, seal(capture::encode(notes, since, platform::now())));
}

void CaptureWriter::write_ending() {
  // The counts of refused chunks are final only once the queue is empty.
  file_.wait_until_written(in(std::chrono::seconds(4)));
  const u64 now = platform::now();
  std::unique_lock lock(mutex_);
  Notes notes{
      .endings = {{now,
                   {{capture::problem::kNotesDropped, dropped_ + lost_elsewhere_ + file_.refused(Content::notes)},
                    {capture::problem::kEventsPastLimit, events_past_limit_ + file_.refused(Content::events)},
                    {capture::problem::kTracingSwitchedOff, latch_.tripped() ? 1 : 0}}}}};
  if (file_.is_full()) {
    notes.checkpoints = {{0, 0, {{capture::problem::kCapturesFull, 1}}}};
    for (const auto& [device, checkpoint] : last_checkpoints_)
      notes.checkpoints.push_back({device, 0, checkpoint.problems});
  }
  lock.unlock();
  file_.append(Content::ending, 1, seal(capture::encode(notes, now, now)));
}

bool CaptureWriter::flush(Deadline deadline) { return thread_.flush(deadline) && file_.wait_until_written(deadline); }

bool CaptureWriter::close(Deadline deadline) { return thread_.stop(deadline) && file_.wait_until_written(deadline); }

}  // namespace warptape::runtime
