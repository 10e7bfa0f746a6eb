#include "writers/perfetto_tracks.hpp"

#include <protozero/pbf_writer.hpp>

#include "writers/written.hpp"

namespace warptape::writers {
namespace {

// From Perfetto's track_descriptor.proto.
enum DescriptorField : protozero::pbf_tag_type {
  kUuid = 1,
  kTrackName = 2,
  kParentUuid = 5,
  kCounter = 8,
  kChildOrdering = 11,
  kSiblingOrder = 12,
  kSiblingMerging = 15
};
constexpr int kExplicitOrder = 3;
constexpr int kNeverMerge = 2;

/// A track with more children shows them in closed groups of this many.
constexpr int64_t kGroupSize = 64;
/// It leaves room for a track's lanes and counters to come right after it.
constexpr int64_t kOrderStep = 1024;

}  // namespace

// Perfetto orders only the children of plain tracks, so the ranks need a parent and cannot be processes.
PerfettoTracks::PerfettoTracks(const model::Timeline& timeline, std::function<void(const std::string&)> write)
    : timeline_(timeline), write_(std::move(write)), nodes_{{.parent = 0, .name = "ranks", .order = 0}} {}

size_t PerfettoTracks::add_node(size_t parent, std::string name, int64_t order) {
  nodes_.push_back({.parent = parent, .name = std::move(name), .order = order});
  return nodes_.size() - 1;
}

uint32_t PerfettoTracks::add(const model::Track& track) {
  const auto child = [&](size_t parent, const std::string& name, std::optional<int64_t> order) {
    const auto [known, is_new] = nodes_[parent].children.try_emplace(name, nodes_.size());
    const size_t node = known->second;
    if (is_new) add_node(parent, name, order.value_or((std::ssize(nodes_[parent].children) - 1) * kOrderStep));
    return node;
  };
  size_t node = child(0, rank_label(track.rank, timeline_), track.rank * kOrderStep);
  for (const std::string& name : track.path) node = child(node, name, {});
  if (nodes_[node].is_taken)
    node = add_node(nodes_[node].parent, nodes_[node].name, nodes_[node].order + kOrderStep / 2);
  nodes_[node].is_taken = true;
  lanes_.push_back({node});
  return static_cast<uint32_t>(lanes_.size() - 1);
}

uint64_t PerfettoTracks::of_row(model::Row row) {
  std::vector<size_t>& lanes = lanes_[row.track];
  if (lanes.size() <= row.lane) lanes.resize(row.lane + 1);
  if (lanes[row.lane] == 0) {
    const Node& first = nodes_[lanes[0]];
    lanes[row.lane] = add_node(first.parent, first.name + " +" + std::to_string(row.lane),
                               first.order + std::min<int64_t>(row.lane, kOrderStep / 2 - 2));
  }
  return describe(lanes[row.lane]);
}

uint64_t PerfettoTracks::of_counter(uint32_t track, model::Text name) {
  size_t& node = counters_[{track, name.index()}];
  if (node == 0) {
    const Node& owner = nodes_[lanes_[track][0]];
    node = add_node(owner.parent, name.string() + " (" + owner.name + ")", owner.order + kOrderStep / 2 - 1);
    nodes_[node].is_counter = true;
  }
  return describe(node);
}

size_t PerfettoTracks::shown_parent(size_t node) {
  const size_t parent = nodes_[node].parent;
  if (std::ssize(nodes_[parent].children) <= kGroupSize && nodes_[node].order < kGroupSize * kOrderStep) return parent;
  const int64_t group = nodes_[node].order / kOrderStep / kGroupSize;
  const auto [known, is_new] = nodes_[parent].groups.try_emplace(group, nodes_.size());
  const size_t found = known->second;
  if (is_new) {
    const std::string range =
        std::to_string(group * kGroupSize) + " to " + std::to_string((group + 1) * kGroupSize - 1);
    add_node(parent, (parent == 0 ? "ranks " : "tracks ") + range, group * kGroupSize * kOrderStep);
    nodes_.back().is_group = true;
  }
  return found;
}

uint64_t PerfettoTracks::describe(size_t node) {
  const uint64_t uuid = node + 1;
  if (nodes_[node].is_described) return uuid;
  nodes_[node].is_described = true;
  std::string bytes;
  protozero::pbf_writer message(bytes);
  message.add_uint64(kUuid, uuid);
  if (node != 0)
    message.add_uint64(kParentUuid, describe(nodes_[node].is_group ? nodes_[node].parent : shown_parent(node)));
  const Node& own = nodes_[node];
  message.add_string(kTrackName, own.name);
  message.add_int32(kSiblingOrder, static_cast<int32_t>(std::clamp<int64_t>(own.order, INT32_MIN, INT32_MAX)));
  if (own.is_counter) {
    message.add_message(kCounter, "", 0);
  } else {
    message.add_enum(kChildOrdering, kExplicitOrder);
    message.add_enum(kSiblingMerging, kNeverMerge);
  }
  write_(bytes);
  return uuid;
}

}  // namespace warptape::writers
