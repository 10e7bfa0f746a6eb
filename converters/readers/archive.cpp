#include "readers/archive.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <fstream>
#include <memory>
#include <vector>

namespace warptape::readers {
namespace {

struct ArchiveInput {
  const Read& read;
  std::vector<char> buffer = std::vector<char>(1 << 16);
  std::exception_ptr failure;
};

la_ssize_t read_piece(archive* /*reader*/, void* state, const void** bytes) noexcept {
  auto& input = *static_cast<ArchiveInput*>(state);
  *bytes = input.buffer.data();
  try {
    return static_cast<la_ssize_t>(input.read(input.buffer.data(), input.buffer.size()));
  } catch (const std::exception&) {
    input.failure = std::current_exception();
    return -1;
  }
}

std::filesystem::path place_within(std::filesystem::path folder, const std::filesystem::path& member) {
  for (const std::filesystem::path& part : member.relative_path()) folder /= part == ".." ? "__" : part;
  return folder;
}

}  // namespace

bool looks_like_archive(std::string_view start) {
  constexpr size_t kMagicOffset = 257;
  return start.size() > kMagicOffset && start.substr(kMagicOffset).starts_with("ustar");
}

std::string unpack(const Read& read, const std::filesystem::path& folder) {
  ArchiveInput input{read};
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(reader.get());
  int status = archive_read_open(reader.get(), &input, nullptr, read_piece, nullptr);
  std::vector<char> piece(1 << 16);
  for (archive_entry* entry = nullptr; status != ARCHIVE_FATAL;) {
    status = archive_read_next_header(reader.get(), &entry);
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) break;
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_pathname(entry) == nullptr) continue;
    if (static_cast<uintmax_t>(archive_entry_size(entry)) > std::filesystem::space(folder).available / 2) {
      throw std::runtime_error("it does not fit in the folder for temporary files; unpack it, or set TMPDIR");
    }
    const std::filesystem::path path = place_within(folder, archive_entry_pathname(entry));
    std::filesystem::create_directories(path.parent_path());
    std::ofstream file(path, std::ios::binary);
    la_ssize_t size = 0;
    while ((size = archive_read_data(reader.get(), piece.data(), piece.size())) > 0) file.write(piece.data(), size);
    if (!file.flush()) throw std::system_error(errno, std::generic_category(), "unpacking it");
    if (size < 0) status = ARCHIVE_FATAL;
  }
  if (input.failure) std::rethrow_exception(input.failure);
  // A gzip stream's checksum comes at its very end.
  while (read(piece.data(), piece.size()) != 0) {
  }
  return status == ARCHIVE_EOF ? "" : "it is cut short or corrupt";
}

}  // namespace warptape::readers
