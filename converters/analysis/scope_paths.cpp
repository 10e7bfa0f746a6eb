#include "analysis/scope_paths.hpp"

#include <algorithm>

namespace warptape::analysis {
namespace {

/// Scopes further in count as the last of these.
constexpr size_t kDeepestPath = 64;

struct ScopePath {
  model::Text name;
  const ScopePath* parent;
};

/// The first pass. A call is a host span that a flow leaves.
class LaunchScopes final : public model::Sink {
 public:
  explicit LaunchScopes(model::Texts& texts) : texts_(texts), unscoped_{texts.intern("(no scope)"), nullptr} {}

  // A thread has a track in each capture of its process, and the names of all begin "thread T".
  uint32_t add_track(model::Track track) override {
    const std::string name = track.path.empty() ? "" : track.path.back();
    const size_t word = name.find("thread ");
    const std::string thread = word == std::string::npos ? name : name.substr(word, name.find(' ', word + 7) - word);
    tracks_.push_back(&threads_[{track.rank, thread}]);
    tracks_.back()->is_autograd |= name.find("autograd") != std::string::npos;
    return static_cast<uint32_t>(tracks_.size() - 1);
  }

  void span(const model::Span& span) override {
    if (span.category != model::Category::host) return;
    Thread& thread = *tracks_[span.row.track];
    const size_t before = thread.launches.size();
    for (const model::Flow& flow : span.flows) {
      if (!flow.arrives && !flow.is_signal) thread.launches.emplace_back(span.start, flow.id);
    }
    if (thread.launches.size() == before) thread.scopes.push_back({span.start, span.end, span.name});
  }

  void mark(const model::Mark& /*mark*/) override {}
  void counter(uint32_t /*track*/, model::Text /*name*/, model::Time /*time*/, model::Value /*value*/) override {}
  [[nodiscard]] bool reads_args() const override { return false; }

  void finish() {
    lend_scopes_to_autograd();
    for (auto& [key, thread] : threads_) sweep(thread);
    threads_.clear();
  }

  [[nodiscard]] const ScopePath& path_of(const model::Span& work) const {
    for (const model::Flow& flow : work.flows) {
      if (const auto found = launched_in_.find(flow.id); found != launched_in_.end()) return *found->second;
    }
    return unscoped_;
  }

 private:
  struct Scope {
    model::Time start;
    model::Time end;
    model::Text name;
  };
  struct Thread {
    std::vector<Scope> scopes;
    std::vector<std::pair<model::Time, uint64_t>> launches;
    bool is_autograd = false;
  };

  // PyTorch runs a backward pass on a thread of its own while the caller waits. That is taken to be the rank's busiest.
  void lend_scopes_to_autograd() {
    std::map<int, const Thread*> callers;
    for (const auto& [key, thread] : threads_) {
      if (thread.is_autograd) continue;
      const Thread*& caller = callers.try_emplace(key.first, &thread).first->second;
      if (thread.launches.size() > caller->launches.size()) caller = &thread;
    }
    for (auto& [key, thread] : threads_) {
      const Thread* const caller = callers[key.first];
      if (thread.is_autograd && caller != nullptr)
        thread.scopes.insert(thread.scopes.end(), caller->scopes.begin(), caller->scopes.end());
    }
  }

  void sweep(Thread& thread) {
    std::ranges::stable_sort(thread.scopes, {}, [](const Scope& scope) { return std::pair(scope.start, -scope.end); });
    std::ranges::sort(thread.launches);
    std::vector<Scope> open;
    auto next = thread.scopes.begin();
    for (const auto& [time, flow] : thread.launches) {
      std::erase_if(open, [now = time](const Scope& scope) { return scope.end <= now; });
      for (; next != thread.scopes.end() && next->start <= time; ++next) {
        if (next->end > time && open.size() < kDeepestPath) open.push_back(*next);
      }
      const ScopePath* path = nullptr;
      for (const Scope& scope : open) path = &child_of(path, scope.name);
      if (path != nullptr) launched_in_[flow] = path;
    }
  }

  const ScopePath& child_of(const ScopePath* parent, model::Text name) {
    const std::pair key(parent, name.index());
    if (const auto known = paths_.find(key); known != paths_.end()) return known->second;
    const std::string whole = parent != nullptr ? parent->name.string() + " / " + name.string() : name.string();
    return paths_.emplace(key, ScopePath{texts_.intern(whole), parent}).first->second;
  }

  model::Texts& texts_;
  ScopePath unscoped_;
  std::map<std::pair<int, std::string>, Thread> threads_;
  std::vector<Thread*> tracks_;
  std::map<std::pair<const ScopePath*, uint32_t>, ScopePath> paths_;
  std::unordered_map<uint64_t, const ScopePath*> launched_in_;  ///< By flow.
};

/// The second pass.
class WorkByPath final : public model::Sink {
 public:
  WorkByPath(const LaunchScopes& scopes, model::Sink& sink) : scopes_(scopes), sink_(sink) {}

  uint32_t add_track(model::Track track) override {
    tracks_.push_back(std::move(track));
    return static_cast<uint32_t>(tracks_.size() - 1);
  }

  void span(const model::Span& span) override {
    const model::Track& track = tracks_[span.row.track];
    // An instrumented kernel has a span of its own too, and must not count twice.
    if (span.category != model::Category::kernel || !track.kernel.empty()) return;
    const auto [number, is_new] = numbers_.try_emplace({span.row.track, span.name.index()});
    if (is_new) number->second = sink_.add_track({track.rank, track.path, span.name.string()});
    model::Span named = span;
    named.row = {number->second, 0};
    named.inside = {};
    for (const ScopePath* path = &scopes_.path_of(span); path != nullptr; path = path->parent) {
      named.name = path->name;
      sink_.span(named);
      named.inside.children_ns = span.end - span.start;
    }
  }

  void mark(const model::Mark& /*mark*/) override {}
  void counter(uint32_t /*track*/, model::Text /*name*/, model::Time /*time*/, model::Value /*value*/) override {}
  [[nodiscard]] bool reads_args() const override { return false; }

 private:
  const LaunchScopes& scopes_;
  model::Sink& sink_;
  std::vector<model::Track> tracks_;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> numbers_;  ///< The sink's tracks, by ours and the kernel's name.
};

}  // namespace

model::Problems emit_by_path(const model::Timeline& timeline, model::Texts& texts, model::Sink& sink) {
  LaunchScopes scopes(texts);
  timeline.emit(scopes);
  scopes.finish();
  WorkByPath work(scopes, sink);
  return timeline.emit(work);
}

}  // namespace warptape::analysis
