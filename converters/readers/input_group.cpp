#include "readers/input_group.hpp"

#include "model/worker.hpp"
#include "readers/format_table.hpp"
#include "readers/npkit/dump.hpp"

namespace warptape::readers {
namespace {

class GroupOpener {
 public:
  GroupOpener(model::Texts& texts, Detail detail, const Progress& progress, uint64_t newest_collectives)
      : texts_(texts), detail_(detail), progress_(progress), newest_collectives_(newest_collectives) {}

  /// Flight dumps and Kineto traces need little memory to read, and a job has many, so several are opened at once.
  [[nodiscard]] static bool opens_in_parallel(const InputGroup& group) {
    const auto open = kFormats.at(group.format).open;
    return group.kind == InputGroup::Kind::file && (open == open_flight_dump || open == open_kineto);
  }

  Opened open(const InputGroup& group) {
    Opened opened;
    const Context context{texts_, [&](const std::string& damage) { opened.damage.push_back(damage); }, log_tables_,
                          detail_, group.process};
    try {
      opened.source = source_of(group, context);
      opened.source->log.keep_newest(newest_collectives_);
      opened.source->summary.folder =
          group.kind == InputGroup::Kind::npkit_rank ? group.path : group.path.parent_path();
    } catch (const model::UsageError& error) {
      opened.failure = error.what();
      opened.failure_names_file = true;
    } catch (const std::runtime_error& error) {
      opened.failure = error.what();
    }
    return opened;
  }

 private:
  std::unique_ptr<model::Source> source_of(const InputGroup& group, const Context& context) {
    if (group.kind == InputGroup::Kind::session) return open_session(readable(group.session), context);
    if (group.kind == InputGroup::Kind::npkit_rank) return open_npkit(group);
    return kFormats.at(group.format).open(file_on_disk(group.path, progress_), context);
  }

  [[nodiscard]] SessionFiles readable(SessionFiles session) const {
    const auto attach = [&](InputFile& file) {
      if (!file.open) file = file_on_disk(file.path, progress_);
    };
    if (session.capture) attach(*session.capture);
    for (auto& [time, dump] : session.dumps) attach(dump);
    return session;
  }

  std::unique_ptr<model::Source> open_npkit(const InputGroup& group) {
    std::shared_ptr<const NpkitEvents>& events = npkit_events_[group.npkit_header.get()];
    if (!events) events = std::make_shared<NpkitEvents>(parse_npkit_header(*group.npkit_header, texts_));
    std::map<NpkitFileName, InputFile> files;
    for (const std::filesystem::path& path : group.files) {
      if (const auto name = parse_npkit_file_name(path)) files.emplace(*name, file_on_disk(path, progress_));
    }
    return open_npkit_rank(files, events, texts_);
  }

  model::Texts& texts_;
  Detail detail_;
  const Progress& progress_;
  uint64_t newest_collectives_;
  std::shared_ptr<model::LogTables> log_tables_ = std::make_shared<model::LogTables>();
  std::map<const std::string*, std::shared_ptr<const NpkitEvents>> npkit_events_;
};

}  // namespace

InputFile file_on_disk(const std::filesystem::path& path, const Progress& progress) {
  auto is_cut = std::make_shared<bool>();
  return {path, [path, progress, is_cut] { return open_file(path, progress, is_cut); }, is_cut};
}

std::vector<Opened> open_groups(const std::vector<InputGroup>& groups, model::Texts& texts, Detail detail,
                                const Progress& progress, uint64_t newest_collectives) {
  GroupOpener opener(texts, detail, progress, newest_collectives);
  std::vector<std::packaged_task<Opened()>> logs;
  for (const InputGroup& group : groups) {
    if (GroupOpener::opens_in_parallel(group)) logs.emplace_back([&] { return opener.open(group); });
  }
  model::in_parallel(logs.size(), [&](size_t index) { logs[index](); });
  std::vector<Opened> all;
  all.reserve(groups.size());
  auto log = logs.begin();
  for (const InputGroup& group : groups)
    all.push_back(GroupOpener::opens_in_parallel(group) ? (log++)->get_future().get() : opener.open(group));
  return all;
}

}  // namespace warptape::readers
