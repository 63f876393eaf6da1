// Threads that share out numbered tasks.
#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace khipu {

// Each thread starts on its own run of consecutive tasks, which keeps its reads sequential, and then takes tasks from
// the far end of the others' runs. A job ends when its tasks do, not when every thread has reported, so a thread that
// is asleep or has lost its core holds nobody up. Workers spin briefly between jobs and then sleep.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 1024;

  // `threads` counts the caller, which works too.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(runs_.size()); }

  // Calls `body(task, thread)` for each task in [0, tasks), and returns when all are done. `body` must not throw.
  // One job runs at a time.
  template <class Body>
  void run(int tasks, const Body& body) {
    if (tasks <= 1 || size() == 1) {
      for (int task = 0; task < tasks; ++task) body(task, 0);
      return;
    }
    share(tasks, &body,
          [](const void* self, int task, int thread) { (*static_cast<const Body*>(self))(task, thread); });
  }

 private:
  using Call = void (*)(const void* body, int task, int thread);
  struct alignas(64) Run {
    std::atomic<uint64_t> bounds = 0;  // next task in the low half, end in the high half
  };

  void share(int tasks, const void* body, Call call);
  void work(int thread);
  void serve(int thread);
  void stop();

  std::vector<Run> runs_;
  std::vector<std::thread> workers_;
  alignas(64) std::atomic<uint32_t> job_number_ = 0;
  const void* body_ = nullptr;
  Call call_ = nullptr;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<int> unfinished_ = 0;
};

}  // namespace khipu
