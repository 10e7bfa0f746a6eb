#include "analysis/warp_text.hpp"

#include <fmt/format.h>

namespace warptape::analysis {

std::string describe(const CoreOrigin& origin) {
  return origin.rank ? fmt::format("rank {}", *origin.rank) : std::string(origin.file_name);
}

std::string describe(const model::WarpId& id) {
  if (id.has_exited) return fmt::format("a warp on SM {} that has since ended", id.sm.value_or(0));
  const auto [x, y, z] = id.block;
  return fmt::format("block {}{}{} warp {}", x, y != 0 || z != 0 ? fmt::format(" y {}", y) : "",
                     z != 0 ? fmt::format(" z {}", z) : "", id.warp);
}

std::string describe(const model::DeviceFrame& frame) {
  if (!frame.file.empty()) return fmt::format("{} ({}:{})", frame.function, frame.file, frame.line);
  if (!frame.offset) return frame.function.empty() ? "an unknown place" : frame.function;
  return fmt::format("{}{}{:#x}", frame.function, frame.function.empty() ? "" : "+", *frame.offset);
}

std::string_view describe(model::WarpFault fault) {
  constexpr std::array<std::string_view, model::kWarpFaultNames.size()> kTexts = {"no fault",
                                                                                  "an illegal address",
                                                                                  "a misaligned address",
                                                                                  "an illegal instruction",
                                                                                  "a stack overflow",
                                                                                  "a failed assertion",
                                                                                  "a trap",
                                                                                  "a fault"};
  return kTexts.at(static_cast<size_t>(fault));
}

}  // namespace warptape::analysis
