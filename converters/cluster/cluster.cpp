#include "cluster/cluster.hpp"

#include "cluster/root.hpp"
#include "cluster/worker.hpp"

namespace warptape::cluster {
namespace {

class MpiCluster final : public Cluster {
 public:
  explicit MpiCluster(readers::OpenParcels open_parcels) : open_parcels_(open_parcels) {}

  [[nodiscard]] int rank() const override { return peers_.rank(); }
  [[nodiscard]] int size() const override { return peers_.size(); }
  void serve() override { serve_root(peers_, open_parcels_); }

  std::vector<readers::Opened> open(const std::vector<readers::Parcel>& parcels, model::Texts& texts,
                                    readers::FlightUse flight_use, const readers::Progress& progress) override {
    return open_among(peers_, parcels, texts, flight_use,
                      [&](const auto& own) { return open_parcels_(own, texts, flight_use, progress); });
  }

 private:
  Peers peers_;
  readers::OpenParcels open_parcels_;
};

}  // namespace

Cluster* warptape_join_cluster(readers::OpenParcels open_parcels) { return new MpiCluster(open_parcels); }

}  // namespace warptape::cluster
