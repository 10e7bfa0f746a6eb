#include "readers/parcel.hpp"

#include "model/worker.hpp"
#include "readers/format_table.hpp"
#include "readers/npkit/dump.hpp"

namespace warptape::readers {
namespace {

class ParcelOpener {
 public:
  ParcelOpener(model::Texts& texts, FlightUse flight_use, const Progress& progress)
      : texts_(texts), flight_use_(flight_use), progress_(progress) {}

  /// Such a parcel uses no texts, so several can be opened at once.
  [[nodiscard]] bool gives_only_a_log(const Parcel& parcel) const {
    return flight_use_ == FlightUse::logs && parcel.kind == Parcel::Kind::file &&
           kFormats.at(parcel.format).open == open_flight_dump;
  }

  Opened open(const Parcel& parcel) {
    Opened opened;
    const Context context{texts_, [&](const std::string& damage) { opened.damage.push_back(damage); },
                          flight_use_ == FlightUse::spans ? nullptr : &log_tables_, !gives_only_a_log(parcel)};
    try {
      opened.source = source_of(parcel, context);
      opened.source->summary.folder = parcel.kind == Parcel::Kind::npkit_rank ? parcel.path : parcel.path.parent_path();
    } catch (const model::UsageError& error) {
      opened.failure = error.what();
      opened.failure_names_file = true;
    } catch (const std::runtime_error& error) {
      opened.failure = error.what();
    }
    return opened;
  }

 private:
  std::unique_ptr<model::Source> source_of(const Parcel& parcel, const Context& context) {
    if (parcel.kind == Parcel::Kind::session) return open_session(readable(parcel.session), context);
    if (parcel.kind == Parcel::Kind::npkit_rank) return open_npkit(parcel);
    return kFormats.at(parcel.format).open(file_on_disk(parcel.path, progress_), context);
  }

  [[nodiscard]] SessionFiles readable(SessionFiles session) const {
    const auto attach = [&](InputFile& file) {
      if (!file.open) file = file_on_disk(file.path, progress_);
    };
    if (session.capture) attach(*session.capture);
    for (auto& [time, dump] : session.dumps) attach(dump);
    return session;
  }

  std::unique_ptr<model::Source> open_npkit(const Parcel& parcel) {
    std::shared_ptr<const NpkitEvents>& events = npkit_events_[parcel.npkit_header.get()];
    if (!events) events = std::make_shared<NpkitEvents>(parse_npkit_header(*parcel.npkit_header, texts_));
    std::map<NpkitFileName, InputFile> files;
    for (const std::filesystem::path& path : parcel.files) {
      if (const auto name = parse_npkit_file_name(path)) files.emplace(*name, file_on_disk(path, progress_));
    }
    return open_npkit_rank(files, events, texts_);
  }

  model::Texts& texts_;
  FlightUse flight_use_;
  const Progress& progress_;
  model::LogTables log_tables_;
  std::map<const std::string*, std::shared_ptr<const NpkitEvents>> npkit_events_;
};

}  // namespace

InputFile file_on_disk(const std::filesystem::path& path, const Progress& progress) {
  auto is_cut = std::make_shared<bool>();
  return {path, [path, progress, is_cut] { return open_file(path, progress, is_cut); }, is_cut};
}

std::vector<Opened> open_parcels(const std::vector<Parcel>& parcels, model::Texts& texts, FlightUse flight_use,
                                 const Progress& progress) {
  ParcelOpener opener(texts, flight_use, progress);
  std::vector<std::packaged_task<Opened()>> logs;
  for (const Parcel& parcel : parcels) {
    if (opener.gives_only_a_log(parcel)) logs.emplace_back([&] { return opener.open(parcel); });
  }
  model::in_parallel(logs.size(), [&](size_t index) { logs[index](); });
  std::vector<Opened> all;
  all.reserve(parcels.size());
  auto log = logs.begin();
  for (const Parcel& parcel : parcels)
    all.push_back(opener.gives_only_a_log(parcel) ? (log++)->get_future().get() : opener.open(parcel));
  return all;
}

}  // namespace warptape::readers
