#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>
#include <latch>
#include <set>

#include "base/error.h"

namespace khipu {
namespace {

TEST(ThreadPool, EveryTaskOfEveryJobRunsOnce) {
  for (const int threads : {1, 2, 3, 7}) {
    ThreadPool pool(threads);
    for (int job = 0; job < 500; ++job) {
      std::vector<int> runs(job % 41);
      pool.run(static_cast<int>(runs.size()), [&](int task, int /*thread*/) { ++runs[task]; });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1)) << threads << " threads, job " << job;
    }
  }
}

// No task can end until all have begun, so this hangs unless every worker comes.
TEST(ThreadPool, AllThreadsWorkUnderTheirOwnNumbersAlsoAfterSleeping) {
  constexpr int kThreads = 4;
  ThreadPool pool(kThreads);
  for (int job = 0; job < 3; ++job) {
    std::latch begun(kThreads);
    std::vector<int> numbers(kThreads);
    pool.run(kThreads, [&](int task, int thread) {
      numbers[task] = thread;
      begun.arrive_and_wait();
    });
    EXPECT_EQ(std::set(numbers.begin(), numbers.end()), std::set({0, 1, 2, 3}));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

// The first task waits for all the rest, half of which are its own thread's.
TEST(ThreadPool, AHeldUpThreadLosesItsTasksToTheOthers) {
  constexpr int kTasks = 100;
  ThreadPool pool(2);
  std::latch others(kTasks - 1);
  pool.run(kTasks, [&](int task, int /*thread*/) { task == 0 ? others.wait() : others.count_down(); });
  EXPECT_TRUE(others.try_wait());
}

TEST(ThreadPool, RefusesImpossibleSizes) {
  for (const int threads : {0, -1, ThreadPool::kMaxThreads + 1}) EXPECT_THROW(ThreadPool{threads}, Error);
}

}  // namespace
}  // namespace khipu
