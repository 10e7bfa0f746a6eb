#include "writers/open_scopes_text.hpp"

#include <fmt/format.h>

#include <cmath>

#include "model/ranges.hpp"
#include "writers/json_text.hpp"
#include "writers/table.hpp"

namespace warptape::writers {
namespace {

using analysis::OpenChannel;
using analysis::OpenScope;

nlohmann::ordered_json value_json(const model::Value& value) {
  return std::visit(
      []<class T>(const T& held) {
        if constexpr (std::is_same_v<T, model::Text>) {
          return nlohmann::ordered_json(held.string());
        } else {
          return nlohmann::ordered_json(held);
        }
      },
      value);
}

/// Channels of one kernel that stand in the same scopes.
class Alike {
 public:
  void add(const OpenChannel& channel, const std::string& origin) {
    origin_ = origin;
    channels_.push_back(&channel);
    ranks_.insert(channel.rank);
  }

  [[nodiscard]] size_t size() const { return channels_.size(); }

  [[nodiscard]] std::string text() const {
    const OpenChannel& first = *channels_.front();
    std::string text = printable(fmt::format("{}{}, {}: {}{}", model::ranks_text(ranks_), origin_,
                                             first.kernel.empty() ? "host" : first.kernel, first.label,
                                             size() == 1 ? "" : fmt::format(" and {} more", size() - 1))) +
                       '\n';
    if (first.has_lost_outer) text += "    (older records were overwritten, so outer scopes may be missing)\n";
    if (first.scopes.empty()) text += "    (in no scope)\n";
    for (size_t depth = 0; depth < first.scopes.size(); ++depth) {
      const OpenScope& scope = first.scopes[depth];
      text += printable(fmt::format("    {}{}  for {}  at {}", scope.name, fields_at(depth),
                                    duration_text(static_cast<double>(scope.open_ns)), scope.source)) +
              '\n';
    }
    return text;
  }

 private:
  /// Where the channels differ, the least and the greatest value.
  [[nodiscard]] std::string fields_at(size_t depth) const {
    std::map<std::string, std::set<nlohmann::ordered_json>> values;
    for (const OpenChannel* channel : channels_) {
      for (const model::Arg& field : channel->scopes[depth].fields) {
        const bool is_nan = std::holds_alternative<double>(field.value) && std::isnan(std::get<double>(field.value));
        values[field.key.string()].insert(is_nan ? nlohmann::ordered_json() : value_json(field.value));
      }
    }
    std::string text;
    for (const auto& [key, all] : values)
      text += fmt::format("  {} {}{}", key, dump(*all.begin()), all.size() == 1 ? "" : " to " + dump(*all.rbegin()));
    return text;
  }

  std::vector<const OpenChannel*> channels_;
  std::set<int> ranks_;
  std::string origin_;
};

std::map<std::string, Alike> fold(const std::vector<OpenChannel>& channels, bool by_peer) {
  // A folder may hold several runs.
  std::map<int, std::set<int64_t>> processes;
  std::set<std::string> jobs;
  for (const OpenChannel& channel : channels) {
    processes[channel.rank].insert(channel.pid);
    jobs.insert(channel.job);
  }
  std::map<std::string, Alike> groups;
  for (const OpenChannel& channel : channels) {
    const std::string origin = (jobs.size() > 1 ? fmt::format(" of job \"{}\"", channel.job) : "") +
                               (processes[channel.rank].size() > 1 ? fmt::format(" (pid {})", channel.pid) : "");
    std::string key =
        fmt::format("{:10}{}\n{}\n{}", by_peer ? channel.rank : 0, origin, channel.kernel, channel.has_lost_outer);
    for (const OpenScope& scope : channel.scopes) {
      key += fmt::format("\n{}\n{}", scope.name, scope.source);
      for (const model::Arg& field : scope.fields)
        key += by_peer && field.key.string() == "peer" ? dump(value_json(field.value)) : "";
    }
    groups[key].add(channel, origin);
  }
  return groups;
}

}  // namespace

nlohmann::ordered_json json_of(const OpenChannel& channel) {
  auto scopes = nlohmann::ordered_json::array();
  for (const OpenScope& scope : channel.scopes) {
    auto& item = scopes.emplace_back(
        nlohmann::ordered_json{{"name", scope.name}, {"source", scope.source}, {"open_ns", scope.open_ns}});
    for (const model::Arg& field : scope.fields) item[field.key.string()] = value_json(field.value);
  }
  return {{"rank", channel.rank},       {"job", channel.job},
          {"pid", channel.pid},         {"kernel", channel.kernel},
          {"channel", channel.label},   {"outer_scopes_overwritten", channel.has_lost_outer},
          {"scopes", std::move(scopes)}};
}

nlohmann::ordered_json json_of(const analysis::OpenProxyOperation& operation) {
  nlohmann::ordered_json item = {{"rank", operation.rank}, {"direction", operation.is_send ? "send" : "receive"}};
  for (const model::Arg& arg : operation.args) item[arg.key.string()] = value_json(arg.value);
  return item;
}

std::string proxy_operations_text(const std::vector<analysis::OpenProxyOperation>& operations, size_t most) {
  std::string text;
  for (const auto& operation : std::span(operations).first(std::min(operations.size(), most))) {
    nlohmann::ordered_json item = json_of(operation);
    const auto word = [&](const char* key) {
      return item[key].is_string() ? item[key].get<std::string>() : dump(item[key]);
    };
    std::string line = fmt::format("rank {}, communicator {}, operation {}, channel {}: {} peer {}: {}", operation.rank,
                                   word("communicator"), word("operation"), word("channel"),
                                   operation.is_send ? "to" : "from", word("peer"), word("status"));
    if (item["still_ns"].is_number())
      line += fmt::format(" at step {} of {}, for {}", word("done"), word("steps"),
                          duration_text(item["still_ns"].get<double>()));
    text += printable(line) + '\n';
  }
  if (operations.size() <= most) return text;
  return text +
         fmt::format("and {} more; `warptape scopes --json` lists every proxy operation\n", operations.size() - most);
}

// The odd ones out come first. Whom a channel waits for is too telling to be folded, unless the job is large.
std::string channels_text(const std::vector<OpenChannel>& channels, size_t most) {
  std::map<std::string, Alike> groups = fold(channels, true);
  if (groups.size() > most) groups = fold(channels, false);
  std::vector<const Alike*> order;
  order.reserve(groups.size());
  for (const auto& [key, group] : groups) order.push_back(&group);
  std::ranges::stable_sort(order, {}, &Alike::size);
  std::string text;
  for (const Alike* group : std::span(order).first(std::min(order.size(), most))) text += group->text();
  if (order.size() > most)
    text += fmt::format("and {} more; `warptape scopes --json` lists every channel\n", order.size() - most);
  return text;
}

}  // namespace warptape::writers
