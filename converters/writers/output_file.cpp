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
  if (written_.valid()) written_.wait();
  gzclose(file_);
  unlink(partial_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (written_.valid()) written_.get();
  pending_ = bytes;
  written_ = std::async(std::launch::async, [this] {
    if (gzfwrite(pending_.data(), 1, pending_.size(), file_) != pending_.size()) fail();
  });
}

void OutputFile::commit() {
  if (written_.valid()) written_.get();
  if (gzclose(std::exchange(file_, nullptr)) != Z_OK || std::rename(partial_.c_str(), path_.c_str()) != 0) fail();
}

void OutputFile::fail() const {
  throw model::UsageError("cannot write " + path_.string() + ": " + std::generic_category().message(errno) +
                          "; choose another place with -o");
}

}  // namespace warptape::writers
