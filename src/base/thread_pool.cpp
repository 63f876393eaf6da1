#include "base/thread_pool.h"

#include <chrono>
#include <optional>
#include <system_error>

#include "base/error.h"

namespace khipu {
namespace {

// Long enough to bridge the sampling between two steps, short enough that an idle process is idle.
constexpr auto kSpinBeforeSleep = std::chrono::milliseconds(2);
constexpr int kSpinsPerYield = 256;

// Returns false if the time ran out. Yielding lets a thread that holds a task run when cores are short.
template <class Done>
bool spin_until(const Done& done) {
  std::optional<std::chrono::steady_clock::time_point> deadline;
  while (true) {
    for (int spin = 0; spin < kSpinsPerYield; ++spin) {
      if (done()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
    }
    const auto now = std::chrono::steady_clock::now();
    if (!deadline) deadline = now + kSpinBeforeSleep;
    if (now > *deadline) return false;
    std::this_thread::yield();
  }
}

// The owner takes from the front of a run, the others from its back. Returns -1 when it is empty.
int take_task(std::atomic<uint64_t>& bounds, bool owner) {
  uint64_t seen = bounds.load(std::memory_order_relaxed);
  while (static_cast<uint32_t>(seen) < seen >> 32) {
    const uint64_t rest = owner ? seen + 1 : seen - (uint64_t{1} << 32);
    if (bounds.compare_exchange_weak(seen, rest, std::memory_order_acquire, std::memory_order_relaxed)) {
      return static_cast<int>(owner ? static_cast<uint32_t>(seen) : rest >> 32);
    }
  }
  return -1;
}

size_t checked_thread_count(int threads) {
  if (threads < 1 || threads > ThreadPool::kMaxThreads) {
    fail("the thread count must be from 1 to {}, not {}", ThreadPool::kMaxThreads, threads);
  }
  return threads;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : runs_(checked_thread_count(threads)) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++job_number_;
  job_number_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::share(int tasks, const void* body, Call call) {
  body_ = body;
  call_ = call;
  unfinished_.store(tasks, std::memory_order_relaxed);
  const auto start_of = [&](uint64_t thread) { return (thread * tasks + size() - 1) / size(); };
  for (int thread = 0; thread < size(); ++thread) {
    runs_[thread].bounds.store(start_of(thread) | start_of(thread + 1) << 32, std::memory_order_release);
  }
  ++job_number_;
  job_number_.notify_all();
  work(0);
  if (spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) return;
  while (const int left = unfinished_.load()) unfinished_.wait(left);
}

// A worker that arrives late may find the next job's tasks. That is safe: it reads `body_` only while it holds a task.
void ThreadPool::work(int thread) {
  int finished = 0;
  for (int offset = 0; offset < size(); ++offset) {
    std::atomic<uint64_t>& bounds = runs_[(thread + offset) % size()].bounds;
    for (int task = 0; (task = take_task(bounds, offset == 0)) >= 0; ++finished) call_(body_, task, thread);
  }
  if (finished > 0 && unfinished_.fetch_sub(finished) == finished) unfinished_.notify_one();
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = 0; !stopping_;) {
    if (!spin_until([&] { return job_number_.load(std::memory_order_acquire) != seen; })) job_number_.wait(seen);
    seen = job_number_.load();
    work(thread);
  }
}

}  // namespace khipu
