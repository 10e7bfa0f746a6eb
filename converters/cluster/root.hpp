// The root's part: it deals the parcels out, and gathers what the workers make of them.
#pragma once

#include "cluster/peers.hpp"
#include "readers/parcel.hpp"

namespace warptape::cluster {

using OpenOwn = std::function<std::vector<readers::Opened>(const std::vector<readers::Parcel>& parcels)>;

/// One for each parcel. The root opens a share too, and any parcel whose files its worker does not see.
std::vector<readers::Opened> open_among(Peers& peers, const std::vector<readers::Parcel>& parcels, model::Texts& texts,
                                        readers::FlightUse flight_use, const OpenOwn& open_own);

}  // namespace warptape::cluster
