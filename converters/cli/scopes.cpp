// `scopes`, which `dump` and `demo` end with.
#include <fmt/format.h>

#include "analysis/open_scopes.hpp"
#include "cli/console.hpp"
#include "cli/job.hpp"
#include "model/ranges.hpp"
#include "writers/json_text.hpp"
#include "writers/table.hpp"

namespace warptape::cli {
namespace {

using analysis::OpenChannel;
using analysis::OpenScope;

constexpr size_t kMostShown = 24;

nlohmann::ordered_json json_of(const model::Value& value) {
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

nlohmann::ordered_json json_of(const analysis::OpenProxyOperation& operation) {
  nlohmann::ordered_json item = {{"rank", operation.rank}, {"direction", operation.is_send ? "send" : "receive"}};
  for (const model::Arg& arg : operation.args) item[arg.key.string()] = json_of(arg.value);
  return item;
}

std::string proxy_operations_as_text(const analysis::OpenScopes& open) {
  std::string text;
  for (const auto& operation :
       std::span(open.proxy_operations).first(std::min(open.proxy_operations.size(), kMostShown))) {
    nlohmann::ordered_json item = json_of(operation);
    const auto word = [&](const char* key) {
      return item[key].is_string() ? item[key].get<std::string>() : writers::dump(item[key]);
    };
    std::string line = fmt::format("rank {}, communicator {}, operation {}, channel {}: {} peer {}: {}", operation.rank,
                                   word("communicator"), word("operation"), word("channel"),
                                   operation.is_send ? "to" : "from", word("peer"), word("status"));
    if (item["still_ns"].is_number())
      line += fmt::format(" at step {} of {}, for {}", word("done"), word("steps"),
                          writers::duration_text(item["still_ns"].get<double>()));
    text += writers::printable(line) + '\n';
  }
  if (open.proxy_operations.size() <= kMostShown) return text;
  return text + fmt::format("and {} more; `warptape scopes --json` lists every proxy operation\n",
                            open.proxy_operations.size() - kMostShown);
}

std::string channels_as_json(const analysis::OpenScopes& open) {
  auto channels = nlohmann::ordered_json::array();
  for (const OpenChannel& channel : open.channels) {
    auto scopes = nlohmann::ordered_json::array();
    for (const OpenScope& scope : channel.scopes) {
      auto& item = scopes.emplace_back(
          nlohmann::ordered_json{{"name", scope.name}, {"source", scope.source}, {"open_ns", scope.open_ns}});
      for (const model::Arg& field : scope.fields) item[field.key.string()] = json_of(field.value);
    }
    channels.push_back({{"rank", channel.rank},
                        {"job", channel.job},
                        {"pid", channel.pid},
                        {"kernel", channel.kernel},
                        {"channel", channel.label},
                        {"outer_scopes_overwritten", channel.has_lost_outer},
                        {"scopes", std::move(scopes)}});
  }
  auto collectives = nlohmann::ordered_json::array();
  for (const auto& [rank, name, group, sequence, state] : open.collectives) {
    collectives.push_back({{"rank", rank},
                           {"name", name},
                           {"group", group},
                           {"sequence", sequence ? nlohmann::ordered_json(*sequence) : nlohmann::ordered_json()},
                           {"state", state}});
  }
  auto operations = nlohmann::ordered_json::array();
  for (const auto& operation : open.proxy_operations) operations.push_back(json_of(operation));
  return writers::dump({{"collectives", std::move(collectives)},
                        {"channels", std::move(channels)},
                        {"proxy_operations", std::move(operations)},
                        {"problems", open.problems}},
                       1) +
         '\n';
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
    std::string text = writers::printable(fmt::format("{}{}, {}: {}{}", model::ranks_text(ranks_), origin_,
                                                      first.kernel.empty() ? "host" : first.kernel, first.label,
                                                      size() == 1 ? "" : fmt::format(" and {} more", size() - 1))) +
                       '\n';
    if (first.has_lost_outer) text += "    (older records were overwritten, so outer scopes may be missing)\n";
    if (first.scopes.empty()) text += "    (in no scope)\n";
    for (size_t depth = 0; depth < first.scopes.size(); ++depth) {
      const OpenScope& scope = first.scopes[depth];
      text +=
          writers::printable(fmt::format("    {}{}  for {}  at {}", scope.name, fields_at(depth),
                                         writers::duration_text(static_cast<double>(scope.open_ns)), scope.source)) +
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
        values[field.key.string()].insert(is_nan ? nlohmann::ordered_json() : json_of(field.value));
      }
    }
    std::string text;
    for (const auto& [key, all] : values)
      text += fmt::format("  {} {}{}", key, writers::dump(*all.begin()),
                          all.size() == 1 ? "" : " to " + writers::dump(*all.rbegin()));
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
        key += by_peer && field.key.string() == "peer" ? writers::dump(json_of(field.value)) : "";
    }
    groups[key].add(channel, origin);
  }
  return groups;
}

// The odd ones out come first. Whom a channel waits for is too telling to be folded, unless the job is large.
std::string channels_as_text(const analysis::OpenScopes& open) {
  std::map<std::string, Alike> groups = fold(open.channels, true);
  if (groups.size() > kMostShown) groups = fold(open.channels, false);
  std::vector<const Alike*> order;
  order.reserve(groups.size());
  for (const auto& [key, group] : groups) order.push_back(&group);
  std::ranges::stable_sort(order, {}, &Alike::size);
  std::string text = groups.empty() && open.proxy_operations.empty() ? "No channel is open.\n" : "";
  for (const Alike* group : std::span(order).first(std::min(order.size(), kMostShown))) text += group->text();
  if (order.size() > kMostShown)
    text += fmt::format("and {} more; `warptape scopes --json` lists every channel\n", order.size() - kMostShown);
  return text;
}

std::string collectives_as_text(const analysis::OpenScopes& open) {
  std::map<std::string, std::set<int>> alike;
  for (const auto& [rank, name, group, sequence, state] : open.collectives)
    alike[fmt::format("{}{} of group \"{}\" is {}", name, sequence ? fmt::format(" number {}", *sequence) : "", group,
                      state == "started" ? "started, and has not completed" : "scheduled, and has not started")]
        .insert(rank);
  std::string text;
  size_t shown = 0;
  for (const auto& [what, ranks] : alike) {
    if (++shown <= kMostShown) text += writers::printable(model::ranks_text(ranks) + ": " + what) + '\n';
  }
  return shown > kMostShown ? text + fmt::format("and {} more collectives\n", shown - kMostShown) : text;
}

}  // namespace

void scopes(const Request& request, Form form, bool warns) {
  Job job(request, "Reading");
  const analysis::OpenScopes open = analysis::find_open_scopes(job.timeline());
  job.finish(warns ? open.problems : model::Problems());
  print(form == Form::json ? channels_as_json(open)
                           : collectives_as_text(open) + proxy_operations_as_text(open) + channels_as_text(open));
}

}  // namespace warptape::cli
