// Finds the tables of a core that was cut before the end of its list of sections, which the driver writes last.
#pragma once

#include <elf.h>

#include <string_view>
#include <vector>

namespace warptape::readers::core {

/// The list of sections for the first GPU that has warps, as far as `file` goes. It is empty if no warp is found, as in
/// a core that has the GPU's memory. An idle SM leaves no trace, so the blocks are listed as if they had the first SMs.
std::vector<Elf64_Shdr> recover_sections(std::string_view file);

}  // namespace warptape::readers::core
