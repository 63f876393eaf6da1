#include "memory/cache/background.h"

#include <utility>

namespace khipu {

Background::~Background() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  started_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Background::start(Task task) {
  if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
  ++uncollected_;
  const std::lock_guard lock(mutex_);
  auto& queue = task.urgent ? urgent_ : ordinary_;
  queue.push_back(std::make_unique<Task>(std::move(task)));
  started_.notify_one();
}

bool Background::collect(std::chrono::milliseconds patience) {
  if (!busy()) return false;
  std::unique_lock lock(mutex_);
  if (patience.count() > 0) finished_.wait_for(lock, patience, [this] { return !done_.empty(); });
  if (done_.empty()) return false;
  const auto tasks = std::exchange(done_, {});
  lock.unlock();
  uncollected_ -= tasks.size();
  for (const auto& task : tasks) task->then();
  return true;
}

void Background::run_first(std::unique_lock<std::mutex>& lock, std::deque<std::unique_ptr<Task>>& queue) {
  std::unique_ptr<Task> task = std::move(queue.front());
  queue.pop_front();
  lock.unlock();
  task->work();
  lock.lock();
  done_.push_back(std::move(task));
  finished_.notify_one();
  lock.unlock();
  if (wake_) wake_();
  lock.lock();
}

void Background::run_urgent() {
  std::unique_lock lock(mutex_);
  while (!urgent_.empty()) run_first(lock, urgent_);
}

void Background::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    started_.wait(lock, [this] { return stopping_ || !urgent_.empty() || !ordinary_.empty(); });
    if (urgent_.empty() && ordinary_.empty()) return;
    run_first(lock, urgent_.empty() ? ordinary_ : urgent_);
  }
}

}  // namespace khipu
