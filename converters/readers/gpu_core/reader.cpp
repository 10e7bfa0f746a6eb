#include "readers/gpu_core/reader.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "capture/gpu_core.hpp"
#include "capture/mapping.hpp"
#include "readers/gpu_core/warps.hpp"
#include "readers/plain_file.hpp"

namespace warptape::readers {
namespace {

Elf64_Ehdr elf_header_in(std::string_view start) { return core::Table{0, start, start.size()}.row<Elf64_Ehdr>(0); }

uint64_t max_unpacked_core_size(std::string_view start) {
  constexpr uint64_t kMaxBytes = uint64_t{16} << 30;
  if (elf_header_in(start).e_shoff > kMaxBytes)
    throw std::runtime_error("it is compressed, and has over 16 GiB; unpack it");
  return kMaxBytes;
}

class MappedCore {
 public:
  explicit MappedCore(const std::filesystem::path& path)
      : file_(path, O_RDONLY), mapping_(file_.size(), PROT_READ, file_.descriptor()) {}

  [[nodiscard]] std::string_view bytes() const {
    return {reinterpret_cast<const char*>(mapping_.data()), mapping_.size()};
  }

 private:
  capture::File file_;
  capture::Mapping mapping_;
};

/// A core with the GPU's memory is too large to hash whole.
uint64_t fingerprint_of_core(std::string_view bytes) {
  const size_t part = std::min<size_t>(bytes.size(), 1 << 20);
  const std::hash<std::string_view> hash;
  return bytes.size() + hash(bytes.substr(0, part)) + 3 * hash(bytes.substr(bytes.size() - part));
}

/// Drivers before 565 write no time into a core.
int64_t seconds_of_core(const core::Tables& tables, const std::optional<capture::CoreName>& name,
                        const std::filesystem::path& path) {
  if (const core::Table metadata = tables.find(core::SectionType::metadata); metadata.size() != 0)
    return metadata.row<core::MetadataRow>(0).seconds_since_1970;
  if (name) return name->seconds_since_1970;
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::clamp<int64_t>(status.st_mtime, 0, UINT32_MAX) : 0;
}

class GpuCoreSource final : public model::Source {
 public:
  GpuCoreSource(const InputFile& file, const Context& context) {
    const PlainFile plain(file, ELFMAG, max_unpacked_core_size);
    const MappedCore mapped(plain.path());
    const core::Tables tables(mapped.bytes());
    const std::optional<capture::CoreName> name = capture::parse_core_name(uncompressed_name(file.path));
    summary = {.kind = model::SourceKind::gpu_core,
               .format = "GPU core dump",
               .start = seconds_of_core(tables, name, file.path) * 1'000'000'000,
               .fingerprint = fingerprint_of_core(mapped.bytes()),
               .core = std::make_shared<model::GpuCore>(model::GpuCore{file.path.filename()})};
    unread_warps_ = read_warps(tables, *summary.core);
    if (tables.is_cut()) context.report_damage("it is cut short, so warps or their lines may be missing");
    if (name) {
      summary.host = name->owner.host;
      summary.pid = name->owner.pid;
    } else if (const int rank = rank_after_word(file.path); rank >= 0) {
      // Nothing in a core names its process: its thread ids are those of the driver's own thread.
      summary.ranks = {rank};
    }
  }

  void emit(model::Sink& /*sink*/, model::Problems& problems) override {
    problems[model::Problem::damaged_records] += unread_warps_;
  }

 private:
  uint64_t unread_warps_ = 0;
};

}  // namespace

bool looks_like_gpu_core(std::string_view start) {
  if (!start.starts_with(ELFMAG)) return false;
  const Elf64_Ehdr header = elf_header_in(start);
  return header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_type == ET_CORE && header.e_machine == core::kCudaMachine;
}

bool is_whole_gpu_core(const std::filesystem::path& path) try {
  return !core::Tables(MappedCore(path).bytes()).is_cut();
} catch (const std::runtime_error&) {
  return false;
}

std::unique_ptr<model::Source> open_gpu_core(const InputFile& file, const Context& context) {
  return std::make_unique<GpuCoreSource>(file, context);
}

}  // namespace warptape::readers
