#include "readers/gpu_core/tables.hpp"

#include <stdexcept>

#include "readers/gpu_core/recovery.hpp"

namespace warptape::readers::core {
namespace {

bool is_needed(SectionType type) {
  return (type >= SectionType::cubin && type <= SectionType::modules) || type == SectionType::metadata;
}

}  // namespace

// libelf would give no section of a file whose list of sections is cut, and takes 200 bytes for each of a million.
Tables::Tables(std::string_view file) {
  const auto header = Table{0, file, file.size()}.row<Elf64_Ehdr>(0);
  const Table list{0, file.substr(std::min<uint64_t>(header.e_shoff, file.size())), sizeof(Elf64_Shdr)};
  const bool has_list = header.e_shoff != 0 && list.size() != 0;
  const uint64_t count = header.e_shnum != 0 || !has_list ? header.e_shnum : list.row<Elf64_Shdr>(0).sh_size;
  is_cut_ = !has_list || count > list.size();
  if (has_list) add(file, list, count);
  if (has_list && count <= list.size()) return;

  const std::vector<Elf64_Shdr> found = recover_sections(file);
  if (found.empty() && !has_list)
    throw std::runtime_error("it is cut short, and no warp is found in what is left; copy it again, once it is whole");
  // The start of a list tells the SMs, but may have fewer warps.
  constexpr auto kLanes = static_cast<uint32_t>(SectionType::lanes);
  if (std::ranges::count(found, kLanes, &Elf64_Shdr::sh_type) <=
      std::ranges::count(sections_, kLanes, [](const Section& each) { return each.key[0]; }))
    return;
  sections_.clear();
  knows_sms_ = false;
  add(file, {0, {reinterpret_cast<const char*>(found.data()), found.size() * sizeof(Elf64_Shdr)}, sizeof(Elf64_Shdr)},
      found.size());
}

void Tables::add(std::string_view file, const Table& list, uint64_t count) {
  constexpr size_t kMaxSections = size_t{1} << 25;
  if (count > kMaxSections) throw std::runtime_error("it has over 33 million sections");
  uint64_t used_bytes = 0;
  for (uint32_t index = 1; index < std::min<uint64_t>(count, list.size()); ++index) {
    const auto section = list.row<Elf64_Shdr>(index);
    if (!is_needed(SectionType{section.sh_type})) continue;
    const std::string_view bytes = file.substr(std::min<uint64_t>(section.sh_offset, file.size()), section.sh_size);
    is_cut_ = is_cut_ || bytes.size() < section.sh_size;
    // These two checks keep the work in proportion to the file's size.
    used_bytes += bytes.size();
    if (used_bytes > file.size()) throw std::runtime_error("its sections overlap");
    const size_t row_bytes = section.sh_entsize >= sizeof(uint64_t) ? section.sh_entsize : 0;
    if (!bytes.empty())
      sections_.push_back({{section.sh_type, section.sh_link, section.sh_info}, {index, bytes, row_bytes}});
  }
  std::ranges::stable_sort(sections_, {}, &Section::key);
}

Table Tables::find(SectionType type, const Table& parent, uint32_t row) const {
  const std::array key = {static_cast<uint32_t>(type), parent.section, row};
  const auto found = std::ranges::lower_bound(sections_, key, {}, &Section::key);
  return found != sections_.end() && found->key == key ? found->table : Table();
}

}  // namespace warptape::readers::core
