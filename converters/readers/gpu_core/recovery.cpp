// The driver writes its tables one after another: cubins, grids, SMs, and then for each SM its blocks,
// each followed by its warps, each followed by its lanes and their registers. Every row that is found is checked
// against its grid, so a core with another order gives fewer warps, and not wrong ones.
#include "readers/gpu_core/recovery.hpp"

#include <bit>
#include <functional>
#include <map>
#include <numeric>
#include <utility>

#include "readers/gpu_core/tables.hpp"

namespace warptape::readers::core {
namespace {

/// Only the list of sections has the sizes of the rows, so each driver's are tried.
struct RowSizes {
  size_t device, grid, sm, block, warp, lane;
};
constexpr std::array<RowSizes, 7> kRowSizes = {{
    {80, 120, 8, 40, 40, 48},   // 525
    {80, 120, 40, 40, 40, 48},  // 555
    {80, 136, 40, 56, 40, 48},  // 565
    {80, 136, 40, 56, 48, 48},  // 570
    {88, 136, 40, 56, 64, 56},  // 575
    {88, 136, 48, 56, 64, 56},  // 580
    {88, 136, 48, 56, 80, 56},  // 590
}};
constexpr size_t kContextRowBytes = 40;
constexpr size_t kCallRowBytes = 24;
constexpr uint32_t kUnsavedRegisters = 2;
constexpr uint32_t kWarpLanes = 32;

/// What lies past the end of the file reads as zero.
template <class Row>
Row row_at(std::string_view file, uint64_t offset, size_t bytes = sizeof(Row)) {
  const std::string_view rest = file.substr(std::min<uint64_t>(offset, file.size()), bytes);
  return Table{0, rest, rest.size()}.row<Row>(0);
}

bool is_within(const std::array<uint32_t, 3>& index, const std::array<uint32_t, 3>& size) {
  return std::ranges::equal(index, size, std::less());
}

bool is_grid(const GridRow& grid) {
  const auto threads = std::accumulate(grid.block_size.begin(), grid.block_size.end(), 1.0, std::multiplies());
  return grid.id != 0 && grid.context != 0 && grid.entry_address != 0 && grid.registers <= 256 && threads >= 1 &&
         threads <= 1024 && is_within({}, grid.grid_size);
}

struct Extent {
  uint64_t start;
  uint64_t end;
};

/// Up to the first that a table of grids follows. Empty if there is none such.
std::vector<Extent> find_cubins(std::string_view file) {
  std::vector<Extent> cubins;
  for (size_t at = 1; (at = file.find(ELFMAG, at)) != std::string_view::npos;) {
    const auto header = row_at<Elf64_Ehdr>(file, at);
    const uint64_t size = std::max(header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize,
                                   header.e_phoff + uint64_t{header.e_phnum} * header.e_phentsize);
    if (header.e_machine != kCudaMachine || size < sizeof header || size > file.size() - at) {
      ++at;
      continue;
    }
    cubins.push_back({at, at + size});
    at += size;
    if (is_grid(row_at<GridRow>(file, at))) return cubins;
  }
  return {};
}

/// One attempt, with one driver's sizes.
class TableWalk {
 public:
  TableWalk(std::string_view file, const RowSizes& sizes, const std::vector<Extent>& cubins)
      : file_(file), sizes_(sizes), at_(cubins.back().end) {
    const auto first_grid = row_at<GridRow>(file, at_);
    const size_t context = file.find({reinterpret_cast<const char*>(&first_grid.context), sizeof first_grid.context});
    const uint64_t device = sizeof(Elf64_Ehdr) + row_at<ContextRow>(file, context).device * sizes.device;
    device_ = row_at<DeviceRow>(file, device, sizes.device);
    const uint32_t devices = add(SectionType::devices, {}, device, 1, sizes.device);
    const uint32_t contexts = add(SectionType::contexts, {devices}, context, 1, kContextRowBytes);
    // With several contexts these are not all the modules' handles, but a handle only says where to look first.
    const uint64_t handles = std::min<uint64_t>(cubins.size(), cubins.front().start / sizeof(ModuleRow));
    const uint32_t modules = add(SectionType::modules, {contexts}, cubins.front().start - handles * sizeof(ModuleRow),
                                 handles, sizeof(ModuleRow));
    for (uint32_t row = 0; row < handles; ++row)
      add(SectionType::cubin, {modules, row}, cubins[row].start, 1, cubins[row].end - cubins[row].start);

    for (const GridRow& grid : take_while<GridRow>(SectionType::grids, {devices}, sizes.grid, is_grid).rows)
      grids_[grid.id] = grid;
    if (!skip_to_sms()) return;
    const uint32_t sms = add(SectionType::sms, {devices}, at_, device_.sms, sizes.sm);
    at_ += device_.sms * sizes.sm;
    for (uint32_t sm = 0; sm < device_.sms && take_blocks({sms, sm});) ++sm;
  }

  std::vector<Elf64_Shdr> sections{Elf64_Shdr{}};
  size_t whole_warps = 0;

 private:
  struct Parent {
    uint32_t section = 0;
    uint32_t row = 0;
  };

  template <class Row>
  struct Taken {
    uint32_t section;
    std::vector<Row> rows;
  };

  uint32_t add(SectionType type, Parent parent, uint64_t offset, uint64_t rows, size_t row_bytes) {
    sections.push_back({.sh_type = static_cast<Elf64_Word>(type),
                        .sh_offset = offset,
                        .sh_size = rows * row_bytes,
                        .sh_link = parent.section,
                        .sh_info = parent.row,
                        .sh_entsize = row_bytes});
    return static_cast<uint32_t>(sections.size() - 1);
  }

  /// Takes the next rows as a table, while they are whole and `fits` says so.
  template <class Row, class Fits>
  Taken<Row> take_while(SectionType type, Parent parent, size_t row_bytes, Fits fits) {
    const uint64_t start = at_;
    std::vector<Row> rows;
    for (; at_ + row_bytes <= file_.size() && fits(row_at<Row>(file_, at_, row_bytes)); at_ += row_bytes)
      rows.push_back(row_at<Row>(file_, at_, row_bytes));
    return {add(type, parent, start, rows.size(), row_bytes), std::move(rows)};
  }

  /// Passes tables of so many 32-bit words. Each is padded to 8 bytes.
  void skip_words(std::initializer_list<uint32_t> counts) {
    for (const uint64_t count : counts) at_ += (count + 1) / 2 * 8;
  }

  /// The grids' parameters come first, and their size is not known. The SMs' ids count up from zero.
  bool skip_to_sms() {
    constexpr uint32_t kMaxSms = 1024;
    const auto counts_up = [&] {
      uint32_t sm = device_.sms;
      while (sm != 0 && row_at<uint32_t>(file_, at_ + (sm - 1) * sizes_.sm) == sm - 1) --sm;
      return sm == 0;
    };
    if (device_.sms < 2 || device_.sms > kMaxSms) return false;
    constexpr uint64_t kMaxParameterBytes = 1 << 16;
    for (const uint64_t end = std::min<uint64_t>(file_.size(), at_ + grids_.size() * kMaxParameterBytes); at_ < end;
         ++at_) {
      if (counts_up()) return true;
    }
    return false;
  }

  // Each of these returns whether all that it should have found was there.
  bool take_blocks(Parent sm) {
    const auto [section, blocks] = take_while<BlockRow>(SectionType::blocks, sm, sizes_.block, [&](BlockRow block) {
      return grids_.contains(block.grid) && is_within(block.index, grids_[block.grid].grid_size);
    });
    for (uint32_t row = 0; row < blocks.size(); ++row) {
      if (!take_warps({section, row}, grids_[blocks[row].grid])) return false;
    }
    return !blocks.empty();
  }

  bool take_warps(Parent block, const GridRow& grid) {
    uint32_t left = (grid.block_size[0] * grid.block_size[1] * grid.block_size[2] + kWarpLanes - 1) / kWarpLanes;
    const auto [section, warps] = take_while<WarpRow>(SectionType::warps, block, sizes_.warp, [&](const WarpRow& warp) {
      return left-- != 0 && warp.slot < 64 && warp.valid_lanes != 0 && (warp.active_lanes & ~warp.valid_lanes) == 0 &&
             (warp.is_at_breakpoint | warp.has_error_address) <= 1 && warp.registers - kUnsavedRegisters <= 256;
    });
    for (uint32_t row = 0; row < warps.size(); ++row) {
      skip_words({device_.uniform_registers, device_.uniform_predicates, device_.convergence_barriers});
      if (!take_lanes({section, row}, grid, warps[row])) return false;
      ++whole_warps;
    }
    return !warps.empty();
  }

  bool take_lanes(Parent own, const GridRow& grid, const WarpRow& warp) {
    uint32_t missing = warp.valid_lanes;
    const auto [section, lanes] = take_while<LaneRow>(SectionType::lanes, own, sizes_.lane, [&](const LaneRow& lane) {
      const auto& [x, y, z] = lane.thread;
      const bool fits = missing != 0 && std::cmp_equal(lane.lane, std::countr_zero(missing)) &&
                        is_within(lane.thread, grid.block_size) && lane.address != 0 &&
                        (x + grid.block_size[0] * (y + grid.block_size[1] * z)) % kWarpLanes == lane.lane;
      if (fits) missing &= missing - 1;
      return fits;
    });
    if (missing != 0) return false;
    for (uint32_t row = 0; row < lanes.size(); ++row) {
      uint32_t level = 0;
      const auto calls = take_while<CallRow>(SectionType::call_stack, {section, row}, kCallRowBytes, [&](CallRow call) {
        const uint32_t expected = level++;
        return expected < lanes[row].call_depth && call.level == expected;
      });
      if (calls.rows.size() != lanes[row].call_depth) return false;
      skip_words({warp.registers - kUnsavedRegisters, device_.predicates});
    }
    return true;
  }

  std::string_view file_;
  RowSizes sizes_;
  uint64_t at_;
  DeviceRow device_{};
  std::map<uint64_t, GridRow> grids_;
};

}  // namespace

std::vector<Elf64_Shdr> recover_sections(std::string_view file) {
  const std::vector<Extent> cubins = find_cubins(file);
  if (cubins.empty()) return {};
  std::vector<Elf64_Shdr> best;
  size_t most_warps = 0;
  for (const RowSizes& sizes : kRowSizes) {
    TableWalk walk(file, sizes, cubins);
    if (walk.whole_warps <= most_warps) continue;
    most_warps = walk.whole_warps;
    best = std::move(walk.sections);
  }
  return best;
}

}  // namespace warptape::readers::core
