#include "support/staged_core.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <stdexcept>

namespace warptape::test {
namespace {

template <class T>
T value_at(const std::string& bytes, size_t offset) {
  T value{};
  std::memcpy(&value, &bytes.at(offset), sizeof value);
  return value;
}

template <class T>
void set_value(std::string& bytes, size_t offset, const T& value) {
  bytes.replace(offset, sizeof value, reinterpret_cast<const char*>(&value), sizeof value);
}

/// Gives the kernels their addresses, as the driver does when it loads them.
std::string loaded_cubin(bool has_lines) {
  const std::map<std::string, uint64_t> addresses = {
      {".text._Z8exchangePViPi", code::kExchange},
      {".text._ZN3app5relayIfEEvPViPT_", code::kRelay},
      {".text._Z31ncclDevKernel_Broadcast_RING_LLPVi", code::kNcclKernel}};
  std::ifstream file("samples/core/kernels.cubin", std::ios::binary);
  std::string cubin(std::istreambuf_iterator<char>(file), {});
  const auto header = value_at<Elf64_Ehdr>(cubin, 0);
  const auto section_at = [&](size_t index) {
    return value_at<Elf64_Shdr>(cubin, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  for (size_t index = 0; index < header.e_shnum; ++index) {
    Elf64_Shdr section = section_at(index);
    char* const name = &cubin.at(section_at(header.e_shstrndx).sh_offset + section.sh_name);
    if (addresses.contains(name)) section.sh_addr = addresses.at(name);
    if (!has_lines && std::string_view(name) == ".debug_line") name[1] = 'x';
    set_value(cubin, header.e_shoff + index * sizeof section, section);
  }
  for (const Elf64_Word type : {SHT_SYMTAB, SHT_RELA}) {
    for (size_t index = 0; index < header.e_shnum; ++index) {
      const Elf64_Shdr section = section_at(index);
      if (section.sh_type != type) continue;
      for (size_t offset = section.sh_offset; offset < section.sh_offset + section.sh_size;
           offset += section.sh_entsize) {
        if (type == SHT_SYMTAB) {
          auto symbol = value_at<Elf64_Sym>(cubin, offset);
          symbol.st_value += section_at(symbol.st_shndx).sh_addr;
          set_value(cubin, offset, symbol);
        } else {
          const auto entry = value_at<Elf64_Rela>(cubin, offset);
          const auto symbol = value_at<Elf64_Sym>(
              cubin, section_at(section.sh_link).sh_offset + ELF64_R_SYM(entry.r_info) * sizeof(Elf64_Sym));
          set_value(cubin, section_at(section.sh_info).sh_offset + entry.r_offset, symbol.st_value + entry.r_addend);
        }
      }
    }
  }
  return cubin;
}

/// A row's members by their offsets. A value may run on into the next 4 bytes, unless a later member has those.
using StagedRow = std::map<size_t, uint64_t>;

class CoreWriter {
 public:
  enum Type : uint8_t {
    kRegisters = 5,
    kCubin = 7,
    kCalls = 8,
    kDevices = 9,
    kContexts = 10,
    kSms = 11,
    kGrids = 12,
    kBlocks = 13,
    kWarps = 14,
    kLanes = 15,
    kModules = 16,
    kPredicates = 17,
    kUniformRegisters = 19,
    kUniformPredicates = 20,
    kMetadata = 22
  };

  explicit CoreWriter(bool is_old) : is_old_(is_old) {}

  uint32_t add(Type type, const std::string& bytes, uint32_t link, uint32_t info, size_t row_bytes = 0) {
    sections_.push_back({.sh_type = SHT_LOUSER + type,
                         .sh_offset = data_.size(),
                         .sh_size = bytes.size(),
                         .sh_link = link,
                         .sh_info = info,
                         .sh_addralign = 1,
                         .sh_entsize = row_bytes});
    data_ += bytes;
    return static_cast<uint32_t>(sections_.size() - 1);
  }

  uint32_t add_table(Type type, const std::vector<StagedRow>& rows, uint32_t link = 0, uint32_t info = 0) {
    // Those of drivers 580 and 400.
    static const std::map<Type, std::pair<size_t, size_t>> kRowBytes = {
        {kCalls, {24, 24}},  {kDevices, {88, 80}}, {kContexts, {40, 40}}, {kSms, {48, 8}},    {kGrids, {136, 104}},
        {kBlocks, {56, 24}}, {kWarps, {64, 32}},   {kLanes, {56, 48}},    {kModules, {8, 8}}, {kMetadata, {32, 32}}};
    const size_t row_bytes = is_old_ ? kRowBytes.at(type).second : kRowBytes.at(type).first;
    std::string bytes;
    for (const StagedRow& row : rows) {
      std::string own(256, '\0');
      for (const auto& [offset, value] : row) set_value(own, offset, value);
      bytes += own.substr(0, row_bytes);
    }
    return add(type, bytes, link, info, row_bytes);
  }

  uint64_t text(const std::string& value) {
    strings_ += value + '\0';
    return strings_.size() - value.size() - 1;
  }

  std::string finish(bool lists_sections_first) {
    sections_[1] = {.sh_name = static_cast<uint32_t>(text(".strtab")), .sh_type = SHT_STRTAB};
    sections_[2] = {.sh_name = static_cast<uint32_t>(text(".shstrtab")), .sh_type = SHT_STRTAB};
    for (const size_t index : {1, 2}) {
      sections_[index].sh_offset = data_.size();
      sections_[index].sh_size = strings_.size();
      data_ += strings_;
    }
    data_.resize((data_.size() + 7) / 8 * 8);
    const size_t list_bytes = sections_.size() * sizeof(Elf64_Shdr);
    for (size_t index = 1; index < sections_.size(); ++index)
      sections_[index].sh_offset += sizeof(Elf64_Ehdr) + (lists_sections_first ? list_bytes : 0);
    const bool has_many = sections_.size() >= SHN_LORESERVE;
    if (has_many) sections_[0].sh_size = sections_.size();
    std::string file(sizeof(Elf64_Ehdr), '\0');
    set_value(file, 0,
              Elf64_Ehdr{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT, 0x33, 7},
                         .e_type = ET_CORE,
                         .e_machine = 190,
                         .e_version = EV_CURRENT,
                         .e_shoff = file.size() + (lists_sections_first ? 0 : data_.size()),
                         .e_ehsize = sizeof(Elf64_Ehdr),
                         .e_shentsize = sizeof(Elf64_Shdr),
                         .e_shnum = static_cast<Elf64_Half>(has_many ? 0 : sections_.size()),
                         .e_shstrndx = 2});
    const std::string list(reinterpret_cast<const char*>(sections_.data()), list_bytes);
    return lists_sections_first ? file + list + data_ : file + data_ + list;
  }

 private:
  bool is_old_;
  std::vector<Elf64_Shdr> sections_{3};
  std::string data_;
  std::string strings_{'\0'};
};

void add_lanes(CoreWriter& writer, const StagedBlock& block, uint32_t warps, uint32_t warp) {
  std::vector<StagedRow> rows;
  std::vector<const StagedLanes*> groups;
  for (uint32_t lane = 0; lane < 32; ++lane) {
    for (const StagedLanes& each : block.warps[warp].lanes) {
      if ((each.mask >> lane & 1) == 0) continue;
      rows.push_back({{0, each.address},
                      {8, each.address - block.kernel},
                      {16, lane},
                      {20, warp * 32 + lane},
                      {32, each.exception},
                      {36, each.return_addresses.size()}});
      groups.push_back(&each);
    }
  }
  writer.add(CoreWriter::kUniformRegisters, std::string(256, '\0'), warps, warp, 4);
  writer.add(CoreWriter::kUniformPredicates, std::string(32, '\0'), warps, warp, 4);
  const uint32_t lanes = writer.add_table(CoreWriter::kLanes, rows, warps, warp);
  for (uint32_t row = 0; row < rows.size(); ++row) {
    writer.add(CoreWriter::kRegisters, std::string(64, '\0'), lanes, row, 4);
    writer.add(CoreWriter::kPredicates, std::string(32, '\0'), lanes, row, 4);
    std::vector<StagedRow> calls;
    for (const uint64_t address : groups[row]->return_addresses)
      calls.push_back({{0, address - block.kernel}, {8, address}, {16, calls.size()}});
    writer.add_table(CoreWriter::kCalls, calls, lanes, row);
  }
}

void add_block(CoreWriter& writer, const StagedBlock& block, uint32_t sms, uint32_t sm) {
  const uint32_t blocks = writer.add_table(
      CoreWriter::kBlocks,
      {{{0, block.kernel >> 16 & 15}, {8, block.index[0]}, {12, block.index[1]}, {16, block.index[2]}}}, sms, sm);
  std::vector<StagedRow> rows;
  for (const StagedWarp& warp : block.warps) {
    uint32_t valid = 0;
    for (const StagedLanes& each : warp.lanes) valid |= each.mask;
    // A warp's slot in its SM is not its number in the block.
    rows.push_back({{0, warp.error_address},
                    {8, 63 - rows.size()},
                    {12, valid},
                    {16, warp.lanes.front().mask},
                    {20, warp.is_at_breakpoint ? 1 : 0},
                    {24, warp.error_address != 0 ? 1 : 0},
                    {32, 16}});
  }
  const uint32_t warps = writer.add_table(CoreWriter::kWarps, rows, blocks, 0);
  for (uint32_t warp = 0; warp < rows.size(); ++warp) add_lanes(writer, block, warps, warp);
}

}  // namespace

StagedCore StagedCore::of_hang(uint32_t blocks) {
  StagedCore core;
  for (uint32_t block = 0; block < blocks; ++block)
    core.blocks.push_back({.index = {block}, .warps = std::vector(8, StagedWarp{{{.address = code::kBarrier}}})});
  core.blocks.at(7).warps[3] = {{{.address = code::kLoadInExchange}}};
  return core;
}

StagedCore StagedCore::of_every_kind() {
  StagedCore core = of_hang();
  core.blocks[0].warps[1] = {{{~0U, code::kStore, {code::kAfterStore}}}};
  core.blocks[0].warps[2] = {{{0xffff, code::kBarrier}}};
  core.blocks.push_back({code::kRelay, {1, 2, 3}, {{{{0x30, code::kLoadInRelay}, {~0x30U, code::kRelayEnds}}}}});
  core.blocks.push_back({code::kNcclKernel,
                         {},
                         {{{{1, code::kAllReduce + 0x20, {code::kNcclKernel + 0x30}},
                            {~1U, code::kAllReduce + 0x50, {code::kNcclKernel + 0x30}}}}}});
  return core;
}

std::string StagedCore::bytes() const {
  constexpr uint64_t kContext = 0xc0;
  constexpr uint64_t kModule = 0xd0;
  CoreWriter writer(is_of_old_driver);
  const uint32_t devices = writer.add_table(CoreWriter::kDevices, {{{0, writer.text("NVIDIA H100")},
                                                                    {8, writer.text("GH100")},
                                                                    {16, writer.text("sm_90")},
                                                                    {36, blocks.size() + 1},
                                                                    {40, 64},
                                                                    {44, 32},
                                                                    {48, 255},
                                                                    {52, 8},
                                                                    {56, 9},
                                                                    {60, 0},
                                                                    {64, 16},
                                                                    {72, 64},
                                                                    {76, 8}}});
  const uint32_t contexts = writer.add_table(CoreWriter::kContexts, {{{0, kContext}, {36, 41}}}, devices);
  writer.add(CoreWriter::kCubin, loaded_cubin(has_lines),
             writer.add_table(CoreWriter::kModules, {{{0, kModule}}}, contexts), 0);
  std::vector<StagedRow> grids;
  for (const uint64_t kernel : {code::kExchange, code::kNcclKernel, code::kRelay}) {
    grids.push_back({{0, kernel >> 16 & 15},
                     {8, kContext},
                     {16, kernel},
                     {24, kernel},
                     {32, kModule},
                     {56, 2},
                     {60, 1},
                     {64, 2},
                     {68, 16},
                     {72, blocks.size()},
                     {76, 4},
                     {80, 4},
                     {84, 256},
                     {88, 1},
                     {92, 1}});
  }
  writer.add_table(CoreWriter::kGrids, grids, devices);
  std::vector<StagedRow> sm_rows;
  for (size_t sm = 0; sm <= blocks.size(); ++sm) sm_rows.push_back({{0, sm}});
  if (exception_of_exited_warp != 0)
    sm_rows.back().insert({{8, exception_of_exited_warp}, {12, 1}, {16, code::kStore}});
  const uint32_t sms = writer.add_table(CoreWriter::kSms, sm_rows, devices);
  for (uint32_t sm = 0; sm < blocks.size(); ++sm) add_block(writer, blocks[sm], sms, sm);
  if (!is_of_old_driver)
    writer.add_table(CoreWriter::kMetadata,
                     {{{0, writer.text("tests")}, {8, 580}, {16, 13}, {28, seconds_since_1970}}});
  return writer.finish(lists_sections_first);
}

}  // namespace warptape::test
