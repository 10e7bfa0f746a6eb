// On the root, a source that a worker has opened.
#pragma once

#include "cluster/protocol.hpp"

namespace warptape::cluster {

/// The root's streams to and from one worker.
struct Link {
  Link(Peers& peers, int worker, model::Texts& texts, std::shared_ptr<model::LogTables> tables)
      : out(peers, worker), in(peers, worker, texts, std::move(tables)) {}

  Outgoing out;
  Incoming in;
};

class RemoteSource final : public model::Source {
 public:
  /// Reads the summary, the collectives and the log. `place` is its number in the worker's share.
  RemoteSource(std::shared_ptr<Link> link, size_t place);

  void prepare(const model::Sink& sink) override;
  void emit(model::Sink& sink, model::Problems& problems) override;

 private:
  std::shared_ptr<Link> link_;
  size_t place_;
  bool is_asked_for_ = false;
};

}  // namespace warptape::cluster
