// A thread for slow input and output, so that the thread that computes never waits for a disk.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

namespace khipu {

// One thread starts tasks and collects them. Whatever a task has captured is destroyed on that thread.
class Background {
 public:
  struct Task {
    std::function<void()> work;  // on the background thread. It must not throw
    std::function<void()> then;  // in collect()
    bool urgent = false;         // a request is waiting for it
  };

  // `wake` is called, on the background thread, when there is something to collect.
  explicit Background(std::function<void()> wake) : wake_(std::move(wake)) {}
  // Finishes the work of all tasks.
  ~Background();

  void start(Task task);
  // Waits up to `patience` for a task to finish, if there is any. Says whether one had.
  bool collect(std::chrono::milliseconds patience = {});
  bool busy() const { return uncollected_ > 0; }

  // For a long task to call between its parts.
  void run_urgent();

 private:
  void run_first(std::unique_lock<std::mutex>& lock, std::deque<std::unique_ptr<Task>>& queue);
  void serve();

  std::function<void()> wake_;
  std::mutex mutex_;
  std::condition_variable started_, finished_;
  std::deque<std::unique_ptr<Task>> urgent_, ordinary_, done_;
  size_t uncollected_ = 0;
  bool stopping_ = false;
  std::thread thread_;  // from the first task on
};

}  // namespace khipu
