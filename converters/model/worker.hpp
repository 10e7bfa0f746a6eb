// Work on other threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <future>
#include <thread>
#include <utility>
#include <vector>

namespace warptape::model {

/// Calls `job` with each index below `count`, on every core. It must not throw.
template <class Job>
void in_parallel(size_t count, const Job& job) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < count; index = next++) job(index);
  };
  std::vector<std::jthread> helpers;
  while (helpers.size() + 1 < std::min({count, size_t{std::thread::hardware_concurrency()}, size_t{32}}))
    helpers.emplace_back(work);
  work();
}

/// Does one job at a time, for a pipeline of two stages.
/// std::async would start a thread for each job, and the scheduler leaves so short a thread on its parent's core.
class Worker {
 public:
  /// The job before must have finished. The future throws what the job does.
  template <class Job>
  auto start(Job job) {
    std::packaged_task<decltype(job())()> task(std::move(job));
    auto result = task.get_future();
    const std::lock_guard lock(mutex_);
    next_ = std::packaged_task<void()>(std::move(task));
    woken_.notify_one();
    return result;
  }

 private:
  void run(const std::stop_token& stop) {
    for (std::unique_lock lock(mutex_); woken_.wait(lock, stop, [this] { return next_.valid(); }); lock.lock()) {
      std::packaged_task<void()> job = std::exchange(next_, {});
      lock.unlock();
      job();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any woken_;
  std::packaged_task<void()> next_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace warptape::model
