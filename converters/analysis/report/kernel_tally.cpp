#include "analysis/report/kernel_tally.hpp"

#include <algorithm>

namespace warptape::analysis {
namespace {

void add_scope_time(std::vector<ScopeTime>& scopes, const ScopeTime& more) {
  for (ScopeTime& scope : scopes) {
    if (scope.name != more.name || scope.is_wait != more.is_wait) continue;
    scope.count += more.count;
    scope.self_ns += more.self_ns;
    return;
  }
  scopes.push_back(more);
}

double scoped_ns(std::span<const ScopeTime> scopes, bool only_waits = false) {
  double ns = 0;
  for (const ScopeTime& scope : scopes) ns += scope.is_wait || !only_waits ? scope.self_ns : 0;
  return ns;
}

SlowestBlock::Cause cause_of(const SlowestBlock& block, std::span<const ScopeTime> own, const RoleReport& role) {
  const auto channels = static_cast<double>(role.channels);
  SlowestBlock::Cause cause{.extra_ns = std::max(static_cast<double>(block.ns) - scoped_ns(own), 0.0) -
                                        role.unscoped_share() * role.time_ns / channels};
  for (const ScopeTime& scope : own) {
    const ScopeTime& all = *std::ranges::find_if(
        role.scopes, [&](const ScopeTime& each) { return each.name == scope.name && each.is_wait == scope.is_wait; });
    const double extra_ns = scope.self_ns - all.self_ns / channels;
    if (extra_ns > cause.extra_ns)
      cause = {scope.name, extra_ns, scope.count, static_cast<double>(all.count) / channels};
  }
  return cause;
}

}  // namespace

double RoleReport::waiting_share() const { return std::min(share_of(scoped_ns(scopes, true) - overlap_ns), 1.0); }
double RoleReport::unscoped_share() const { return std::max(1 - share_of(scoped_ns(scopes) - overlap_ns), 0.0); }

uint32_t KernelTally::find(const std::string& name) {
  const auto [place, is_new] = numbers_.try_emplace(name, kernels_.size());
  if (is_new) {
    kernels_.push_back({.name = name});
    slowest_scopes_.emplace_back();
  }
  return place->second;
}

// Pairs come in order of their ends.
void KernelTally::OpenChannel::add_waiting_pair(model::Time start, model::Time end) {
  constexpr size_t kMaxRemembered = 256;
  model::Time first = start;
  for (; !waiting.empty() && waiting.back().second > start; waiting.pop_back()) {
    overlap_ns += std::max<int64_t>(std::min(waiting.back().second, end) - std::max(waiting.back().first, start), 0);
    first = std::min(first, waiting.back().first);
  }
  if (waiting.size() == kMaxRemembered) waiting.erase(waiting.begin(), waiting.begin() + kMaxRemembered / 2);
  waiting.emplace_back(first, end);
}

KernelTally::OpenChannel& KernelTally::open_channel(uint32_t slot) {
  if (open_.size() <= slot) open_.resize(slot + 1);
  return open_[slot];
}

void KernelTally::add_spans(const model::Span& span, uint64_t count, int64_t ns) {
  OpenChannel& open = open_channel(span.place->slot);
  const int64_t self_ns = std::max<int64_t>(ns - span.inside.children_ns, 0);
  add_scope_time(open.scopes, {span.name, span.is_wait, count, static_cast<double>(self_ns)});
  if (span.is_wait && span.row.lane != 0) open.add_waiting_pair(span.start, span.end);
}

void KernelTally::add_channel(uint32_t kernel, int rank, const model::Channel& channel) {
  auto& [scopes, waiting, overlap_ns] = open_channel(channel.place.slot);
  if (channel.is_wanted && !channel.is_unfinished) {
    KernelReport& report = kernels_[kernel];
    report.is_partial |= channel.is_partial;
    auto role = std::ranges::find(report.roles, channel.place.role, &RoleReport::role);
    if (role == report.roles.end()) role = report.roles.insert(role, {.role = channel.place.role});
    const int64_t ns = channel.end - channel.start;
    ++role->channels;
    role->time_ns += static_cast<double>(std::max<int64_t>(ns - channel.lost_ns, 0));
    role->overlap_ns += static_cast<double>(overlap_ns);
    report.has_gaps |= channel.lost_ns != 0;
    for (const ScopeTime& scope : scopes) add_scope_time(role->scopes, scope);
    if (!report.slowest_block || ns > report.slowest_block->ns) {
      report.slowest_block = {rank, channel.place, channel.block, ns, {}};
      slowest_scopes_[kernel] = scopes;
    }
    launches_.add(kernel, channel);
  }
  scopes.clear();
  waiting.clear();
  overlap_ns = 0;
}

std::vector<KernelReport> KernelTally::finish() && {
  std::move(launches_).finish(kernels_);
  for (size_t index = 0; index < kernels_.size(); ++index) {
    KernelReport& kernel = kernels_[index];
    if (std::optional<SlowestBlock>& block = kernel.slowest_block; block && !kernel.has_gaps) {
      block->cause = cause_of(*block, slowest_scopes_[index],
                              *std::ranges::find(kernel.roles, block->place.role, &RoleReport::role));
    }
    std::ranges::sort(kernel.roles, {}, [](const RoleReport& role) { return std::string_view(role.role.string()); });
    for (RoleReport& role : kernel.roles) {
      std::ranges::sort(role.scopes, {}, [](const ScopeTime& scope) {
        return std::pair(-scope.self_ns, std::string_view(scope.name.string()));
      });
    }
  }
  std::erase_if(kernels_, [](const KernelReport& kernel) { return kernel.launches + kernel.launches_unfinished == 0; });
  std::ranges::sort(kernels_, {}, [](const KernelReport& kernel) {
    return std::pair(-kernel.launch_lengths.mean_ns * static_cast<double>(kernel.launches + kernel.launches_skipped),
                     std::string_view(kernel.name));
  });
  return std::move(kernels_);
}

}  // namespace warptape::analysis
