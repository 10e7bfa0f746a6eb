#include "writers/output_file.hpp"

#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <utility>

#include "model/trace.hpp"

namespace warptape::writers {

OutputFile::OutputFile(std::filesystem::path path)
    : path_(std::move(path)),
      partial_(path_.parent_path() / (".warptape-" + std::to_string(getpid()) + ".partial")),
      file_(gzopen(partial_.c_str(), path_.extension() == ".gz" ? "wbe1" : "wbeT")) {
  if (file_ == nullptr) fail();
}

OutputFile::~OutputFile() {
  gzclose(file_);
  unlink(partial_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (gzfwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail();
}

void OutputFile::commit() {
  if (gzclose(std::exchange(file_, nullptr)) != Z_OK || std::rename(partial_.c_str(), path_.c_str()) != 0) fail();
}

void OutputFile::fail() const {
  throw model::UsageError("cannot write " + path_.string() + ": " + std::generic_category().message(errno) +
                          "; choose another place with -o");
}

}  // namespace warptape::writers
