// All the collectives that one source reports. Every reader fills this log, and every command reads it.
#pragma once

#include <functional>

#include "model/collective.hpp"
#include "model/paged_bytes.hpp"

namespace warptape::model {

struct GroupNote {
  std::string description;
  std::shared_ptr<const std::vector<int>> members;  ///< Null if they are not known.
  uint32_t size = 0;                                ///< For a group of which only the size is known.
};

/// The last numbers that PyTorch counted in a group. They include sends and receives.
struct GroupStatus {
  int64_t enqueued = 0;
  int64_t completed = 0;
};

/// What a flight recorder says of its entries as a whole.
struct RecorderState {
  /// The id by which the process knows each group, by the group's name and back end.
  std::map<std::pair<std::string, std::string>, int> local_ids;
  std::map<int, GroupStatus> statuses;  ///< By local id.

  bool is_whole = false;  ///< The log has every entry since the recorder started.
  bool is_cut = false;    ///< The newest entries may be missing.
  /// Its numbers count more than the group's collectives, so they cannot be matched with other ranks'.
  bool has_own_numbers = false;
  Time last_time = 0;      ///< The latest time that an entry mentions.
  Time dumped_at = 0;      ///< Zero if that is not known.
  Time left_group_at = 0;  ///< When its process last destroyed a group. Zero if it is not known to have.
  int64_t timeout_ns = 0;
};

/// A record takes about 25 bytes, since only its differences from the record before are stored. A long log goes to a
/// temporary file. A flight dump's entries are in the order of their creation.
class CollectiveLog {
 public:
  /// `own_details` are those that the record's site lacks because they differ from call to call, such as the sizes of
  /// an all-to-all. They are keys and values by turns, each ended by a zero byte.
  using Use = std::function<void(const Collective& collective, std::string_view own_details)>;

  void append(const Collective& collective, std::string_view own_details = {});
  /// After the last append().
  void close() const { bytes_.release(); }

  /// Leaves what a recorder with a smaller buffer would have: the records from `count` before the oldest unfinished
  /// one, or else the last `count`.
  void keep_newest(uint64_t count);

  void for_each(const Use& use) const;

  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] uint64_t size() const { return size_; }
  /// Whether keep_newest() has left out any record.
  [[nodiscard]] bool is_shortened() const { return is_shortened_; }
  /// An empty log gives a record with no site.
  [[nodiscard]] const Collective& front() const { return first_; }
  [[nodiscard]] const Collective& back() const { return last_; }
  [[nodiscard]] bool has(Origin origin) const { return (origins_ >> static_cast<int>(origin) & 1) != 0; }
  /// Whether any record's timing is not exact.
  [[nodiscard]] bool has_inexact_times() const { return has_inexact_times_; }

  /// Owns the sites that the records point to.
  std::shared_ptr<LogTables> tables;
  RecorderState recorder;

 private:
  PagedBytes bytes_;
  uint64_t size_ = 0;
  Collective first_;
  Collective last_;
  uint8_t origins_ = 0;
  bool has_inexact_times_ = false;
  bool is_shortened_ = false;
};

/// Adds one detail to a record's own.
inline void add_own_detail(std::string& own_details, std::string_view key, std::string_view value) {
  for (const std::string_view part : {key, value}) own_details.append(part.substr(0, part.find('\0'))).push_back('\0');
}

}  // namespace warptape::model
