#include "readers/input_file.hpp"

#include <zlib.h>

#include <cerrno>
#include <memory>

#include "model/trace.hpp"

namespace warptape::readers {
namespace {

[[noreturn]] void fail(const std::filesystem::path& path) {
  throw model::UsageError("cannot read " + path.string() + ": " + std::generic_category().message(errno) +
                          "; check its path and permissions");
}

}  // namespace

Read open_file(const std::filesystem::path& path) {
  const std::shared_ptr<gzFile_s> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) fail(path);
  return [file, path](char* buffer, size_t size) -> size_t {
    const size_t done = gzfread(buffer, 1, size, file.get());
    int error = Z_OK;
    gzerror(file.get(), &error);
    if (error == Z_ERRNO) fail(path);
    return done;
  };
}

}  // namespace warptape::readers
