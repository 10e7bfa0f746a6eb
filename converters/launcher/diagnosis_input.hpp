// A job's folders, as the commands that diagnose a running job read them.
#pragma once

#include "readers/inputs.hpp"
#include "timeline/timeline.hpp"

namespace warptape::launcher {

/// `texts` must outlive the timeline.
inline timeline::Timeline open_for_diagnosis(const std::vector<std::filesystem::path>& folders, model::Texts& texts,
                                             uint64_t newest_collectives = UINT64_MAX) {
  return {readers::open_inputs(folders, texts,
                               {.detail = readers::Detail::for_diagnosis, .newest_collectives = newest_collectives}),
          texts,
          {.is_for_diagnosis = true}};
}

}  // namespace warptape::launcher
