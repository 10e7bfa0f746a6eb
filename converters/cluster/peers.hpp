// Messages between the root and each worker, over MPI. A failure of MPI itself ends every process.
#pragma once

#include <mpi.h>

#include <deque>
#include <exception>
#include <set>
#include <string>

namespace warptape::cluster {

constexpr int kRoot = 0;

/// The other end will send and read no more.
struct PeerLeft : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "an MPI process left before the work was done"; }
};

/// Only the thread that made it may use it.
class Peers {
 public:
  Peers();
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;
  /// Says goodbye, and drops what comes until the other ends have too. So it can be left at any point, with no hang.
  ~Peers();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// A worker waits here while it is too far ahead of the root, and throws PeerLeft if that has left.
  void send(int to, std::string bytes);
  void wait_until_received();
  /// Has the root's `receive` throw the like, once it has had what was sent before.
  void send_failure(const std::exception& error);
  /// Throws PeerLeft, or the failure that was sent.
  std::string receive(int from);

 private:
  enum Tag : int { kData, kUnusable, kFailure, kGoodbye };
  struct Message {
    Tag tag;
    std::string bytes;
  };
  struct Unreceived {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void post(int to, Tag tag, std::string bytes);
  Message take(int from);
  void forget_received();

  int rank_ = 0;
  int size_ = 1;
  std::deque<Unreceived> unreceived_;
  size_t unreceived_bytes_ = 0;
  std::set<int> left_;
};

}  // namespace warptape::cluster
