// A worker's part: it opens the parcels that the root sends, and gives their spans when asked.
#pragma once

#include "cluster/peers.hpp"
#include "readers/parcel.hpp"

namespace warptape::cluster {

/// Returns when the root has left, or has been sent a failure.
void serve_root(Peers& peers, readers::OpenParcels open_parcels);

}  // namespace warptape::cluster
